"""A weight as an op takes it: a list of tensors, and a string that says what they mean."""

import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .._checkpoint.layer import Layer
from .._checkpoint.layer_state import list_parts
from .._formats.format import Format
from .._formats.number_types import NumberType, name_dtype
from .._formats.storage import Extra, Storage
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import find_constant_zero, rebuild

# `Module.half()` and the like would convert FP8 codes and scales, but leave integers alone.
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

#: The input that sorts columns into their groups.
ORDER = "order"


class Spec(NamedTuple):
    """All of a weight but its tensors, and what it is multiplied by."""

    format: Format
    storage: Storage
    shape: tuple[int, ...]
    zero: int | None
    #: The true dtypes of the tensors that kernels read.
    dtypes: tuple[str, ...]
    #: The names of the tensors after those, which are applied to the input.
    inputs: tuple[str, ...]
    activations: Format | None

    def wrap(self, arrays: Sequence[torch.Tensor]) -> QTensor:
        """Return what kernels read, which is without the order of any permuted columns."""
        pairs = zip(arrays, self.dtypes, strict=False)
        typed = [array.view(getattr(torch, dtype)) for array, dtype in pairs]
        return rebuild(self.format, self.storage, self.shape[-2], typed, self.zero)

    def read_inputs(self, arrays: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
        """Return the tensors that `inputs` names."""
        pairs = zip(self.inputs, arrays[len(self.dtypes) :], strict=True)
        return {name: each if name == ORDER else each.view(torch.float32) for name, each in pairs}

    def restore(self, arrays: Sequence[torch.Tensor]) -> Layer:
        """Return the layer that was flattened."""
        weight, inputs = self.wrap(arrays), self.read_inputs(arrays)
        if ORDER in inputs:
            weight = PermutedQTensor(weight, inputs.pop(ORDER))
        return Layer(weight, self.activations, inputs)


def flatten(layer: Layer, activations: Format | None) -> tuple[list[torch.Tensor], str]:
    """Return the tensors and the string. The string means the same in another process."""
    weight, parts = layer.weight, list_parts(layer)
    dtypes = tuple(name_dtype(array.dtype) for array in weight._arrays)
    inputs = tuple(parts)[len(dtypes) :]
    zero = find_constant_zero(weight)
    spec = Spec(weight.format, weight._storage, weight.shape, zero, dtypes, inputs, activations)
    arrays = [array.detach() for array in parts.values()]
    integers = [array.view(_INTEGERS[array.element_size()]) for array in arrays]
    return integers, _spell(spec)


@functools.cache
def _spell(spec: Spec) -> str:
    return json.dumps(_encode(spec), separators=(",", ":"))


@functools.cache
def parse(text: str) -> Spec:
    """Read what `flatten` wrote."""
    spec: Spec = _decode(json.loads(text))
    return spec


_RECORDS = {kind.__name__: kind for kind in (Spec, Format, Storage, Extra, NumberType)}


def _encode(value: Any) -> Any:
    if type(value) in _RECORDS.values():
        fields = value._describe() if isinstance(value, Format) else value._asdict()
        return {"": type(value).__name__} | {key: _encode(each) for key, each in fields.items()}
    return list(map(_encode, value)) if isinstance(value, tuple) else value


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        return _RECORDS[value.pop("")](**{key: _decode(each) for key, each in value.items()})
    return tuple(map(_decode, value)) if isinstance(value, list) else value
