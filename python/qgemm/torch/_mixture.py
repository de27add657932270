"""Runs a mixture's whole block as one call: the router, the experts, and any shared expert.

The block keeps its class as a base. `jit` traces that class's own `forward`, and those of the
children that it calls, so a router may be anything that can be traced.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._arrays.devices import locate_torch
from .._formats.number_types import name_dtype
from .._jit.closure import is_constant
from .._jit.recording import ArrayType, record
from .._native import Error
from . import _products
from ._experts import Experts
from ._launch import Operands, launch, without_notice
from ._layers import GatedMLP, Linear, is_observed
from ._library import is_differentiated
from ._products import Projection
from ._recomputing import attach_gradient, can_recompute
from ._spec import parse
from ._stand_in import Compiled, StandIn, can_launch, make_class

#: One module will serve all batches and lengths, so the trace must be the same for these.
_TRIAL_AXES = ((1, 1), (1, 2), (3, 1), (5, 8209))


class _Reads(NamedTuple):
    """The names that a module's `forward` reads."""

    parameters: tuple[str, ...]
    buffers: tuple[str, ...]
    constants: tuple[str, ...]
    #: For a quantized layer, None.
    children: tuple[tuple[str, "_Reads | None"], ...]


class _Contents:
    """What a block holds at one call, in the order in which `_assemble` takes it.

    Hooks, wrappers and attributes come and go, so each call looks anew.
    """

    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self.operands: list[Operands] = []
        self.layers: list[torch.nn.Module] = []

    def add(self, module: Any, kind: Any, reads: _Reads | None) -> tuple[Any, ...]:
        """Return all that a module's trace depends on, or raise `Error`."""
        if reads is None:
            return self._add_layer(module)
        self.tensors += [module._parameters.get(name) for name in reads.parameters]
        self.tensors += [module._buffers.get(name) for name in reads.buffers]
        children = []
        for name, own in reads.children:
            child = module._modules.get(name)
            if type(child).__call__ is not torch.nn.Module.__call__ or is_observed(child):
                raise Error(f"{name} has a hook or a wrapper")
            children.append(self.add(child, type(child), own))
        constants = tuple([getattr(module, name, ...) for name in reads.constants])
        # With `forward` among them, one that is patched later is traced anew.
        return kind, kind.forward, constants, tuple(children)

    def _add_layer(self, layer: Any) -> tuple[Any, ...]:
        kind, operands = type(layer), None
        options: tuple[Any, ...] = ()
        if kind is Experts:
            operands, options = layer.list_layers(), (layer.activation, layer.gated)
        elif kind is GatedMLP:
            operands, options = layer.list_fused_layers(), (layer.activation,)
        elif kind is Linear:
            operands = [layer.list_operands()]
        if not operands or parse(operands[0][1]).inputs:
            raise Error("a layer needs a call of its own")
        self.operands += operands
        self.layers.append(layer)
        return _FUNCTIONS[kind], len(operands), options


_FUNCTIONS: dict[type, Any] = {
    Linear: _products.linear,
    GatedMLP: _products.gated_mlp,
    Experts: _products.experts,
}


def _assemble(
    reads: _Reads,
    description: tuple[Any, ...],
    tensors: Iterator[Any],
    make_layer: Callable[..., Any],
    used: dict[_Reads, list[str]],
) -> StandIn:
    """Return what acts as a module, given what `_Contents` has found."""
    kind, _, constants, children = description
    attributes = {name: next(tensors) for name in (*reads.parameters, *reads.buffers)}
    attributes |= zip(reads.constants, constants, strict=True)
    for (name, own), child in zip(reads.children, children, strict=True):
        attributes[name] = (
            _assemble(own, child, tensors, make_layer, used) if own else make_layer(*child)
        )
    return StandIn(kind, attributes, used.setdefault(reads, []))


def _trace(x: Any, arguments: Any, used: dict[_Reads, list[str]]) -> Any:
    """The layers and then the tensors come first among the arguments."""
    *given, reads, description = arguments
    projections = (each for each in given if type(each) is Projection)
    tensors = (each for each in given if type(each) is not Projection)

    def make_layer(function: Any, count: int, options: tuple[Any, ...]) -> Any:
        own = [next(projections) for _ in range(count)]
        return lambda *inputs: function(*inputs, *own, *options)

    return _assemble(reads, description, tensors, make_layer, used)(x)


def trace_mixture(x: Any, *arguments: Any) -> Any:
    """Return the block's results, for a matrix of tokens."""
    return _trace(x[None], arguments, {})


