"""Writes a function whose body is the region of one `qgemm.grouped`."""

from collections.abc import Sequence
from typing import NamedTuple

from .._formats.number_types import NumberType
from .._formats.storage import SCALE_LAYOUTS, Shape, Storage
from .._native import Error
from .._tracing.trace import Groups, Step
from .builder import Function
from .epilogue import EpilogueFunction, Specialization
from .operand import Matrix, Operand

_INTERLEAVED = SCALE_LAYOUTS["128x4"]


class _Input(NamedTuple):
    """An operand of the op, and its name inside the region."""

    inner: str
    outer: Matrix


def _find_list(shape: Sequence[int | None]) -> str:
    """Only the group's size is dynamic."""
    return "experts" if None not in shape else "rows" if shape[0] is None else "columns"


class GroupedFunction(EpilogueFunction):
    """What is written to it is the work of one group. Its first argument is the bounds."""

    def __init__(
        self,
        groups: Groups,
        leaves_rest: bool,
        within: tuple[Function, Matrix] | None = None,
        prefix: str = "v",
    ) -> None:
        """`within` is a function to add the op to, in place of a new one, and the bounds there."""
        super().__init__("region", prefix)
        self._groups, self._leaves_rest = groups, leaves_rest
        if within is None:
            outer = Function("grouped_matmul")
            within = outer, outer.argument(groups.name, (groups.size,), "i32")
        self._outer, self._bounds = within
        self._lists: dict[str, list[_Input]] = {"rows": [], "columns": [], "experts": []}
        self._is_stack = False
        self._stacked_arrays: set[str] = set()
        self._packed_outside: set[str] = set()

    def operand(self, name: str, storage: Storage, rows: int | None = None) -> Operand:
        """Add the activations, whose rows are dynamic, or else the experts."""
        self._is_stack = rows is not None or self._groups.is_masked
        operand = super().operand(name, storage, rows)
        self._is_stack = False
        return operand

    def epilogue(
        self,
        steps: Sequence[Step],
        last: int,
        assumed: Specialization,
        products: Sequence[Matrix],
        result: NumberType,
    ) -> Matrix:
        """Do the same as for one product, but for arrays with a matrix for each group."""
        self._stacked_arrays = {
            f"epilogue.array{step.detail.number}"
            for step in steps
            if step.op == "array" and step.detail.is_stack
        }
        value = super().epilogue(steps, last, assumed, products, result)
        return self.pack_scale(value, "m_major") if self._groups.is_column_major else value

    def pack_scale(self, scale: Matrix, layout: str) -> Matrix:
        """Pack inside the region, unless the layout interleaves the rows of groups."""
        if layout != "128x4":
            return super().pack_scale(scale, layout)
        self._check_interleaving("the result")
        self._packed_outside.add(scale.name)
        return scale

    def finish(self, *results: Matrix) -> str:
        """Return the function's text."""
        return self._outer.finish(*self.close(results))

    def close(self, results: Sequence[Matrix]) -> list[Matrix]:
        """Add the op to the function around it, and return the results of all groups."""
        stem = f"%{self._prefix}results"
        lists = {
            name: [i for i, result in enumerate(results) if _find_list(result.shape) == name]
            for name in ("rows", "columns")
        }
        order = [*lists["rows"], *lists["columns"]]
        if len(order) < len(results):
            raise Error(
                "a scale of the result would span all rows, but groups end at any row; "
                "use blocks within a row, and give a global_scale if the format has one"
            )
        stack = (self._groups.size,) if self._groups.is_masked else ()
        wholes = [
            Matrix(f"{stem}#{order.index(i)}", (*stack, *result.shape), result.element)
            for i, result in enumerate(results)
        ]
        head = [f"{stem}:{len(order)} = qgemm.grouped {self._groups.name}({self._bounds})"]
        for name, inputs in self._lists.items():
            if inputs:
                head.append(f"{name}({', '.join(f'{i.inner} = {i.outer}' for i in inputs)})")
        head.append("->")
        for name, members in lists.items():
            if members:
                head.append(f"{name}({', '.join(wholes[i].type for i in members)})")
        head.append("leave_rest {" if self._leaves_rest else "{")
        self._outer.add_region(" ".join(head), self, [results[i] for i in order])
        return [
            self._outer.pack_scale(whole, "128x4") if result.name in self._packed_outside else whole
            for whole, result in zip(wholes, results, strict=True)
        ]

    def argument(self, name: str, shape: Shape, element: str) -> Matrix:
        """Add an argument, and return what a group sees of it."""
        is_stack = self._is_stack or name in self._stacked_arrays
        whole = self._outer.argument(name, (self._groups.size,) * is_stack + shape, element)
        if not is_stack and None not in shape:
            return whole
        return self.enter(whole, shape, f"{whole.name}.slice")

    def enter(self, whole: Matrix, shape: Shape, name: str) -> Matrix:
        """Return what a group sees of a value of the function around the op."""
        self._lists[_find_list(shape)].append(_Input(name, whole))
        return Matrix(name, shape, whole.element)

    def _check_interleaving(self, what: str) -> None:
        if self._groups.is_masked:
            raise Error(f"the scales of {what} have the layout 128x4, which counts do not allow")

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
        if layout != _INTERLEAVED or shape[0] is not None:
            return super()._unpack(stored, layout, shape, element, rows_of, block, origin)
        self._check_interleaving("a")
        # These scales are cut into groups once they are unpacked.
        data, *_, packed = inputs = self._lists["rows"]
        scales = self._outer._unpack(packed.outer, layout, shape, element, data.outer)
        inputs[-1] = packed._replace(outer=scales)
        return Matrix(packed.inner, shape, element.ir)
