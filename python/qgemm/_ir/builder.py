"""Writes functions in the public dialect.

All text here comes from this package's tables and from checked integers, never from users.
"""

from collections.abc import Sequence

from .._formats.number_types import SCALES, WIDE, NumberType
from .._formats.scale_rules import MIN_GLOBAL_SCALE, RULES
from .._formats.storage import (
    ROW_MAJOR,
    SCALE_LAYOUTS,
    Extra,
    Shape,
    Storage,
    count_bytes,
    store_scales,
)
from .._native import Error
from .operand import Matrix, Operand, spell_block, spell_type

_F32 = WIDE["f32"].ir


def _spell_sizes(sizes: Sequence[str]) -> str:
    return f"[{', '.join(sizes)}]" if sizes else ""


def _spell_layout(layout: str) -> str:
    return "" if layout == ROW_MAJOR else f" as #qgemm.layout<(r, c) -> {layout}>"


def _stored_element(storage: Storage) -> str:
    bits = storage.element.bits
    is_bytes = bits < 8 or (bits == 8 and storage.layout != ROW_MAJOR)
    return "i8" if is_bytes else storage.element.ir


def _store_per_block(storage: Storage, element: NumberType) -> tuple[str, Shape, str]:
    """Return the layout of prepacked scales or zero points, and their array's shape and element."""
    assert storage.packed_scales
    layout, (rows, entries) = storage.packed_scales
    if element.bits > 8:
        return layout, (rows, entries), element.ir
    return layout, (rows, count_bytes(entries, element.bits, "dense")), "i8"


def _store_extra(extra: Extra) -> tuple[str, str]:
    """Return its layout, and its array's element."""
    element = extra.element.ir if extra.element.bits > 8 else "i8"
    return extra.packed[0] if extra.packed else ROW_MAJOR, element