class CompiledMixture(Compiled):
    """The first base of a block's new class."""

    #: The block's names, and if it returns a tuple, whether each result there is a matrix.
    _reads: tuple[_Reads, tuple[bool, ...]]

    def forward(self, *arguments: Any, **named: Any) -> Any:
        """Do what the original does."""
        # Under Inductor, our pass absorbs the router.
        is_plain = not torch.compiler.is_compiling() and len(arguments) == 1 and not named
        y = self.run(arguments[0]) if is_plain else None
        return self.original.forward(self, *arguments, **named) if y is None else y

    def run(self, x: Tensor) -> Any:
        """Return the result, unless the children have to be called one by one."""
        (reads, are_matrices), contents = self._reads, _Contents()
        try:
            options = reads, contents.add(self, self.original, reads)
            if not can_launch(x, contents.tensors) or x.ndim != 3:
                return None
            if is_differentiated([bias for _, _, bias in contents.operands]):
                return None
            if is_differentiated((x, contents.tensors)):
                return self._run_with_gradient(x, contents, options[1])
            y = launch(trace_mixture, (x,), contents.operands, options, contents.tensors)
        except (Error, TypeError):
            # Kernels take only plain memory and constants. PyTorch handles the rest, or raises.
            return None
        if not are_matrices:
            return y
        pairs = zip(y, are_matrices, strict=True)
        return tuple([each.flatten(0, 1) if is_matrix else each for each, is_matrix in pairs])

    def _run_with_gradient(self, x: Tensor, contents: _Contents, description: Any) -> Any:
        if self.training or not can_recompute():
            return None
        reads, are_matrices = self._reads

        def unfused(index: int, x: Tensor, *tensors: Tensor) -> Tensor:
            layers = iter(contents.layers)
            y = _assemble(reads, description, iter(tensors), lambda *_: next(layers), {})(x)
            return y[index] if are_matrices else y

        with torch.no_grad(), without_notice():
            if (y := self.run(x)) is None:
                return None
        results = tuple(
            attach_gradient(each, functools.partial(unfused, index), x, *contents.tensors)
            for index, each in enumerate(y if are_matrices else (y,))
        )
        return results if are_matrices else results[0]


def _list_names(module: torch.nn.Module) -> _Reads:
    """Return all that a module's `forward` may read."""
    tensors = module._parameters | module._buffers
    constants = [n for n, each in vars(module).items() if is_constant(each) and n[0] != "_"]
    return _Reads(
        tuple(name for name, each in module._parameters.items() if each is not None),
        tuple(name for name, each in module._buffers.items() if each is not None),
        (*constants, *(name for name, each in tensors.items() if each is None)),
        tuple(
            (name, None if type(child) in _FUNCTIONS else _list_names(child))
            for name, child in module._modules.items()
            if child is not None
        ),
    )


def _keep_used(reads: _Reads, used: dict[_Reads, list[str]]) -> _Reads:
    """All constants stay, since a branch that reads one may be taken later."""
    names = used[reads]
    own = [tuple(name for name in each if name in names) for each in reads[:2]]
    children = [(n, each and _keep_used(each, used)) for n, each in reads.children if n in names]
    return _Reads(own[0], own[1], reads.constants, tuple(children))


@functools.cache
def _try_out(width: int, dtype: str, *arguments: Any) -> tuple[_Reads, tuple[bool, ...]] | None:
    """Return a class's `_reads`, if a block can be traced. All layers of a model are alike."""
    used: dict[_Reads, list[str]] = {}
    traces, device = set(), locate_torch(torch.device("cpu"))
    for leading in _TRIAL_AXES:
        given = ArrayType((*leading, width), dtype), arguments[:-2]
        try:
            recording = record(
                lambda x, own: _trace(x, (*own, *arguments[-2:]), used), given, {}, device
            )
        except Exception:
            # What cannot be traced does something else.
            return None
        returned = recording.returned
        results = returned if type(returned) is tuple and len(returned) > 1 else (returned,)
        axes = [shape[:-1] for shape in recording.shapes if shape]
        firsts = [getattr(each, "first", None) for each in results]
        if any(getattr(each, "is_by_heads", False) for each in results):
            return None
        if firsts != list(range(len(recording.shapes))) or axes[0] != leading:
            return None
        if not {*axes} <= {leading, (leading[0] * leading[1],)} or recording.captured:
            return None
        if recording.updates or any(source.repeats for source in recording.sources):
            return None
        are_matrices = tuple(len(each) == 1 for each in axes if len(axes) > 1)
        traces.add((are_matrices, recording.graph, *recording.numbers))
    return (_keep_used(arguments[-2], used), are_matrices) if len(traces) == 1 else None


def find_experts(module: torch.nn.Module) -> Experts | None:
    """Return the child that makes a module a mixture's block."""
    return next((child for child in module.children() if type(child) is Experts), None)


def compile_mixture(module: torch.nn.Module) -> None:
    """Make a module a `CompiledMixture`, if it has `Experts` and its `forward` can be traced."""
    if isinstance(module, Compiled) or not (experts := find_experts(module)):
        return
    kind: Any = type(module)
    names, contents = _list_names(module), _Contents()
    try:
        description = contents.add(module, kind, names)
    except Error:
        return

    def describe(tensor: Tensor | None) -> ArrayType | None:
        return None if tensor is None else ArrayType(tuple(tensor.shape), name_dtype(tensor.dtype))

    layers = [Projection.describe(parse(s), describe(bias)) for _, s, bias in contents.operands]
    arguments = *layers, *map(describe, contents.tensors), names, description
    if reads := _try_out(experts.in_features, name_dtype(experts.down_proj.dtype), *arguments):
        module.__class__ = make_class(CompiledMixture, kind, reads)
