"""Values and operand clauses, which print as the dialect spells them."""

from typing import NamedTuple

from .._formats.format import Block
from .._formats.number_types import SUB_SCALES
from .._formats.storage import Shape, Storage


class Matrix(NamedTuple):
    """An SSA value. It prints with its type."""

    name: str
    shape: Shape
    element: str

    @property
    def type(self) -> str:
        """The tensor type."""
        return spell_type(self.shape, self.element)

    def __str__(self) -> str:
        return f"{self.name} : {self.type}"


class Operand(NamedTuple):
    """Data with its scales and zero points. It prints as an operand of the dialect's ops."""

    storage: Storage
    data: Matrix
    zero: Matrix | None = None
    scale: Matrix | None = None
    global_scale: Matrix | None = None
    #: One for each of the storage's.
    extras: tuple[Matrix, ...] = ()
    #: Whether the matrices are the transposes of those that the storage describes.
    is_transposed: bool = False

    def list_matrices(self) -> list[Matrix]:
        """Return those that it has, in the order of the storage's arrays."""
        optional = (self.zero, self.scale, self.global_scale)
        return [self.data, *filter(None, optional), *self.extras]

    def __str__(self) -> str:
        return f"{self.data}{self.spell_quantization()}"

    def spell_quantization(self) -> str:
        """Return the quantization parameters, which follow the data."""
        storage, block = self.storage, self._spell_block(self.storage.block)
        origin = storage.origin[::-1] if self.is_transposed else storage.origin
        high, levels = "", ""
        for extra, matrix in zip(storage.extras, self.extras, strict=True):
            if extra.keyword == "high":
                high = f" high {matrix}"
                continue
            reading = " as unsigned" if extra.element == SUB_SCALES["uint4"] else ""
            per = self._spell_block((1, extra.columns))
            levels += f" {extra.keyword} {matrix}{reading} per {per}"
        parts = {
            f" as {storage.encoding}": storage.encoding != "signed",
            high: True,
            f" table [{', '.join(f'{each:.9e}' for each in storage.table or ())}]": storage.table,
            f" zero {storage.constant_zero}": storage.constant_zero,
            f" zero {self.zero} per {block}": self.zero,
            f" scale {self.scale} per {block}": self.scale,
            f" scale {self.global_scale} per *x*": self.global_scale,
            levels: True,
            f" origin {list(origin)}": any(origin) and self.scale,
        }
        return "".join(text for text, is_present in parts.items() if is_present)

    def _spell_block(self, block: Block) -> str:
        return spell_block(block[::-1] if self.is_transposed else block)


def spell_type(shape: Shape, element: str) -> str:
    """Return the type of a tensor."""
    return f"tensor<{''.join('?x' if size is None else f'{size}x' for size in shape)}{element}>"


def spell_block(block: Block) -> str:
    return "x".join("*" if size is None else str(size) for size in block)
