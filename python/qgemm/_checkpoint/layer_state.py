"""A quantized layer in a PyTorch `state_dict`, and so in a model that `transformers` has saved.

Its arrays are ``<module>.plain0``, ``plain1`` and so on, viewed as integers. A JSON description, as
bytes, stands where the floating-point weight would. No such weight has its shape, so a model that
is not quantized refuses the state, and never runs with a layer left at random.
"""

import json
from typing import Any

import numpy as np

from .._arrays.devices import NUMPY
from .._formats.format import Format
from .._formats.number_types import name_dtype
from .._native import Error
from .._qtensor.permuted import PermutedQTensor
from .layer import CHANNEL_SCALE, LIMIT, NORM_EPSILON, STATIC_SCALE, Layer
from .own_format import describe, join_weight, reading_description
from .tensors import Tensors

_VERSION = 1
_INPUTS = (NORM_EPSILON, CHANNEL_SCALE, LIMIT, STATIC_SCALE)


def list_parts(layer: Layer) -> dict[str, Any]:
    """Return a layer's arrays by name, in the order in which they are stored."""
    weight = layer.weight
    parts = dict(zip(weight._storage.list_names(), weight._arrays, strict=True))
    if isinstance(weight, PermutedQTensor):
        parts["order"] = weight.order
    return parts | {name: layer.inputs[name] for name in _INPUTS if name in layer.inputs}


def describe_layer(layer: Layer) -> bytes:
    """Return the description of a layer whose weight is in the plain layout."""
    choice = layer.activations
    entry = describe(layer.weight) | {
        "version": _VERSION,
        "parts": {name: name_dtype(part.dtype) for name, part in list_parts(layer).items()},
        "activations": choice._describe() if isinstance(choice, Format) else choice,
    }
    return json.dumps(entry).encode()


def name_description(module: str) -> str:
    """Return the key of the description, given the name of the module that holds the arrays."""
    return f"{module.removesuffix('packed')}weight" if f".{module}".endswith(".packed") else module


def parse_description(text: bytes) -> dict[str, Any]:
    """Read what `describe_layer` wrote."""
    entry: dict[str, Any] = json.loads(text)
    if (version := entry["version"]) != _VERSION:
        raise Error(f"its state has version {version}, but this qgemm reads only {_VERSION}")
    return entry


def read_layer_states(tensors: Tensors) -> dict[str, Layer]:
    """Take out each such layer."""
    layers = {}
    for module in [name.removesuffix(".plain0") for name in tensors if name.endswith(".plain0")]:
        key = name_description(module)
        with reading_description(key):
            entry = parse_description(tensors.take(key, "uint8").tobytes())
            parts = {
                part: tensors.take(f"{module}.plain{index}").view(_find_dtype(dtype))
                for index, (part, dtype) in enumerate(entry["parts"].items())
            }
            weight, choice = join_weight(entry, parts), entry["activations"]
            inputs = {name: parts[name] for name in _INPUTS if name in parts}
            for name, array in inputs.items():
                wanted = (*weight.shape[:-2], weight.shape[-1] if name == CHANNEL_SCALE else 1)
                Tensors({name: array}).take(name, "float32", shape=wanted)
            activations = choice if choice in (None, "auto") else Format(**choice)
        layers[key if key != module else f"{key}.weight"] = Layer(weight, activations, inputs)
    return layers


def _find_dtype(name: str) -> Any:
    return np.uint8 if name.endswith("_x2") else NUMPY.dtype(name)
