"""Runs a module's own `forward` on traced values, and gives the module a class that does so."""

import functools
import types
from typing import Any, cast

import torch

from .._jit.closure import find_guards, is_constant
from .._native import Error
from ._launch import FLOATS
from ._library import is_watched

_PLAIN = (torch.Tensor, torch.nn.Parameter)


class StandIn:
    """Is ``self`` while a module is traced. `used` gains the attributes that are read."""

    def __init__(self, kind: type, attributes: dict[str, Any], used: list[str]) -> None:
        vars(self).update(_kind=kind, _attributes=attributes, _used=used)

    def __getattr__(self, name: str) -> Any:
        if name in self._attributes:
            self._used.append(name)
            return self._attributes[name]
        if not _is_closed(method := getattr(self._kind, name, None)):
            raise Error(f"a module reads {name}, which cannot be traced")
        return types.MethodType(cast(Any, method), self)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.forward(*arguments, **named)


@functools.cache
def _is_closed(method: Any) -> bool:
    """Globals other than modules and functions could change unseen."""
    guards = find_guards(method) if isinstance(method, types.FunctionType) else None
    return bool(guards and not guards.cells and not any(is_constant(n[2]) for n in guards.names))


def can_launch(x: Any, tensors: list[Any]) -> bool:
    """Whether a kernel may take PyTorch's place, for this input and a module's tensors."""
    if type(x) is not torch.Tensor or x.dtype not in FLOATS or torch._C._is_any_autocast_enabled():
        return False
    return all(type(each) in _PLAIN for each in tensors) and not is_watched(())


class Compiled(torch.nn.Module):
    """What the first bases of such classes share. The module's `original` class is the second."""

    original: Any
    #: What its `forward` reads.
    _reads: Any

    def __reduce_ex__(self, protocol: Any) -> Any:
        base = type(self).__bases__[0]
        return _make_empty, (base, self.original, self._reads), self.__getstate__()


@functools.cache
def make_class(base: type, original: type, reads: Any) -> type:
    """Return a subclass of both, with the name of the original."""
    members = {"original": original, "_reads": reads, "__module__": original.__module__}
    return type(original.__name__, (base, original), members)


def _make_empty(base: Any, original: Any, reads: Any) -> Any:
    return object.__new__(make_class(base, original, reads))
