"""Quantization formats, and the presets."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._checks import check_choice, check_flag, check_integer
from .._native import Error
from .number_types import ELEMENTS, SCALES, SUB_SCALES
from .scale_rules import RULES
from .tables import IQ4, NF4

#: Rows and columns, where None is the whole axis.
Block = tuple[int | None, int | None]

NAMED_BLOCKS: dict[str, Block] = {"row": (1, None), "tensor": (None, None)}


@dataclasses.dataclass(frozen=True, eq=False, init=False, repr=False)
class Format:
    """How a matrix is quantized and stored.

    A format that equals a preset also equals that preset's name, and prints as it.

    Args:
        element: ``e4m3``, ``e5m2``, ``e4m3fnuz``, ``e5m2fnuz``, ``e3m2``, ``e2m3``, ``e2m1``,
            ``int8``, ``int6``, ``int5``, ``int4``, ``int3``, ``int2`` or ``ternary``.
        block: The rows and columns that share a scale, with None for a whole axis; or ``"row"``,
            or ``"tensor"``.
        scale: ``f32``, ``bf16``, ``f16``, ``e4m3`` or ``e8m0``.
        rule: How `quantize` finds scales. The default is ``floor`` for ``e8m0`` scales, ``mean``
            for ternary elements, ``search`` where no other rule applies, and otherwise ``plain``.
        packing: For elements under 8 bits: ``dense``, ``byte`` (one in each) or, for FP6,
            ``word`` (three in each 32 bits).
        minimum: Whether each block also has a number, of the scales' type, that is added to its
            values. The codes are then unsigned.
        sub_block: If given, each run of this many columns multiplies its block's scale by an
            integer of its own, and the minimum by another.
        sub_scale: The type of those integers: ``int8`` or ``uint4``.
        table: For ``int4`` or ``int2``, the number that each code stands for.
    """

    element: str
    block: Block
    scale: str
    rule: str
    packing: str
    minimum: bool = False
    sub_block: int | None = None
    sub_scale: str = "int8"
    table: tuple[float, ...] | None = None

    def __init__(
        self,
        element: str,
        block: Block | str,
        scale: str = "f32",
        *,
        rule: str | None = None,
        packing: str = "dense",
        minimum: bool = False,
        sub_block: int | None = None,
        sub_scale: str = "int8",
        table: Iterable[float] | None = None,
    ) -> None:
        vars(self).update(
            element=check_choice("element", element, ELEMENTS),
            scale=check_choice("scale", scale, SCALES),
            block=_check_block(block),
            minimum=check_flag("minimum", minimum),
            sub_block=None if sub_block is None else check_integer("sub_block", sub_block, 1),
            sub_scale=check_choice("sub_scale", sub_scale, SUB_SCALES),
            table=None if table is None else _check_table(table, element),
        )
        vars(self).update(rule=self._choose_rule() if rule is None else rule, packing=packing)
        _check_extensions(self)
        _check_rule(self)
        bits = 8 if self._is_extended else ELEMENTS[element].bits
        packings = {8: ["dense"], 6: ["dense", "byte", "word"]}.get(bits, ["dense", "byte"])
        check_choice(f"the packing of {element}", packing, packings)

    @property
    def _is_extended(self) -> bool:
        """Whether it is more than codes of a number type times scales."""
        is_odd = self.element in ("int2", "int3", "int5", "int6")
        return is_odd or self.minimum or bool(self.sub_block or self.table)

    def _choose_rule(self) -> str:
        if self._is_extended:
            return "search"
        return "floor" if self.scale == "e8m0" else "mean" if self.element == "ternary" else "plain"

    def _describe(self) -> dict[str, Any]:
        """Return the constructor's arguments, but for optional ones that it does not need."""
        fields = [(each, getattr(self, each.name)) for each in dataclasses.fields(self)]
        return {field.name: value for field, value in fields if value != field.default}

    def __repr__(self) -> str:
        return f"Format({', '.join(f'{k}={v!r}' for k, v in self._describe().items())})"

    @staticmethod
    def preset(name: str, **changes: Any) -> Format:
        """Return a preset, with any fields changed: ``Format.preset("int8_row", scale="bf16")``."""
        preset = _PRESETS[check_choice("format", name, _PRESETS)]
        for field in changes:
            check_choice("a field", field, [each.name for each in dataclasses.fields(Format)])
        return dataclasses.replace(preset, **changes) if changes else preset

    @functools.cached_property
    def _name(self) -> str:
        names = (name for name, preset in _PRESETS.items() if repr(preset) == repr(self))
        return next(names, repr(self))

    def __str__(self) -> str:
        return self._name

    def __eq__(self, other: object) -> bool:
        return self._name == str(other) if isinstance(other, Format | str) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._name)


def _check_block(block: object) -> Block:
    if isinstance(block, str) and block in NAMED_BLOCKS:
        return NAMED_BLOCKS[block]
    if not isinstance(block, tuple | list) or len(block) != 2:
        raise Error(f"block is {block!r}, but must be (rows, columns), 'row' or 'tensor'")
    rows, columns = (
        None if size is None else check_integer("a block size", size, 1) for size in block
    )
    return rows, columns


