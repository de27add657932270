"""Traces one of each kind of module. A model has hundreds, of a few kinds."""

from collections.abc import Callable
from typing import TypeVar

import torch

from ..._jit.closure import is_constant

Outcome = TypeVar("Outcome")

#: Hooks, children and the like, which a class's `forward` does not look into.
_BOOKKEEPING = vars(torch.nn.Module()).keys() - {"training"}


def _describe(module: torch.nn.Module) -> tuple[object, ...]:
    """Return all that a trace of its `forward` can depend on, if children are not entered."""
    attributes = [
        (name, type(each), each if is_constant(each) else id(each))
        for name, each in vars(module).items()
        if name not in _BOOKKEEPING
    ]
    tensors = [
        (name, each if each is None else (each.shape, each.dtype))
        for name, each in (*module._parameters.items(), *module._buffers.items())
    ]
    children = [(name, type(each)) for name, each in module._modules.items()]
    return type(module), tuple(attributes), tuple(tensors), tuple(children)


def once_for_each_kind(
    function: Callable[[torch.nn.Module], Outcome],
) -> Callable[[torch.nn.Module], Outcome]:
    """Return a function that answers for a module as it did for the first one like it.

    It knows attributes by their identity, so it must not outlive them.
    """
    outcomes: dict[object, Outcome] = {}

    def answer(module: torch.nn.Module) -> Outcome:
        if (key := _describe(module)) not in outcomes:
            outcomes[key] = function(module)
        return outcomes[key]

    return answer
