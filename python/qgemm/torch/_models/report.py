"""Tells the user what a conversion left in floating point."""

import collections
import re
import sys
import warnings

import torch

from .._weight import Weight
from .selection import is_head_or_router
from .targets import find_targets

#: Weights that qgemm cannot take earn a warning from this share of all bytes on.
_NOTABLE_SHARE = 0.01
_MOST_NAMES = 6


def report_float_weights(model: torch.nn.Module, is_verbose: bool) -> None:
    """Print a summary if `is_verbose`, and warn of large weights that could not be quantized."""
    spared = {target.module for target in find_targets(model)}
    sizes: collections.Counter[str] = collections.Counter()
    unsupported: collections.Counter[str] = collections.Counter()
    for name, parameter in model.named_parameters():
        if parameter.ndim < 2 or not parameter.is_floating_point():
            continue
        pattern = re.sub(r"(?<![^.])\d+(?![^.])", "*", name)
        sizes[pattern] += parameter.nbytes
        owner = model.get_submodule(name.rpartition(".")[0])
        is_expected = isinstance(owner, torch.nn.Embedding) or is_head_or_router(name)
        if owner not in spared and not is_expected:
            unsupported[pattern] += parameter.nbytes
    weights = [module for module in model.modules() if isinstance(module, Weight)]
    quantized = sum(array.nbytes for weight in weights for array in weight.arrays())

    if is_verbose:
        rest = f"{_spell(sizes.total())} stay in floating point: {_list(sizes)}" if sizes else ""
        print(f"qgemm: quantized weights take {_spell(quantized)}. {rest}", file=sys.stderr)
    if unsupported.total() > _NOTABLE_SHARE * (quantized + sizes.total()):
        size = _spell(unsupported.total())
        text = f"qgemm: {size} stay in floating point, in modules that it cannot quantize"
        warnings.warn(f"{text}: {_list(unsupported)}", stacklevel=3)


def _list(sizes: collections.Counter[str]) -> str:
    names = [f"{name} ({_spell(size)})" for name, size in sizes.most_common(_MOST_NAMES)]
    return ", ".join(names + ["and smaller ones"] * (len(sizes) > _MOST_NAMES))


def _spell(size: int) -> str:
    unit, scale = next((u, s) for u, s in [("GB", 1e9), ("MB", 1e6), ("kB", 0)] if size >= s)
    return f"{size / (scale or 1e3):.1f} {unit}"
