"""Makes the layers that a module multiplies by out of a `StoredWeight`'s parts."""

import dataclasses

import torch

from ..._checkpoint.layer import CHANNEL_SCALE, Activations, Layer
from ..._checkpoint.tensors import naming
from ..._formats.number_types import ELEMENTS
from ..._native import Error
from ..._ops.relayout import stack_tensors, to_plain
from ..._qtensor.permuted import PermutedQTensor
from ..._qtensor.tensor import QTensor
from ..._qtensor.transfer import to_torch
from .._weight import in_torch, replace_activations
from .stored_weight import Part, StoredWeight


def can_assemble(weight: StoredWeight, is_transposed: bool, has_halves: bool) -> bool:
    """Whether it can stay quantized as a parameter that has K before N if `is_transposed`.

    With `has_halves` the module takes gate and up as separate weights too.
    """
    layers = [source.layer for source in weight.list_sources()]
    if weight.is_transposed != is_transposed:
        return len(weight.parts) == 1 and all(map(_can_transpose, layers))
    is_pair = len(weight.parts) == 2 and len({layer.weight.shape for layer in layers}) == 1
    return len(weight.parts) == 1 or (has_halves and is_pair)


def check_parts(weight: StoredWeight, activations: Activations) -> None:
    """Raise what `assemble` would, without reading the weights."""
    for part in weight.parts:
        check_parts_alike(part, activations)


def check_parts_alike(part: Part, activations: Activations) -> None:
    """Check that the matrices of a stack have one format, and treat their inputs alike."""
    forms = []
    for source in part:
        with naming(source.name):
            layer = replace_activations(source.layer, activations)
            inputs = ", ".join([str(layer.activations), *sorted(layer.inputs)])
            forms.append(f"{layer.weight.format} (activations: {inputs})")
            if forms[-1] != forms[0]:
                raise Error(f"it is {forms[-1]}, unlike the expert {part[0].name}: {forms[0]}")


def assemble(weight: StoredWeight, is_transposed: bool, activations: Activations) -> list[Layer]:
    """Return a layer for each part, with N before K."""
    layers = [stack_part(part, weight.ndim, activations) for part in weight.parts]
    return list(map(_transpose, layers)) if weight.is_transposed != is_transposed else layers


def stack_part(part: Part, axes: int, activations: Activations) -> Layer:
    """Return one layer, whose weight has that many axes."""
    first, *_ = layers = [replace_activations(source.layer, activations) for source in part]
    if len(first.weight.shape) == axes:
        return first
    weights = [in_torch(layer.weight) for layer in layers]
    inputs = {
        name: torch.stack([to_torch(layer.inputs[name], "cpu") for layer in layers])
        for name in first.inputs
    }
    weight = stack_tensors([getattr(each, "sorted", each) for each in weights])
    if any(isinstance(each, PermutedQTensor) for each in weights):
        identity = torch.arange(weight.shape[-1], device=weight.data.device)
        order = torch.stack([getattr(each, "order", identity) for each in weights])
        weight = PermutedQTensor(weight, order)
    return Layer(weight, first.activations, inputs)


def _can_transpose(layer: Layer) -> bool:
    weight = layer.weight
    is_simple = not isinstance(weight, PermutedQTensor) and weight.origin == (0, 0)
    is_bytes = ELEMENTS[weight.format.element].bits == 8 and weight.zero is None
    is_bytes &= not weight.format._is_extended
    return is_simple and is_bytes and CHANNEL_SCALE not in layer.inputs


def _transpose(layer: Layer) -> Layer:
    weight = to_plain(in_torch(layer.weight))
    format = dataclasses.replace(weight.format, block=weight.format.block[::-1])
    data, scale = weight._arrays[0].mT.contiguous(), weight._arrays[1].mT.contiguous()
    transposed = QTensor(data, scale, format, global_scale=weight.global_scale)
    return dataclasses.replace(layer, weight=transposed)
