"""qgemm's own files: safetensors whose metadata says which tensors make up each `QTensor`."""

import dataclasses
import json
from typing import Any

import numpy as np

from .._formats.format import Format
from .._native import Error
from .._ops.relayout import to_plain
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import find_constant_zero, to_numpy
from ._tensors import Stored, Tensors, naming

VERSION_KEY, _WEIGHTS_KEY = "qgemm.version", "qgemm.weights"
_VERSION = "1"


def write_metadata(descriptions: dict[str, Any]) -> dict[str, str]:
    """Return the metadata of a file that holds the weights which `describe` described."""
    return {VERSION_KEY: _VERSION, _WEIGHTS_KEY: json.dumps(descriptions)}


def describe(name: str, weight: QTensor) -> tuple[dict[str, Any], dict[str, Stored]]:
    """Return a weight's entry in the metadata, and its tensors by name."""
    parts = {}
    if isinstance(weight, PermutedQTensor):
        parts["order"], weight = weight.order, weight.sorted
    weight = to_plain(weight, weight.layout)
    parts["scale"] = weight.scale
    if weight.global_scale is not None:
        parts["global_scale"] = weight.global_scale
    entry: dict[str, Any] = {
        "format": dataclasses.asdict(weight.format),
        "shape": weight.shape,
        "layout": weight.layout,
        "origin": weight.origin,
    }
    if (zero := find_constant_zero(weight)) is not None:
        entry["zero"] = zero
    elif weight.zero is not None:
        parts["zero"] = weight.zero
    entry["parts"] = list(parts)
    tensors = {f"{name}.{part}": to_numpy(array) for part, array in parts.items()}
    return entry, {name: to_numpy(weight.data), **tensors}


def read_own(tensors: Tensors, metadata: dict[str, str]) -> dict[str, Any]:
    """Take out all of a file's tensors."""
    if (version := metadata[VERSION_KEY]) != _VERSION:
        raise Error(f"its format has version {version}, but this qgemm reads only {_VERSION}")
    weights: dict[str, Any] = {}
    try:
        entries = json.loads(metadata[_WEIGHTS_KEY]).items()
    except (KeyError, AttributeError, ValueError, RecursionError) as error:
        raise Error(f"its metadata {_WEIGHTS_KEY} is missing or damaged: {error!r}") from None
    for name, entry in entries:
        with naming(name):
            try:
                weights[name] = _read_weight(tensors, name, entry)
            except (KeyError, TypeError, AttributeError) as error:
                raise Error(f"its entry in the metadata is damaged: {error!r}") from None
    weights |= tensors
    tensors.clear()
    return weights


def _read_weight(tensors: Tensors, name: str, entry: dict[str, Any]) -> QTensor:
    parts = {part: tensors.take(f"{name}.{part}") for part in entry["parts"]}
    scale = parts["scale"]
    if entry["layout"] == "m_major" and scale.ndim > 1:
        scale = np.ascontiguousarray(scale.swapaxes(-1, -2)).swapaxes(-1, -2)
    weight = QTensor(
        tensors.take(name),
        scale,
        Format(**entry["format"]),
        shape=entry["shape"],
        zero=parts.get("zero", entry.get("zero")),
        global_scale=parts.get("global_scale"),
        layout=entry["layout"],
        origin=entry["origin"],
    )
    if "order" not in parts:
        return weight
    order = parts["order"]
    if order.dtype != np.int64 or not np.array_equal(np.sort(order), np.arange(weight.shape[1])):
        raise Error(f"{name}.order must hold each column's number once, as int64")
    return PermutedQTensor(weight, order)
