"""Gives a checkpoint the form of a `state_dict`, with a `StoredWeight` for each quantized layer."""

import os
from collections.abc import Mapping
from typing import Any

import torch

from ..._checkpoint.families import is_companion
from ..._checkpoint.families.family import CACHE_SCALES
from ..._checkpoint.families.inputs import COMPANIONS, read_undeclared_inputs
from ..._checkpoint.layer import Checkpoint, Layer
from ..._checkpoint.load import read_checkpoint
from ..._checkpoint.tensors import naming
from ..._qtensor.tensor import QTensor
from ..._qtensor.transfer import to_torch
from .stored_weight import Source, StoredWeight
from .targets import Target

_HALVES = ("gate_proj", "up_proj")


def as_checkpoint(source: str | os.PathLike[str] | Mapping[str, Any]) -> Checkpoint:
    """Return a checkpoint that has a `Layer` for each `QTensor`. `source` does not change."""
    given = source if isinstance(source, Mapping) else read_checkpoint(source)
    checkpoint = Checkpoint()
    if isinstance(given, Checkpoint):
        vars(checkpoint).update(vars(given), layers={}, consumed=set(given.consumed))
    checkpoint |= given
    undeclared = {}
    for name, weight in given.items():
        layer = getattr(given, "layers", {}).get(name)
        if layer and layer.weight is weight:
            checkpoint.layers[name] = layer
        elif isinstance(weight, QTensor):
            undeclared[name] = checkpoint.layers[name] = Layer(weight)
            prefix = name.removesuffix(".weight") + ("_" if len(weight.shape) == 3 else ".")
            with naming(name):
                read_undeclared_inputs(undeclared[name], given, prefix)
    for name in given.keys() - checkpoint.layers.keys() - checkpoint.consumed:
        if is_companion(name, undeclared, (*COMPANIONS, *CACHE_SCALES)):
            checkpoint.consumed.add(name)
    return checkpoint


def make_stored_weights(checkpoint: Checkpoint, targets: list[Target]) -> dict[str, StoredWeight]:
    """Return the quantized layers, under the names that floating-point tensors would have."""
    # `transformers` may yet rename the start of a name, but the end tells what kind of layer it is.
    ends = [(_cut(t.list_keys(name)[0]), t) for t in targets for name in t.parameters]
    transposed = {end for end, target in ends if target.is_transposed}
    transposed -= {end for end, target in ends if not target.is_transposed}
    has_transposed_stacks = any(t.is_transposed and len(t.parameters) > 1 for t in targets)

    weights = {}
    for name, layer in checkpoint.layers.items():
        stem, is_stack = name.removesuffix(".weight"), len(layer.weight.shape) == 3
        key = stem if is_stack else name
        is_transposed = layer.is_transposed
        if is_transposed is None:
            is_transposed = has_transposed_stacks if is_stack else _cut(key) in transposed
        bias = checkpoint.get(f"{stem}_bias" if is_stack else f"{stem}.bias")
        source = Source(name, layer, bias is not None and bool(to_torch(bias, "cpu").any()))
        weights[key] = StoredWeight.of(source, is_transposed, torch.float32, "cpu")

    for prefix in [key.removesuffix(_HALVES[0]) for key in weights if key.endswith(_HALVES[0])]:
        if prefix + _HALVES[1] in weights:
            gate, up = (weights.pop(prefix + half) for half in _HALVES)
            weights[f"{prefix}gate_up_proj"] = torch.cat([gate, up], 2 if gate.is_transposed else 1)
    return weights


def make_state(checkpoint: Checkpoint, targets: list[Target]) -> dict[str, torch.Tensor]:
    """Return all that a model is to be filled with. Nothing is read from the files yet."""
    names = checkpoint.keys() - checkpoint.layers.keys() - checkpoint.consumed
    state = {}
    for name in sorted(names):
        with naming(name):
            tensor = checkpoint[name]
            state[name] = tensor if isinstance(tensor, torch.Tensor) else to_torch(tensor, "cpu")
    return state | make_stored_weights(checkpoint, targets)


def _cut(key: str) -> str:
    return ".".join(key.split(".")[-2:])
