"""Compiles all of a converted model's kernels in parallel, when it first needs one of them."""

import contextlib
import contextvars
import inspect
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch

from .._native import Error
from . import _launch
from ._experts import Experts
from ._launch import Key, compile_key
from ._layers import GatedMLP, Linear
from ._mixture import CompiledMixture, find_experts
from ._norm import CompiledNorm, find_layers, find_width, trace_norm
from ._readers import find_readers_of_results
from ._spec import parse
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


def _list_calls(model: Any, dtype: torch.dtype, device: Any) -> Iterator[Callable[[], object]]:
    """Yield calls with no rows, of the kinds that a model's modules will make."""
    covered: set[torch.nn.Module] = set()
    # If this guess is wrong, the experts compile in their first call.
    slots = getattr(getattr(model, "config", None), "num_experts_per_tok", None)

    def empty(columns: Any, dtype: torch.dtype = dtype) -> torch.Tensor:
        return torch.empty(0, columns, dtype=dtype, device=device)

    for module in model.modules():
        kind = type(module)
        code = getattr(inspect.unwrap(kind.forward), "__code__", None)
        for norm in (each for each in module.children() if isinstance(each, CompiledNorm)):
            readers = find_layers(module, norm, find_readers_of_results(code)) if code else None
            covered.update(each for reader in readers or () for each in reader.modules())
            yield partial(norm.run, empty(find_width(norm)), readers)
        if module in covered:
            continue
        if isinstance(module, CompiledMixture) and (experts := find_experts(module)):
            covered.update(module.modules())
            yield partial(module.run, empty(experts.in_features)[None])
        elif kind is GatedMLP and module.list_fused_layers():
            covered.update(module.modules())
            yield partial(kind.forward, module, empty(module.gate_proj.in_features))
        elif kind is Linear and not parse(module.packed.spec).inputs:
            yield partial(kind.forward, module, empty(module.in_features))
        elif kind is Experts and isinstance(slots, int):
            arguments = empty(module.in_features), empty(slots, torch.int64), empty(slots)
            if module.list_fused_layers(*arguments):
                yield partial(kind.forward, module, *arguments)


def _is_from(key: Key, model: torch.nn.Module) -> bool:
    """Whether one of a model's modules may have made a call, in the way that `_list_calls` expects.

    While a model is trained or under `torch.compile`, its norms make no such call.
    """
    norms = {each.original for each in model.modules() if isinstance(each, CompiledNorm)}
    if norms and (key.function is not trace_norm or key.options[0] not in norms):
        return False
    specs = {each.spec for each in model.modules() if isinstance(each, Weight)}
    return specs.issuperset(spec for spec, *_ in key.layers)


def _notice(key: Key) -> None:
    if (keys := _collected.get()) is not None:
        keys.add(key)
        raise _CollectedError
    dtype, device, _ = key.rows[0]
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        return
    # Of several that are alike, the latest is the likeliest to be running.
    model = next((each for each in reversed([*_models]) if _is_from(key, each)), None)
    if model is not None and (dtype, device) not in _models[model]:
        _models[model].add((dtype, device))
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
