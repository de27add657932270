"""Writes operands that are read transposed, from the same bytes.

Swapping the axes in the layout of each `qgemm.unpack`, and in each block, moves no data::

    [r/32, c, r mod 32] -> NxK, per 1x128      becomes      [c/32, r, c mod 32] -> KxN, per 128x1
"""

import re

from .._formats.number_types import NumberType
from .._formats.storage import SCALE_LAYOUTS, Shape, Storage
from .builder import Function
from .grouped import GroupedFunction
from .operand import Matrix, Operand


def _swap_axes(layout: str) -> str:
    return re.sub(r"\b[rc]\b", lambda axis: "c" if axis[0] == "r" else "r", layout)


class TransposingFunction(Function):
    """A function that may have such operands."""

    _is_transposing = False

    def transposed_operand(self, name: str, storage: Storage, rows: int | None) -> Operand:
        """Add the same arguments as `operand`, and return the transpose of that."""
        self._is_transposing = True
        operand = self.operand(name, storage, rows)
        self._is_transposing = False
        return operand._replace(is_transposed=True)

    def store_scale(self, operand: Operand, layout: str) -> Operand:
        """Do the same as `Function`, for static rows and a dynamic K."""
        grid = operand.scale
        assert grid
        if layout == "row_major":
            return operand
        stored = self.pack_scale(grid, layout)
        columns = self._emit(f"tensor.dim {grid.name}, {self._index(1)} : {grid.type}")
        text = f"qgemm.unpack {stored} as #qgemm.layout<(r, c) -> {SCALE_LAYOUTS[layout]}>"
        return operand._replace(
            scale=self._op(f"{text} sizes({columns}) ->", grid.shape, grid.element)
        )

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
        if not self._is_transposing:
            return super()._unpack(stored, layout, shape, element, rows_of, block, origin)
        text = f"qgemm.unpack {stored} as #qgemm.layout<(r, c) -> {_swap_axes(layout)}>"
        if shape[0] is None:
            text += f" sizes({self._count_rows(rows_of, block, origin)})"
        return self._op(f"{text} ->", shape[::-1], element.ir)


class TransposingGroupedFunction(TransposingFunction, GroupedFunction):
    """The same, for experts."""
