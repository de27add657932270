"""Chooses the layers that a format applies to."""

import fnmatch

import torch

from ..._formats.format import Format
from ..._native import Error
from .config import QGemmConfig
from .targets import Target

_HEADS_AND_ROUTERS = ("lm_head", "gate", "router", "shared_expert_gate")


def _matches(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*")


def is_head_or_router(name: str) -> bool:
    """Whether the default spares a module or a parameter of that name."""
    return any(_matches(name, pattern) for pattern in _HEADS_AND_ROUTERS)


def check_patterns(model: torch.nn.Module, config: QGemmConfig) -> None:
    """A mistyped pattern would quantize what it was to spare."""
    names = [name for name, _ in model.named_modules(remove_duplicate=False)]
    formats = config.format if isinstance(config.format, dict) else None
    for option, patterns in (("skip", config.skip), ("format", formats)):
        for pattern in patterns or ():
            if not any(_matches(name, pattern) for name in names):
                raise Error(f"{option} has {pattern!r}, which matches no module")


def find_format(names: list[str], config: QGemmConfig, is_head: bool = False) -> Format | None:
    """Return the format of a module that has these names, unless it is spared."""

    def is_named(pattern: str) -> bool:
        return any(_matches(name, pattern) for name in names)

    if any(map(is_named, config.skip or ())):
        return None
    formats = config.format if isinstance(config.format, dict) else {"*": config.format}
    for pattern, format in formats.items():
        if pattern != "*" and is_named(pattern):
            return format
    is_spared = is_head or any(map(is_named, _HEADS_AND_ROUTERS))
    return None if config.skip is None and is_spared else formats.get("*")


def choose(
    model: torch.nn.Module, targets: list[Target], config: QGemmConfig
) -> dict[Target, Format]:
    """Return the format of each target that is not spared by name."""
    head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
    formats = {each: find_format(each.names, config, each.module is head) for each in targets}
    return {target: format for target, format in formats.items() if format}


def is_kept_in_f32(
    dtype: torch.dtype, model_dtype: torch.dtype | None, skip: list[str] | None
) -> bool:
    """Whether the default spares a weight, because its model needs more than 16 bits for it."""
    is_narrow = model_dtype in (torch.float16, torch.bfloat16)
    return skip is None and is_narrow and dtype == torch.float32
