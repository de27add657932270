"""The arrays that hold a matrix, and what their bytes mean."""

import functools
from typing import NamedTuple

from .format import Block, Format
from .number_types import ELEMENTS, SCALES, NumberType

#: A size of None is dynamic.
Shape = tuple[int | None, ...]

ROW_MAJOR = "[r, c]"

SCALE_LAYOUTS = {
    "row_major": ROW_MAJOR,
    "m_major": "[c, r]",
    "128x4": "[r/128, c/4, r mod 32, r/32 mod 4, c mod 4]",
}

_PACKINGS = {"dense": ROW_MAJOR, "byte": f"{ROW_MAJOR}, 1 per 8", "word": f"{ROW_MAJOR}, 3 per 32"}


def ceil_divide(size: int, divisor: int) -> int:
    """Divide, and round up."""
    return -(-size // divisor)


def count_bytes(columns: int, bits: int, packing: str) -> int:
    """Return the bytes that a row of narrow elements takes."""
    if packing == "word":
        return ceil_divide(columns, 3) * 4
    return columns if packing == "byte" else ceil_divide(columns * bits, 8)


def count_columns(row_bytes: int, bits: int, packing: str) -> int:
    """Return the most elements that a row of bytes can hold."""
    if packing == "word":
        return row_bytes // 4 * 3
    return row_bytes if packing == "byte" else row_bytes * 8 // bits


def store_scales(grid: Shape, layout: str) -> Shape:
    """Return the shape of the matrix that stores a scale for each block of `grid`."""
    rows, columns = grid
    if layout == "128x4":
        return rows and ceil_divide(rows, 128), columns and ceil_divide(columns, 4) * 512
    return (columns, rows) if layout == "m_major" else grid


class Storage(NamedTuple):
    """All that a kernel must know of an operand, but for its number of rows.

    Its arrays are, in order: data, zero points, scales, and the global scale.
    """

    element: NumberType
    columns: int
    #: The length of a row of the data array.
    stored_columns: int
    layout: str = ROW_MAJOR
    #: The rows of the matrix and of the data array, where the layout makes them differ.
    fixed_rows: tuple[int, int] | None = None
    encoding: str = "signed"
    constant_zero: int = 0
    #: The type of a tensor of zero points, which shares the scales' blocks.
    zero: NumberType | None = None
    scale: NumberType | None = None
    block: Block = (None, None)
    scale_layout: str = "row_major"
    has_global_scale: bool = False
    origin: tuple[int, int] = (0, 0)
    #: The layout and the stored shape of both zero points and scales, if they are prepacked.
    packed_scales: tuple[str, tuple[int, int]] | None = None

    @staticmethod
    def plain(element: NumberType, columns: int) -> "Storage":
        """Describe a matrix of floating-point values."""
        return Storage(element, columns, columns)

    @staticmethod
    def quantized(format: Format, columns: int, packing: str | None = None) -> "Storage":
        """Describe a matrix in `format`, with row-major scales and nothing else."""
        element, packing = ELEMENTS[format.element], packing or format.packing
        return Storage(
            element,
            columns,
            count_bytes(columns, element.bits, packing),
            _PACKINGS[packing],
            encoding="ternary" if format.element == "ternary" else "signed",
            scale=SCALES[format.scale],
            block=format.block,
        )

    def grid(self, rows: int | None, has_dynamic_columns: bool = False) -> Shape:
        """Return the number of blocks along each axis."""

        def count(size: int | None, block: int | None, origin: int) -> int | None:
            if block is None:
                return 1
            return None if size is None else ceil_divide(size + origin, block)

        return (
            count(rows, self.block[0], self.origin[0]),
            count(None if has_dynamic_columns else self.columns, self.block[1], self.origin[1]),
        )


@functools.cache
def identify(*parts: object) -> object:
    """Return one object for all equal `parts`, which is quicker to hash than they are."""
    return object()
