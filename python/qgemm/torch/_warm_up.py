"""Compiles all of a converted model's kernels in parallel, when it first needs one of them."""

import contextlib
import contextvars
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakKeyDictionary

import torch

from .._native import Error
from . import _launch
from ._launch import Key, compile_key
from ._layers import GatedMLP, Linear
from ._norm import CompiledNorm, find_layers, find_width
from ._readers import find_readers_of_results
from ._weight import Weight

#: Each converted model, and the dtypes and devices of the inputs that it has been compiled for.
_models: "WeakKeyDictionary[torch.nn.Module, set[Any]]" = WeakKeyDictionary()
_collected: contextvars.ContextVar[set[Key] | None] = contextvars.ContextVar("keys", default=None)


class _CollectedError(Exception):
    """Ends a call whose key was all that was wanted."""


def compile_together(model: torch.nn.Module) -> None:
    """Have the first call of one of a model's layers compile those of all."""
    _models[model] = set()


def run_in_parallel(function: Callable[[Any], object], items: list[Any]) -> list[bool]:
    """Compile something for each item. Return whether each compiled."""

    def attempt(item: Any) -> bool:
        try:
            function(item)
        except Error:
            return False
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(attempt, items))


def _list_calls(parent: Any, dtype: torch.dtype, device: Any) -> Iterator[Callable[[], object]]:
    """Yield calls with no rows, of the kinds that the modules below `parent` will make."""
    covered: set[torch.nn.Module] = set()

    def empty(columns: int) -> torch.Tensor:
        return torch.empty(0, columns, dtype=dtype, device=device)

    for module in parent.modules():
        code = getattr(type(module).forward, "__code__", None)
        for norm in (each for each in module.children() if isinstance(each, CompiledNorm)):
            readers = find_layers(module, norm, find_readers_of_results(code)) if code else None
            covered.update(each for reader in readers or () for each in reader.modules())
            yield lambda n=norm, r=readers: n.run(empty(find_width(n) or 0), r)  # type: ignore[misc]
        if module in covered:
            continue
        if type(module) is GatedMLP and module.list_fused_layers():
            covered.update(module.modules())
            yield lambda m=module: GatedMLP.forward(m, empty(m.gate_proj.in_features))  # type: ignore[misc]
        elif type(module) is Linear:
            yield lambda m=module: Linear.forward(m, empty(m.in_features))  # type: ignore[misc]


def _notice(key: Key) -> None:
    if (keys := _collected.get()) is not None:
        keys.add(key)
        raise _CollectedError
    dtype, device, _ = key.rows[0]
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        return
    for model, seen in list(_models.items()):
        specs = {m.spec for m in model.modules() if isinstance(m, Weight) and m.device == device}
        if (dtype, device) not in seen and any(layer[0] in specs for layer in key.layers):
            seen.add((dtype, device))
            run_in_parallel(compile_key, [*_collect(model, dtype, device) | {key}])


def _collect(model: torch.nn.Module, dtype: torch.dtype, device: Any) -> set[Key]:
    token = _collected.set(keys := set[Key]())
    try:
        with torch.no_grad():
            for call in _list_calls(model, dtype, device):
                with contextlib.suppress(_CollectedError, Error):
                    call()
    finally:
        _collected.reset(token)
    return keys


_launch.on_miss.append(_notice)