class Function:
    """A function that is being written."""

    #: The attributes of each product.
    product_attributes: Sequence[str] = ()

    def __init__(self, name: str, prefix: str = "") -> None:
        """A region's values need a `prefix` that the function around it does not use."""
        self._name, self._prefix = name, prefix
        self._arguments: list[Matrix] = []
        self._lines: list[str] = []

    def finish(self, *results: Matrix) -> str:
        """Return the function's text."""
        types = ", ".join(result.type for result in results)
        lines = [*self._lines, f"return {', '.join(result.name for result in results)} : {types}"]
        arguments = ", ".join(
            f'{each} {{qgemm.name = "{each.name[1:]}"}}' for each in self._arguments
        )
        head = f"func.func @{self._name}({arguments}) -> ({types}) {{"
        return "\n  ".join([head, *lines]) + "\n}\n"

    def add_region(self, head: str, body: "Function", results: Sequence[Matrix]) -> None:
        """Add an op whose text up to its region is `head`, and which yields `results`."""
        names = ", ".join(result.name for result in results)
        types = ", ".join(result.type for result in results)
        label = [f"^bb0({', '.join(map(str, body._arguments))}):"] if body._arguments else []
        lines = [head, *label, *body._lines, f"qgemm.yield {names} : {types}"]
        self._lines.append("\n    ".join(lines) + "\n  }")

    def add_batch(
        self, body: "Function", inputs: Sequence[Matrix], result: Matrix, shapes: Sequence[Shape]
    ) -> list[Matrix]:
        """Add a `qgemm.batch` that yields `result`, which has one of `shapes` in each problem."""
        results = [Matrix(f"%results#{i}", shape, result.element) for i, shape in enumerate(shapes)]
        names = ", ".join(matrix.name for matrix in inputs)
        types = " -> ".join(f"({', '.join(m.type for m in each)})" for each in (inputs, results))
        head = f"%results:{len(results)} = qgemm.batch({names}) : {types} {{"
        self.add_region(head, body, [result])
        return results

    def argument(self, name: str, shape: Shape, element: str) -> Matrix:
        """Add an argument."""
        self._arguments.append(Matrix(f"%{name}", shape, element))
        return self._arguments[-1]

    def operand(self, name: str, storage: Storage, rows: int | None = None) -> Operand:
        """Add an argument for each array of `storage`, and unpack them."""
        rows, stored_rows = storage.fixed_rows or (rows, rows)
        stored = self.argument(
            name, (stored_rows, storage.stored_columns), _stored_element(storage)
        )
        data = self._unpack(
            stored, storage.layout, (rows, storage.columns), storage.element, stored
        )
        grid = storage.grid(rows)
        zero = scale = global_scale = None
        if storage.packed_scales and storage.scale:
            zero = storage.zero and self._packed_per_block(
                f"{name}.zero", storage, grid, storage.zero
            )
            scale = self._packed_per_block(f"{name}.scale", storage, grid, storage.scale)
        if storage.zero and not zero:
            width = grid[1] and count_bytes(grid[1], storage.zero.bits, "dense")
            zero = self.argument(f"{name}.zero", (grid[0], width), "i8")
            zero = self._unpack(zero, ROW_MAJOR, grid, storage.zero, zero)
        if storage.scale and not scale:
            layout = storage.scale_layout
            scale = self.argument(f"{name}.scale", store_scales(grid, layout), storage.scale.ir)
            blocks = (storage.block[0] or 1, storage.origin[0])
            scale = self._unpack(scale, SCALE_LAYOUTS[layout], grid, storage.scale, stored, *blocks)
        if storage.has_global_scale:
            global_scale = self.argument(f"{name}.global_scale", (1, 1), _F32)
        extras = tuple(self.extra(name, each, rows, storage.columns) for each in storage.extras)
        return Operand(storage, data, zero, scale, global_scale, extras)

    def extra(self, name: str, extra: Extra, rows: int | None, columns: int) -> Matrix:
        """Add an argument for an extra of a matrix of that size, and unpack it."""
        layout, element = _store_extra(extra)
        stored = self.argument(f"{name}.{extra.name}", extra.store(rows, columns), element)
        shape = (rows, extra.count_entries(columns))
        return self._unpack(stored, layout, shape, extra.element, stored)

    def pack_extra(self, values: Matrix, extra: Extra, columns: int) -> Matrix:
        """Return the array that holds an extra of a matrix with that many columns."""
        layout, element = _store_extra(extra)
        return self._pack(values, layout, extra.store(values.shape[0], columns), element)

    def pack_data(self, data: Matrix, storage: Storage) -> Matrix:
        """Return the data array of `storage`."""
        rows = storage.fixed_rows[1] if storage.fixed_rows else data.shape[0]
        shape = (rows, storage.stored_columns)
        return self._pack(data, storage.layout, shape, _stored_element(storage))

    def pack_scale(self, scale: Matrix, layout: str) -> Matrix:
        """Return the array that stores a scale tensor in a layout."""
        shape = store_scales(scale.shape, layout)
        return self._pack(scale, SCALE_LAYOUTS[layout], shape, scale.element)

    def store_scale(self, operand: Operand, layout: str) -> Operand:
        """Return the same operand, with scales that lie in memory in a layout."""
        grid, element = operand.scale, operand.storage.scale
        assert grid
        assert element
        stored = self.pack_scale(grid, layout)
        scale = self._unpack(stored, SCALE_LAYOUTS[layout], grid.shape, element, grid)
        return operand._replace(scale=scale)

    def pack_per_block(self, values: Matrix, storage: Storage, element: NumberType) -> Matrix:
        """Return the array that holds prepacked zero points or scales."""
        return self._pack(values, *_store_per_block(storage, element))

    def dequantize(self, operand: Operand, result: NumberType) -> Matrix:
        """Return the values that an operand stands for."""
        return self._op(f"qgemm.dequantize({operand}) ->", operand.data.shape, result.ir)

    def encode(self, values: Matrix, to: Operand, options: str = "") -> Matrix:
        """Return the codes for `values` under the scales of `to`, whose data is ignored."""
        element = to.storage.element.ir
        target = spell_type(values.shape, element) + to.spell_quantization()
        name = self._emit(f"qgemm.quantize {values} to({target}){options}")
        return Matrix(name, values.shape, element)

    def quantize(
        self,
        values: Matrix,
        storage: Storage,
        rule_name: str,
        rounding: str = "nearest_even",
        global_scale: Matrix | None = None,
    ) -> Operand:
        """Find scales by a rule, and apply them."""
        rule, largest = RULES[rule_name], storage.element.largest
        if rule.is_search:
            raise Error(
                f"the rule {rule_name} is for weights, and cannot run inside a product; "
                "call qgemm.quantize on an array"
            )
        assert storage.scale
        grid = storage.grid(values.shape[0], has_dynamic_columns=values.shape[1] is None)

        def find(op_rule: str, largest: float, options: str, element: str) -> Matrix:
            text = f"{op_rule} {values.name} per {spell_block(storage.block)}"
            text += f" largest {largest:.17e}{options} : {values.type} ->"
            return self._op(f"qgemm.find_scale {text}", grid, element)

        limits = {"min_amax": rule.min_amax, "min_scale": rule.min_scale, "if_zero": rule.if_zero}
        options = "".join(f" {name} {value:.17e}" for name, value in limits.items() if value)
        if rule.op_rule == "even":
            options += f" mantissa_bits {storage.element.mantissa_bits}"
        if rule.has_global_scale:
            global_scale = global_scale or self._find_global_scale(
                find("ratio", 1.0, "", _F32), largest * storage.scale.largest
            )
            options += f" global({global_scale})"
        scale = find(rule.op_rule, largest, options, storage.scale.ir)

        divisor, how = scale, ""
        # A narrower type may store a scale that is far from the one which these codes assume.
        if rule.uses_amax and storage.scale in (SCALES["f32"], SCALES["bf16"]):
            divisor = find(rule.op_rule, 1.0, options, _F32)
            how = f" reciprocal {largest:.17e}"
        elif rule.multiplies or storage.scale == SCALES["e8m0"]:
            # The reciprocal of an E8M0 scale is exact, and multiplying is cheaper.
            how = " reciprocal 1.0"
        to = Operand(storage, values, scale=divisor, global_scale=global_scale)
        codes = self.encode(values, to, f"{how} rounding {rounding}")
        return to._replace(data=codes, scale=scale)

    def _find_global_scale(self, amax: Matrix, largest: float) -> Matrix:
        """`amax` is NaN for a block with a NaN or an infinity, which must not spoil the others."""
        zero = self._emit(f"arith.constant 0.0 : {_F32}")
        axes = [axis for axis, size in enumerate(amax.shape) if size is None]
        sizes = [
            self._emit(f"tensor.dim {amax.name}, {self._index(i)} : {amax.type}") for i in axes
        ]
        text = f"tensor.splat {zero}{_spell_sizes(sizes)} :"
        zeros = self._op(text, amax.shape, _F32)
        finite = self._op(f"arith.maxnumf {amax.name}, {zeros.name} :", amax.shape, _F32)
        text = f"ratio {finite.name} per *x* largest {largest:.17e}"
        text += f" min_scale {MIN_GLOBAL_SCALE:.17e} : {finite.type} ->"
        return self._op(f"qgemm.find_scale {text}", (1, 1), _F32)

    def matmul(self, lhs: Operand, rhs: Operand, result: NumberType) -> Matrix:
        """Return `lhs` times `rhs` transposed."""
        shape = (lhs.data.shape[0], rhs.data.shape[0])
        counts = [self._count_rows(side.data) for side in (lhs, rhs) if side.data.shape[0] is None]
        zero = self._emit(f"arith.constant 0.0 : {result.ir}")
        zeros = self._op(f"tensor.splat {zero}{_spell_sizes(counts)} :", shape, result.ir)
        text = f"qgemm.matmul lhs({lhs}) rhs({rhs}) into {zeros.name}"
        promises = ["qgemm.bounded_scales"] * rhs.storage.has_bounded_scales
        if attributes := [*self.product_attributes, *promises]:
            text += f" {{{', '.join(attributes)}}}"
        return self._op(f"{text} :", shape, result.ir)

    def _emit(self, text: str) -> str:
        name = f"%{self._prefix}{len(self._lines)}"
        self._lines.append(f"{name} = {text}")
        return name

    def _op(self, text: str, shape: Shape, element: str) -> Matrix:
        """Add an op whose text ends in its result's type."""
        return Matrix(self._emit(f"{text} {spell_type(shape, element)}"), shape, element)

    def _index(self, value: int) -> str:
        return self._emit(f"arith.constant {value} : index")

    def _count_rows(self, matrix: Matrix, block: int = 1, origin: int = 0) -> str:
        """Return ``ceil((rows + origin) / block)``."""
        rows = self._emit(f"tensor.dim {matrix.name}, {self._index(0)} : {matrix.type}")
        if origin + block > 1:
            rows = self._emit(f"arith.addi {rows}, {self._index(origin + block - 1)} : index")
        if block > 1:
            rows = self._emit(f"arith.divui {rows}, {self._index(block)} : index")
        return rows

    def _packed_per_block(
        self, name: str, storage: Storage, grid: Shape, element: NumberType
    ) -> Matrix:
        layout, shape, stored_element = _store_per_block(storage, element)
        stored = self.argument(name, shape, stored_element)
        return self._unpack(stored, layout, grid, element, stored)

    def _unpack(
        self,
        stored: Matrix,
        layout: str,
        shape: Shape,
        element: NumberType,
        rows_of: Matrix,
        block: int = 1,
        origin: int = 0,
    ) -> Matrix:
        """Dynamic rows are as many as the blocks that cover the rows of `rows_of`."""
        if layout == ROW_MAJOR and stored.element == element.ir:
            return stored
        text = f"qgemm.unpack {stored}{_spell_layout(layout)}"
        if shape[0] is None:
            text += f" sizes({self._count_rows(rows_of, block, origin)})"
        return self._op(f"{text} ->", shape, element.ir)

    def _pack(self, matrix: Matrix, layout: str, shape: Shape, element: str) -> Matrix:
        if layout == ROW_MAJOR and matrix.element == element:
            return matrix
        return self._op(f"qgemm.pack {matrix}{_spell_layout(layout)} ->", shape, element)
