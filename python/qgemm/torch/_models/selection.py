"""Chooses the layers that a format applies to."""

import fnmatch

import torch

from ..._native import Error
from .targets import Target

_HEADS_AND_ROUTERS = ("lm_head", "gate", "router", "shared_expert_gate")


def _matches(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*")


def is_head_or_router(name: str) -> bool:
    """Whether the default spares a module or a parameter of that name."""
    return any(_matches(name, pattern) for pattern in _HEADS_AND_ROUTERS)


def check_skip(model: torch.nn.Module, skip: list[str] | None) -> None:
    """A mistyped pattern would quantize what it was to spare."""
    names = [name for name, _ in model.named_modules(remove_duplicate=False)]
    for pattern in skip or ():
        if not any(_matches(name, pattern) for name in names):
            raise Error(f"skip has {pattern!r}, which matches no module")


def choose(model: torch.nn.Module, targets: list[Target], skip: list[str] | None) -> list[Target]:
    """Return the targets that `skip` does not spare by name."""
    head = None
    if skip is None and hasattr(model, "get_output_embeddings"):
        head = model.get_output_embeddings()
    patterns = _HEADS_AND_ROUTERS if skip is None else skip
    return [
        target
        for target in targets
        if target.module is not head
        and not any(_matches(name, pattern) for name in target.names for pattern in patterns)
    ]


def is_kept_in_f32(
    dtype: torch.dtype, model_dtype: torch.dtype | None, skip: list[str] | None
) -> bool:
    """Whether the default spares a weight, because its model needs more than 16 bits for it."""
    is_narrow = model_dtype in (torch.float16, torch.bfloat16)
    return skip is None and is_narrow and dtype == torch.float32
