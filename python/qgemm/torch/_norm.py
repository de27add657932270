"""Runs a model's norms as one call each, together with the layers that read their result.

A norm keeps its class as a base, and `jit` traces that class's own `forward`. Where the caller's
source shows that only our layers read the result, as q, k and v do, the same call computes theirs.
They are then called as usual, and find their results on their input.
"""

import functools
import sys
import types
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._arrays.devices import locate_torch
from .._jit.closure import is_constant
from .._jit.recording import ArrayType, Result, record
from .._native import Error
from . import _products
from ._launch import Operands, launch, without_notice
from ._layers import READY, GatedMLP, Linear, is_observed
from ._library import is_differentiated
from ._readers import Reader, find_readers_of_argument, find_readers_of_results
from ._recomputing import attach_gradient, can_recompute
from ._spec import parse
from ._stand_in import Compiled, StandIn, can_launch, make_class

#: From a `forward`, past `Module._call_impl` and `Module._wrapped_call_impl`.
_CALLER = 3
#: How deep in containers the readers of a norm's result may be.
_MOST_DEPTH = 2
_TRIAL_AXES = ((2,), (1, 1), (3, 5, 7))


class _Reads(NamedTuple):
    """The attributes that a norm's `forward` reads."""

    parameters: tuple[str, ...]
    constants: tuple[str, ...]


def _normalize(kind: type, reads: _Reads, constants: tuple[Any, ...], x: Any, *rest: Any) -> Any:
    """Run a norm's own `forward`, on tensors or on traced values. `rest` are its parameters."""
    attributes = dict(zip((*reads.parameters, *reads.constants), (*rest, *constants), strict=True))
    return StandIn(kind, attributes, []).forward(x)


def trace_norm(x: Any, *arguments: Any) -> tuple[Any, ...]:
    """Return the norm's result, and that of each reader. The layers and parameters come first."""
    *tensors, kind, _, reads, constants, activations = arguments
    first = len(tensors) - len(reads.parameters)
    layers, y = iter(tensors[:first]), _normalize(kind, reads, constants, x, *tensors[first:])
    return y, *(
        _products.gated_mlp(y, next(layers), next(layers), next(layers), activation)
        if activation
        else _products.linear(y, next(layers))
        for activation in activations
    )


class CompiledNorm(Compiled):
    """The first base of a norm's new class."""

    _reads: _Reads

    def forward(self, *arguments: Any, **named: Any) -> Any:
        """Do what the original does."""
        # Inductor fuses a norm with what is around it, and our pass absorbs those before a layer.
        if not torch.compiler.is_compiling() and len(arguments) == 1 and not named:
            caller = sys._getframe(_CALLER) if _has_caller() else None
            if (y := self.run(arguments[0], caller and _find_readers(self, caller))) is not None:
                return y
        return self.original.forward(self, *arguments, **named)

    def run(self, x: Tensor, readers: list[Any] | None) -> Tensor | None:
        """Return the result, unless PyTorch has to compute it."""
        reads, state = self._reads, vars(self)
        parameters = [self._parameters.get(name) for name in reads.parameters]
        if not can_launch(x, parameters) or not 2 <= x.ndim <= len(_TRIAL_AXES) + 1:
            return None
        # A parameter that was None, such as a bias, is among the constants.
        constants = tuple([state[n] if n in state else getattr(self, n) for n in reads.constants])
        if is_differentiated((x, parameters)):
            if not can_recompute():
                return None
            with torch.no_grad(), without_notice():
                y = self.run(x, None)
            unfused = functools.partial(_normalize, self.original, reads, constants)
            return None if y is None else attach_gradient(y, unfused, x, *parameters)
        layers, activations = _list_layers(readers) if readers else ([], ())
        if layers and is_differentiated([bias for _, _, bias in layers]):
            layers, activations = [], ()
        # With `forward` among them, one that is patched later is traced anew.
        options = self.original, self.original.forward, reads, constants, activations
        try:
            results = launch(trace_norm, (x,), layers, options, parameters)
        except (Error, TypeError):
            # Kernels take only plain memory and constants. PyTorch handles the rest, or raises.
            return None
        if not layers:
            return results
        setattr(results[0], READY, dict(zip(readers or (), results[1:], strict=True)))
        return results[0]


