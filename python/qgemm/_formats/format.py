"""Quantization formats, and the presets."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from .._checks import check_choice, check_integer
from .._native import Error
from .number_types import ELEMENTS, SCALES
from .scale_rules import RULES

#: Rows and columns, where None is the whole axis.
Block = tuple[int | None, int | None]

NAMED_BLOCKS: dict[str, Block] = {"row": (1, None), "tensor": (None, None)}


@dataclasses.dataclass(frozen=True, eq=False, init=False)
class Format:
    """How a matrix is quantized and stored.

    A format that equals a preset also equals that preset's name, and prints as it.

    Args:
        element: ``e4m3``, ``e5m2``, ``e4m3fnuz``, ``e5m2fnuz``, ``e3m2``, ``e2m3``, ``e2m1``,
            ``int8``, ``int4`` or ``ternary``.
        block: The rows and columns that share a scale, with None for a whole axis; or ``"row"``,
            or ``"tensor"``.
        scale: ``f32``, ``bf16``, ``f16``, ``e4m3`` or ``e8m0``.
        rule: How `quantize` finds scales. The default is ``floor`` for ``e8m0`` scales, ``mean``
            for ternary elements, and otherwise ``plain``.
        packing: For elements under 8 bits: ``dense``, ``byte`` (one in each) or, for FP6,
            ``word`` (three in each 32 bits).
    """

    element: str
    block: Block
    scale: str
    rule: str
    packing: str

    def __init__(
        self,
        element: str,
        block: Block | str,
        scale: str = "f32",
        *,
        rule: str | None = None,
        packing: str = "dense",
    ) -> None:
        check_choice("element", element, ELEMENTS)
        check_choice("scale", scale, SCALES)
        if rule is None:
            rule = "floor" if scale == "e8m0" else "mean" if element == "ternary" else "plain"
        _check_rule(rule, element, scale)
        bits = ELEMENTS[element].bits
        packings = {8: ["dense"], 6: ["dense", "byte", "word"]}.get(bits, ["dense", "byte"])
        check_choice(f"the packing of {element}", packing, packings)
        vars(self).update(
            element=element, block=_check_block(block), scale=scale, rule=rule, packing=packing
        )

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


def _check_rule(name: str, element: str, scale: str) -> None:
    rule = RULES[check_choice("rule", name, RULES)]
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
}


def as_format(format: Format | str) -> Format:
    """Return the format itself, or the preset of that name."""
    return format if isinstance(format, Format) else Format.preset(format)


def find_preset(element: str, block: Block, scale: str) -> Format | None:
    """Return the preset that has these bytes, whatever its rule."""
    presets = {(each.element, each.block, each.scale): each for each in _PRESETS.values()}
    return presets.get((element, block, scale))
