"""The rules by which a block gets its scale, as arguments of `find_scale` and `quantize`."""

from typing import NamedTuple


class Rule(NamedTuple):
    """How to find scales, and how to apply them."""

    #: The rule of `qgemm.find_scale`.
    op_rule: str
    min_amax: float | None = None
    min_scale: float | None = None
    if_zero: float | None = None
    #: Whether codes are ``x * (1 / scale)`` rather than ``x / scale``.
    multiplies: bool = False
    #: Whether codes are ``x * (largest / amax)``, bypassing a stored scale of f32 or bf16.
    uses_amax: bool = False
    #: Whether one f32 for the whole tensor brings the blocks' scales into their type's range.
    has_global_scale: bool = False
    #: Whether scales are searched for, which no generated kernel can do.
    is_search: bool = False
    #: Whether each block gets a zero point.
    finds_zeros: bool = False

    @property
    def gives_powers_of_two(self) -> bool:
        """Whether E8M0 can hold its scales."""
        return self.op_rule not in ("ratio", "mean")


MIN_GLOBAL_SCALE = 2.0**-100

RULES = {
    "absmax": Rule("ratio"),
    "plain": Rule("ratio", if_zero=1.0),
    "fp8": Rule("ratio", min_scale=1e-12, multiplies=True),
    "deepseek": Rule("ratio", min_amax=1e-4),
    "deepgemm": Rule("ratio", min_amax=1e-4, multiplies=True),
    "deepseek_pow2": Rule("rceil", min_amax=1e-4),
    **{name: Rule(name, min_scale=2.0**-127) for name in ("floor", "ceil", "even", "rceil")},
    "nvfp4": Rule("ratio", multiplies=True, has_global_scale=True),
    "bitnet": Rule("ratio", min_amax=1e-5, uses_amax=True),
    "mean": Rule("mean", min_scale=1e-5),
    "search": Rule("search", is_search=True),
    "search_zero": Rule("search", is_search=True, finds_zeros=True),
    "search_nvfp4": Rule("search", is_search=True, has_global_scale=True),
}