def _has_caller() -> bool:
    """Whether `forward` was called through the module, with no hook that may keep its result."""
    frame = sys._getframe(2)
    return frame.f_code is _CALL_IMPL and frame.f_back.f_back is not None  # type: ignore[union-attr]


_CALL_IMPL = torch.nn.Module._call_impl.__code__


def _find_readers(norm: torch.nn.Module, caller: types.FrameType) -> list[Any] | None:
    """Return the layers that will read the norm's result, if the caller lets nothing else."""
    if not (known := find_readers_of_results(caller.f_code)):
        return None
    return find_layers(caller.f_locals["self"], norm, known)


def find_layers(parent: Any, norm: Any, known: dict[str, tuple[Reader, ...]]) -> list[Any] | None:
    """Do the same, given the module that calls the norm and what its source shows."""
    children = getattr(parent, "_modules", {})
    names = [name for name, child in children.items() if child is norm]
    found: list[Any] = []
    if len(names) != 1 or not _resolve(parent, known.get(names[0], ()), found, _MOST_DEPTH):
        return None
    return found if len(set(found)) == len(found) else None


def _resolve(parent: Any, readers: tuple[Reader, ...], found: list[Any], depth: int) -> bool:
    for name, argument in readers:
        child = parent._modules.get(name)
        kind = type(child)
        if kind.__call__ is not torch.nn.Module.__call__ or is_observed(child):
            return False
        if kind is Linear or kind is GatedMLP:
            found.append(child)
        elif not depth or not _resolve(
            child, find_readers_of_argument(kind.forward, argument), found, depth - 1
        ):
            return False
    return bool(readers)


def _list_layers(readers: list[Any]) -> tuple[list[Operands], tuple[str | None, ...]]:
    """Return the readers' layers, and the activation of each that is an MLP."""
    layers: list[Operands] = []
    for reader in readers:
        own = [reader.list_operands()] if type(reader) is Linear else reader.list_fused_layers()
        if not own or parse(own[0][1]).inputs:
            return [], ()
        layers += own
    return layers, tuple([None if type(each) is Linear else each.activation for each in readers])


def find_width(norm: torch.nn.Module) -> int | None:
    """Return the features of a norm whose parameters are all vectors of one length."""
    shapes = {tuple(each.shape) for each in norm._parameters.values() if each is not None}
    shape = shapes.pop() if len(shapes) == 1 else ()
    return shape[0] if len(shape) == 1 else None


def compile_norm(module: torch.nn.Module) -> None:
    """Make a module a `CompiledNorm`, if it reduces rows and its `forward` can be traced."""
    kind: Any = type(module)
    width = find_width(module)
    if isinstance(module, CompiledNorm) or module._modules or module._buffers or not width:
        return
    parameters = {name: each for name, each in module._parameters.items() if each is not None}
    constants = {name: each for name, each in vars(module).items() if is_constant(each)}
    constants |= dict.fromkeys(module._parameters.keys() - parameters.keys())
    used: list[str] = []

    def forward(x: Any, traced: dict[str, Any]) -> Any:
        return StandIn(kind, constants | traced, used).forward(x)

    vectors = dict.fromkeys(parameters, ArrayType((width,), "float32"))
    traces, device = set(), locate_torch(torch.device("cpu"))
    # One module will serve all leading axes, so the function must not depend on them.
    for shape in [(*leading, width) for leading in _TRIAL_AXES]:
        try:
            recording = record(forward, (ArrayType(shape, "float32"), vectors), {}, device)
        except Exception:
            # What cannot be traced does something else.
            return
        is_alike = type(recording.returned) is Result and recording.shapes == [shape]
        if recording.captured or recording.updates or not is_alike:
            return
        traces.add((recording.graph, *recording.numbers))
    if len(traces) == 1 and any(step.op == "reduce" for step in recording.graph.steps):
        reads = _Reads(tuple(parameters), tuple(sorted(constants.keys() & {*used})))
        module.__class__ = make_class(CompiledNorm, kind, reads)
