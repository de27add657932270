"""The arrays that hold a matrix, and what their bytes mean."""

import functools
import itertools
import math
from typing import Any, NamedTuple

from .format import Block, Format
from .number_types import ELEMENTS, SCALES, SUB_SCALES, NumberType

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


def count_blocks(size: int | None, block: int | None, origin: int = 0) -> int | None:
    """Return the number of blocks along an axis."""
    if block is None:
        return 1
    return None if size is None else ceil_divide(size + origin, block)


class Extra(NamedTuple):
    """A matrix that only some formats have: high bits, sub-blocks' scales, or minimums."""

    #: Its name in `QTensor`, and its keyword in the operand clause.
    name: str
    keyword: str
    element: NumberType
    #: The columns that share an entry. Rows share none.
    columns: int | None
    #: Its layout and its array's shape, if it is prepacked.
    packed: tuple[str, tuple[int, int]] | None = None

    def count_entries(self, columns: int) -> int:
        """Return the entries in a row, given the matrix's columns."""
        return count_blocks(columns, self.columns) or 0

    def store(self, rows: int | None, columns: int) -> Shape:
        """Return its array's shape, given the matrix's."""
        entries, bits = self.count_entries(columns), self.element.bits
        plain = (rows, entries if bits >= 8 else count_bytes(entries, bits, "dense"))
        return self.packed[1] if self.packed else plain


def _list_extras(format: Format) -> tuple[Extra, ...]:
    """In the order of the clause."""
    bits, sub_scale = ELEMENTS[format.element].high_bits, SUB_SCALES[format.sub_scale]
    extras = {
        Extra("high_bits", "high", NumberType(f"i{bits}", "uint8", bits), 1): bits,
        Extra("sub_scale", "scale", sub_scale, format.sub_block): format.sub_block,
        Extra("minimum", "min", SCALES[format.scale], format.block[1]): format.minimum,
        Extra("sub_minimum", "min", sub_scale, format.sub_block): format.minimum
        and format.sub_block,
    }
    return tuple(extra for extra, is_present in extras.items() if is_present)


def count_bits(format: Format) -> float:
    """Return the bits that a large matrix takes for each element."""
    block = math.prod(size or math.inf for size in format.block)
    extras = sum(each.element.bits / (each.columns or math.inf) for each in _list_extras(format))
    return ELEMENTS[format.element].bits + SCALES[format.scale].bits / block + extras


def _find_encoding(format: Format) -> tuple[str, int]:
    """Return how a format's codes are read, and their constant zero point."""
    if format.element == "ternary":
        return "ternary", 0
    if format.minimum:
        return "unsigned", 0
    if format.element in ("int2", "int3", "int5", "int6") and not format.table:
        return "unsigned", int(ELEMENTS[format.element].largest) + 1
    return "signed", 0


class Storage(NamedTuple):
    """All that a kernel must know of an operand, but for its number of rows.

    Its arrays are, in order: data, zero points, scales, the global scale, and the extras.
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
    table: tuple[float, ...] | None = None
    extras: tuple[Extra, ...] = ()
    #: Whether the values keep the promise of ``qgemm.bounded_scales``.
    has_bounded_scales: bool = False

    @staticmethod
    def plain(element: NumberType, columns: int) -> "Storage":
        """Describe a matrix of floating-point values."""
        return Storage(element, columns, columns)

    @staticmethod
    def quantized(format: Format, columns: int, packing: str | None = None) -> "Storage":
        """Describe a matrix in `format`, with row-major scales and nothing else."""
        element, packing = ELEMENTS[format.element], packing or format.packing
        encoding, constant_zero = _find_encoding(format)
        return Storage(
            element,
            columns,
            count_bytes(columns, element.bits, packing),
            _PACKINGS[packing],
            encoding=encoding,
            constant_zero=constant_zero,
            scale=SCALES[format.scale],
            block=format.block,
            table=format.table,
            extras=_list_extras(format),
        )

    def list_names(self) -> list[str]:
        """Return the names of its arrays."""
        names = ["data", *["zero"] * bool(self.zero), "scale"]
        return [*names, *["global_scale"] * self.has_global_scale, *(e.name for e in self.extras)]

    def grid(self, rows: int | None, has_dynamic_columns: bool = False) -> Shape:
        """Return the number of blocks along each axis."""
        columns = None if has_dynamic_columns else self.columns
        return (
            count_blocks(rows, self.block[0], self.origin[0]),
            count_blocks(columns, self.block[1], self.origin[1]),
        )


_identified: dict[int, tuple[Any, ...]] = {}
_numbers = itertools.count()


@functools.cache
def identify(*parts: object) -> int:
    """Return one number for all equal `parts`, which is quicker to hash than they are."""
    number = next(_numbers)
    _identified[number] = parts
    return number


def recall(number: int) -> tuple[Any, ...]:
    """Return what `identify` was given."""
    return _identified[number]
