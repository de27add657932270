"""Writes a graph as one function in the dialect. The compiler decides what shares a kernel."""

from collections.abc import Sequence

from .._formats.number_types import WIDE
from .._formats.storage import Shape, Storage
from .._ir.epilogue import EpilogueFunction, Input, element_of
from .._ir.grouped import GroupedFunction
from .._ir.operand import Matrix, Operand
from .._ops.quantized_result import check_options, choose_encoder, store_quantized
from .._tracing.trace import Groups, Step
from .graph import Graph

_ROW_MAPS = "[affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m, 0)>]"
#: The bits of the f32 from which a reduction starts.
_IDENTITIES = {"arith.addf": "0x00000000", "arith.maximumf": "0xFF800000"}


class _Writer(EpilogueFunction):
    """Writes the steps of the function, or those of one region.

    A step whose op has a method ``_write_<op>`` is a tensor. So is an elementwise step that such a
    step or the caller reads. The other steps are scalars in the generics that need them.
    """

    def start(self, graph: Graph, constants: Sequence[bytes | None], module: "Module") -> None:
        self._graph, self._steps, self._module = graph, graph.steps, module
        self._constants = tuple(constants)
        self._inputs = {}
        self._operands: dict[int, Operand] = {}
        self._tensors: dict[tuple[int, str, int], Matrix] = {}
        self._routes: dict[int, list[Matrix]] = {}
        #: For each step with rows, the tensor whose first size counts them.
        self._origins: dict[int, Matrix] = {}
        self._counts: dict[str, str] = {}

    def write(self, positions: Sequence[int], results: Sequence[tuple[int, str]]) -> None:
        """Write these steps, and make tensors of the results before any later step reads them."""
        wanted = [*results, *(each for at in positions for each in self._list_tensors(at))]
        for position in positions:
            step = self._steps[position]
            if origins := [self._origins[each] for each in step.inputs if each in self._origins]:
                self._origins[position] = origins[0]
            if write := getattr(self, f"_write_{step.op}", None):
                value = write(position, step)
                if isinstance(value, Operand):
                    self._operands[position] = value
                elif value:
                    self._inputs[position] = Input(*value)
            for element in {element for at, element in wanted if at == position and element}:
                # A narrower type than f32 is only asked of a step that has been rounded to it.
                if position not in self._inputs:
                    self._inputs[position] = Input(*self.tensor(position, element))

    def _list_tensors(self, position: int) -> list[tuple[int, str]]:
        """Return the inputs of a step that are worth computing once, each with its type."""
        step = self._steps[position]
        if step.op in ("matmul", "quantize"):
            return [(step.inputs[0], step.detail[0] if step.op == "matmul" else step.detail[1])]
        if step.columns == 1 or "." not in step.op:
            return []
        # What follows from a reduction is computed for each row, and not for each element.
        columns = [each for each in step.inputs if self._is_statistic(each)]
        return [(each, element_of(self._steps[each])) for each in columns]

    def _is_statistic(self, position: int) -> bool:
        if self._steps[position].columns != 1 or self._steps[position].is_condition:
            return False
        wide = {at for at, step in enumerate(self._steps[:position]) if step.columns != 1}
        return any(self._steps[at].op == "reduce" for at in self._find_needed(position, wide))

    def _take_rows(self, position: int) -> None:
        """Give the next tensors the rows of a step."""
        if (origin := self._origins.get(position)) is None:
            self._rows, self._row_count = 1, "1"
            return
        if origin.name not in self._counts:
            self._counts[origin.name] = self._count_rows(origin)
        self._rows, self._row_count = None, self._counts[origin.name]

    def tensor(self, position: int, element: str, like: int | None = None) -> Matrix:
        """Return a step as a matrix, with the rows of the step `like` if it has none."""
        rows_of = position if like is None or position in self._origins else like
        if (key := (position, element, rows_of)) not in self._tensors:
            self._take_rows(rows_of)
            self._tensors[key] = self._compute(position, element)
        return self._tensors[key]

    def _result(self, position: int, text: str, element: str) -> Matrix:
        shape = (None if position in self._origins else 1, self._steps[position].columns)
        return self._op(text, shape, element)

    def _write_array(self, position: int, step: Step) -> Matrix:
        number, element, rank = step.detail[:3]
        array = self._module.argument(f"arg{number}", (None, step.columns)[2 - rank :], element)
        if rank == 2:
            self._origins[position] = array
        return array

    def _write_tensor(self, position: int, step: Step) -> Matrix:
        read, shape = step.detail
        array = self._module.argument(f"arg{read.number}", shape, read.element)
        if shape[0] is None:
            self._origins[position] = array
        return array

    def _write_number(self, position: int, step: Step) -> Matrix | None:
        if self._constants[step.detail] is not None:
            return None
        return self._module.get_number(step.detail)

    def _write_stored(self, position: int, step: Step) -> Operand:
        number, storage, rows = step.detail
        operand = self.operand(f"arg{number}", storage, rows)
        self._module.operand_names.add(f"arg{number}")
        if rows is None:
            self._origins[position] = operand.data
        return operand

    def _write_slice(self, position: int, step: Step) -> Matrix:
        (source,) = step.inputs
        given = self._inputs.get(source)
        matrix = self.tensor(source, given.element if given else element_of(self._steps[source]))
        self._take_rows(position)
        return self._slice(matrix, step)

    def _write_reduce(self, position: int, step: Step) -> Matrix:
        values = self.tensor(step.inputs[0], "f32")
        self._take_rows(position)
        identity = self._emit(f"arith.constant {_IDENTITIES[step.detail]} : f32")
        sizes = f"[{self._row_count}]" if self._rows is None else ""
        start = self._result(position, f"tensor.splat {identity}{sizes} :", "f32")
        lines = [
            f"linalg.generic {{indexing_maps = {_ROW_MAPS}, "
            f'iterator_types = ["parallel", "reduction"]}} ins({values}) outs({start}) {{',
            "^bb0(%in: f32, %out: f32):",
            f"%result = {step.detail} %in, %out : f32",
            "linalg.yield %result : f32",
        ]
        return self._result(position, "\n    ".join(lines) + "\n  } ->", "f32")

    def _write_concat(self, position: int, step: Step) -> Matrix:
        pieces = [self.tensor(each, step.detail, position) for each in step.inputs]
        names, types = ", ".join(p.name for p in pieces), ", ".join(p.type for p in pieces)
        return self._result(position, f"tensor.concat dim(1) {names} : ({types}) ->", step.detail)

    def _multiply_rows(self, matrix: Matrix, factor: int) -> str:
        return self._emit(f"arith.muli {self._count_rows(matrix)}, {self._index(factor)} : index")

    def _start_rows(self, position: int, text: str, element: str) -> Matrix:
        """Add an op whose result has another number of rows than its input."""
        self._origins[position] = self._op(text, (None, self._steps[position].columns), element)
        return self._origins[position]

    def _write_split(self, position: int, step: Step) -> Matrix:
        whole = self.tensor(step.inputs[0], step.detail)
        count = self._steps[step.inputs[0]].columns // step.columns
        rows = self._multiply_rows(whole, count)
        text = f"qgemm.unpack {whole} as {_spell_heads(count)} sizes({rows}) ->"
        return self._start_rows(position, text, step.detail)

    def _write_merge(self, position: int, step: Step) -> Matrix:
        heads = self.tensor(step.inputs[0], step.detail)
        layout = _spell_heads(step.columns // self._steps[step.inputs[0]].columns)
        return self._start_rows(position, f"qgemm.pack {heads} as {layout} ->", step.detail)

    def _write_repeat(self, position: int, step: Step) -> Matrix:
        """The rows are the scales of blocks of ones."""
        rows = self.tensor(step.inputs[0], self._module.find_type(step.inputs[0]))
        one, count = self._emit("arith.constant 1.0 : f32"), self._multiply_rows(rows, step.detail)
        ones = self._op(f"tensor.splat {one}[{count}] :", (None, step.columns), "f32")
        text = f"qgemm.dequantize({ones} scale {rows} per {step.detail}x1) ->"
        return self._start_rows(position, text, "f32")

    def _write_hadamard(self, position: int, step: Step) -> Matrix:
        values = self.tensor(step.inputs[0], "f32")
        return self._result(position, f"qgemm.hadamard {values.name} per {step.detail} :", "f32")

    def _write_top_k(self, position: int, step: Step) -> Matrix:
        keys, values = (self.tensor(step.inputs[at], "f32", position) for at in (0, -1))
        scores = f" of {values.name}" if step.detail == "f32" else ""
        text = f"qgemm.top_k {keys.name}{scores} : {keys.type} ->"
        return self._result(position, text, step.detail)

    def _write_route(self, position: int, step: Step) -> None:
        experts = Matrix(*self._inputs[step.inputs[0]])
        name = f"%route{position}"
        shapes = [(step.detail,), (None,), experts.shape]
        results = [Matrix(f"{name}#{i}", shape, "i32") for i, shape in enumerate(shapes)]
        types = ", ".join(each.type for each in results)
        self._lines.append(f"{name}:3 = qgemm.route {experts} -> {types}")
        self._routes[position] = results

    def _write_pick(self, position: int, step: Step) -> Matrix:
        result: Matrix = self._routes[step.inputs[0]][step.detail]
        if len(result.shape) == 1:
            self._origins[position] = result
        return result

    def _write_gather(self, position: int, step: Step) -> Matrix:
        source, rows = self.tensor(step.inputs[0], step.detail), self._inputs[step.inputs[1]]
        self._origins[position] = self._origins[step.inputs[1]]
        types = f"{source.type}, {Matrix(*rows).type}"
        text = f"qgemm.gather {source.name}[{rows.name}] : {types} ->"
        return self._result(position, text, step.detail)

    def _write_gather_sum(self, position: int, step: Step) -> Matrix:
        source, places = self.tensor(step.inputs[0], step.detail), self._inputs[step.inputs[1]]
        weights = self.tensor(
            step.inputs[2], self._module.find_type(step.inputs[2]), step.inputs[1]
        )
        self._origins[position] = self._origins[step.inputs[1]]
        types = f"{source.type}, {Matrix(*places).type}, {weights.type}"
        text = f"qgemm.gather_sum {source.name}[{places.name}] weights {weights.name} : {types} ->"
        return self._result(position, text, "f32")

    def _write_quantize(self, position: int, step: Step) -> Operand:
        options, element, _ = step.detail
        values, *given = step.inputs
        storage, rule = choose_encoder(options, step.columns).storage, check_options(options)[1]
        scale = self.tensor(given[0], "f32") if given else None
        return self.quantize(self.tensor(values, element), storage, rule, options[2], scale)

    def _write_dequantize(self, position: int, step: Step) -> Matrix:
        return self.dequantize(self._operands[step.inputs[0]], WIDE[step.detail])

    def _write_matmul(self, position: int, step: Step) -> Matrix:
        (element, self.product_attributes), (left, right) = step.detail, step.inputs
        lhs = self._as_operand(self.tensor(left, element)) if element else self._get_lhs(left)
        rhs = self._operands.get(right) or self._as_operand(Matrix(*self._inputs[right]))
        return self.matmul(lhs, rhs, WIDE["f32"])

    def _get_lhs(self, position: int) -> Operand:
        return self._operands[position]

    def _as_operand(self, matrix: Matrix) -> Operand:
        self._module.operand_names.add(matrix.name[1:])
        return Operand(Storage.plain(WIDE[matrix.element], matrix.shape[1] or 0), matrix)


class _Region(_Writer, GroupedFunction):
    """The steps that one `qgemm.grouped` does for each group."""

    def _write_enter(self, position: int, step: Step) -> Matrix:
        (source,), module = step.inputs, self._module
        is_rows = step.detail == "rows"
        outer = module.tensor(source, module.find_type(source)) if is_rows else None
        outer = outer or Matrix(*module._inputs[source])
        shape = outer.shape if is_rows else outer.shape[1:]
        inner = self.enter(outer, shape, f"%{self._prefix}slice{position}")
        if is_rows:
            self._origins[position] = inner
        module.operand_names.add(outer.name[1:])
        return inner


class Module(_Writer):
    """The function. Each array is an argument ``arg<n>``, and one more has numbers that vary."""

    def __init__(self, graph: Graph, constants: Sequence[bytes | None]) -> None:
        super().__init__("function")
        self.start(graph, constants, self)
        #: The arguments that products read.
        self.operand_names: set[str] = set()
        self._declared: dict[str, Matrix] = {}
        self._laid_out: dict[int, Operand] = {}
        self._regions = 0
        outer = [at for at, is_grouped in enumerate(graph.is_grouped) if not is_grouped]
        self.write(outer, graph.results)
        results = [each for result in graph.results for each in self._store(*result)]
        self._arguments.sort(key=_find_place)
        self.source = self.finish(*results)

    def argument(self, name: str, shape: Shape, element: str) -> Matrix:
        """Add an argument, unless the function or one of its regions has."""
        if name not in self._declared:
            self._declared[name] = super().argument(name, shape, element)
        return self._declared[name]

    def get_number(self, number: int) -> Matrix:
        """Return a number that varies, as a matrix."""
        varying = [at for at, constant in enumerate(self._constants) if constant is None]
        row = self.argument("numbers", (1, len(varying)), "f32")
        ranges = f"[0, {varying.index(number)}] [1, 1] [1, 1]"
        return self._op(f"tensor.extract_slice {row.name}{ranges} : {row.type} to", (1, 1), "f32")

    def find_type(self, position: int) -> str:
        """Return the narrowest type that holds a step's values."""
        step = self._steps[position]
        if position in self._inputs:
            return self._inputs[position].element
        return step.detail if step.op == "round" else "f32"

    def _get_lhs(self, position: int) -> Operand:
        operand, step = self._operands[position], self._steps[position]
        if step.op == "quantize" and position not in self._laid_out:
            self._laid_out[position] = self.store_scale(operand, step.detail.inner_layout)
        return self._laid_out.get(position, operand)

    def _write_leave(self, position: int, step: Step) -> Matrix:
        (last, offsets), (element, leaves_rest) = step.inputs, step.detail
        self._regions += 1
        bounds = Matrix(*self._inputs[offsets])
        groups = Groups("offsets", None, self._steps[offsets].columns)
        region = _Region(groups, leaves_rest, (self, bounds), f"r{self._regions}.")
        region.start(self._graph, self._constants, self)
        entries = {at for at, each in enumerate(self._steps) if each.op == "enter"}
        region.write(self._find_needed(last, stop_at=entries), [(last, element)])
        (whole,) = region.close([region.tensor(last, element)])
        self._origins[position] = whole
        return whole

    def _store(self, position: int, element: str) -> list[Matrix]:
        if not element:
            return store_quantized(self, self._operands[position], has_global_scale=True)
        return [self.tensor(position, element)]


def _spell_heads(count: int) -> str:
    """Return the layout in which that many rows lie side by side."""
    return f"#qgemm.layout<(r, c) -> [r/{count}, r mod {count}, c]>"


def _find_place(argument: Matrix) -> int:
    """Sorting is stable, so the further arrays of a `QTensor` stay after its data."""
    name = argument.name.partition(".")[0]
    return 1 << 30 if name == "%numbers" else int(name.removeprefix("%arg"))
