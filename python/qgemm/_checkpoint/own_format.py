"""qgemm's own files: safetensors whose metadata says which tensors make up each `QTensor`."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._formats.format import Format
from .._native import Error
from .._ops.relayout import to_plain
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import find_constant_zero, to_numpy
from .tensors import Stored, Tensors, naming

VERSION_KEY, _WEIGHTS_KEY = "qgemm.version", "qgemm.weights"
_VERSION = "1"


def write_metadata(descriptions: dict[str, Any]) -> dict[str, str]:
    """Return the metadata of a file that holds the weights which `split_weight` described."""
    return {VERSION_KEY: _VERSION, _WEIGHTS_KEY: json.dumps(descriptions)}


def describe(weight: QTensor) -> dict[str, Any]:
    """Return all that a plain weight is, but for its arrays."""
    entry: dict[str, Any] = {
        "format": weight.format._describe(),
        "shape": weight.shape,
        "layout": weight.layout,
        "origin": weight.origin,
    }
    if (zero := find_constant_zero(weight)) is not None:
        entry["zero"] = zero
    return entry


def split_weight(name: str, weight: QTensor) -> tuple[dict[str, Any], dict[str, Stored]]:
    """Return a weight's entry in the metadata, and its tensors by name."""
    parts = {}
    if isinstance(weight, PermutedQTensor):
        parts["order"], weight = weight.order, weight.sorted
    weight = to_plain(weight, weight._storage.scale_layout)
    entry = describe(weight)
    parts["scale"] = weight.scale
    if weight.global_scale is not None:
        parts["global_scale"] = weight.global_scale
    if weight.zero is not None and "zero" not in entry:
        parts["zero"] = weight.zero
    parts |= {extra.name: getattr(weight, extra.name) for extra in weight._storage.extras}
    tensors = {f"{name}.{part}": to_numpy(array) for part, array in parts.items()}
    return entry | {"parts": list(parts)}, {name: to_numpy(weight.data), **tensors}


@contextlib.contextmanager
def reading_description(name: str) -> Iterator[None]:
    """Report a description of a weight that lacks a field, or has one of the wrong type."""
    with naming(name):
        try:
            yield
        except Error:
            raise
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            raise Error(f"its description is damaged: {error!r}") from None


def read_own(tensors: Tensors, metadata: dict[str, str]) -> dict[str, Any]:
    """Take out all of a file's tensors."""
    if (version := metadata[VERSION_KEY]) != _VERSION:
        raise Error(f"its format has version {version}, but this qgemm reads only {_VERSION}")
    with reading_description(f"the metadata {_WEIGHTS_KEY}"):
        entries = json.loads(metadata[_WEIGHTS_KEY]).items()
    weights: dict[str, Any] = {}
    for name, entry in entries:
        with reading_description(name):
            parts = {part: tensors.take(f"{name}.{part}") for part in entry["parts"]}
            weights[name] = join_weight(entry, parts | {"data": tensors.take(name)})
    weights |= tensors
    tensors.clear()
    return weights


def join_weight(entry: dict[str, Any], parts: dict[str, Stored]) -> QTensor:
    """Return the weight that `describe` described."""
    scale = parts["scale"]
    if entry["layout"] == "m_major" and scale.ndim > 1:
        scale = np.ascontiguousarray(scale.swapaxes(-1, -2)).swapaxes(-1, -2)
    data, format = parts["data"], Format(**entry["format"])
    weight = QTensor(
        # Such codes are signed, even in a file that stores them as bytes.
        data.view(np.int8) if format.element == "int8" and data.dtype == np.uint8 else data,
        scale,
        format,
        shape=entry["shape"],
        zero=parts.get("zero", entry.get("zero")),
        global_scale=parts.get("global_scale"),
        layout=entry["layout"],
        origin=entry["origin"],
        **{name: parts.get(name) for name in ("high_bits", "minimum", "sub_scale", "sub_minimum")},
    )
    if "order" not in parts:
        return weight
    order, (*stack, _, columns) = parts["order"], weight.shape
    identity = np.broadcast_to(np.arange(columns), (*stack, columns))
    if order.dtype != np.int64 or not np.array_equal(np.sort(order), identity):
        raise Error("its order must hold each column's number once, as int64")
    return PermutedQTensor(weight, order)