def _check_table(table: Any, element: str) -> tuple[float, ...]:
    count = 2 ** ELEMENTS[check_choice("the element of a table", element, ("int4", "int2"))].bits
    entries = list(table) if isinstance(table, Iterable) else []
    if len(entries) != count or not all(
        isinstance(each, int | float | np.floating | np.integer) and abs(float(each)) < 2.0**127
        for each in entries
    ):
        raise Error(f"table is {table!r}, but {element} needs {count} numbers, finite in f32")
    return tuple(float(np.float32(each)) for each in entries)


def _check_extensions(format: Format) -> None:
    if not format._is_extended:
        return
    rows, columns = format.block
    if not format.element.startswith("int") or (format.minimum and format.element == "int8"):
        raise Error(f"{format.element} elements take no minimum, sub_block or table")
    if rows != 1 or SCALES[format.scale].bits < 16:
        raise Error(f"{format!r} needs blocks within a row, and scales of 16 or 32 bits")
    if format.table and format.minimum:
        raise Error("a format has a table or a minimum, not both")
    if format.sub_block and columns and columns % format.sub_block:
        raise Error(f"sub_block is {format.sub_block}, but must divide the block's {columns}")


def can_search(format: Format) -> bool:
    """Whether the rule ``search`` applies to its elements and blocks."""
    return format.block[0] == 1 and format.element.startswith(("int", "e2m1"))


def _check_rule(format: Format) -> None:
    name, element, scale = format.rule, format.element, format.scale
    rule = RULES[check_choice("rule", name, RULES)]
    if format._is_extended and name != "search":
        raise Error(f"the rule is {name}, but only search finds the scales of {format!r}")
    if rule.is_search and not can_search(format):
        raise Error(f"the rule {name} needs integers or e2m1, in blocks within a row")
    if rule.finds_zeros and element != "int4":
        raise Error(f"the rule {name} needs int4 elements, not {element}")
    if scale == "e8m0" and not rule.gives_powers_of_two:
        raise Error(f"e8m0 scales are powers of two, which the rule {name} does not give")
    if rule.has_global_scale and scale != "e4m3":
        raise Error(f"the rule {name} needs e4m3 scales, not {scale}")
    if rule.op_rule == "even" and ELEMENTS[element].mantissa_bits is None:
        raise Error(f"the rule {name} needs floating-point elements, not {element}")


_PRESETS = {
    "fp8_1x128": Format("e4m3", (1, 128), rule="fp8"),
    "fp8_128x128": Format("e4m3", (128, 128), rule="fp8"),
    "fp8_row": Format("e4m3", "row", rule="fp8"),
    "fp8_tensor": Format("e4m3", "tensor", rule="fp8"),
    "mxfp8": Format("e4m3", (1, 32), "e8m0"),
    "mxfp6_e2m3": Format("e2m3", (1, 32), "e8m0"),
    "mxfp6_e3m2": Format("e3m2", (1, 32), "e8m0"),
    "mxfp4": Format("e2m1", (1, 32), "e8m0"),
    "nvfp4": Format("e2m1", (1, 16), "e4m3", rule="nvfp4"),
    "int8_row": Format("int8", "row", rule="bitnet"),
    "int4_g128": Format("int4", (1, 128), rule="absmax"),
    "ternary": Format("ternary", "tensor"),
    "nf4": Format("int4", (1, 64), table=NF4),
    "q4_1": Format("int4", (1, 32), "f16", minimum=True),
    "q5_0": Format("int5", (1, 32), "f16"),
    "q5_1": Format("int5", (1, 32), "f16", minimum=True),
    "q2_k": Format("int2", (1, 256), "f16", minimum=True, sub_block=16, sub_scale="uint4"),
    "q3_k": Format("int3", (1, 256), "f16", sub_block=16),
    "q4_k": Format("int4", (1, 256), "f16", minimum=True, sub_block=32),
    "q5_k": Format("int5", (1, 256), "f16", minimum=True, sub_block=32),
    "q6_k": Format("int6", (1, 256), "f16", sub_block=16),
    "iq4_nl": Format("int4", (1, 32), "f16", table=IQ4),
    "iq4_xs": Format("int4", (1, 256), "f16", sub_block=32, table=IQ4),
}


def as_format(format: Format | str) -> Format:
    """Return the format itself, or the preset of that name."""
    return format if isinstance(format, Format) else Format.preset(format)


def find_preset(element: str, block: Block, scale: str) -> Format | None:
    """Return the preset that has these bytes, whatever its rule."""
    plain = [each for each in _PRESETS.values() if not each._is_extended]
    presets = {(each.element, each.block, each.scale): each for each in plain}
    return presets.get((element, block, scale))


def choose_search(format: Format) -> str | None:
    """Return the rule that searches a format best, unless that gains nothing or it names its own.

    Zero points are for blocks so long that they add at most 1% to the size.
    """
    is_usual = format.rule == format._choose_rule() or str(format) in _PRESETS
    if format._is_extended or not is_usual or not can_search(format) or format.element == "int8":
        return None
    if RULES[format.rule].has_global_scale:
        return "search_nvfp4"
    return (
        "search_zero" if format.element == "int4" and (format.block[1] or 128) >= 128 else "search"
    )
