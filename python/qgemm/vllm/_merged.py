"""A linear layer whose rows come from several weights, each with its own format and scales."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._checkpoint.layer import Layer
from .._native import Error
from .._ops.relayout import to_plain
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import find_constant_zero, rebuild, to_torch
from ..torch import _ops
from ..torch._library import define_op
from ..torch._spec import parse
from ..torch._weight import Weight

#: The specs of the weights that this process has prepacked.
_specs: set[str] = set()


def _fake(x: Tensor, weight: list[Tensor], spec: str, bias: Tensor | None) -> Tensor:
    return x.new_empty((*x.shape[:-1], parse(spec).shape[0]))


@define_op(_fake)
def vllm_linear(x: Tensor, weight: list[Tensor], spec: str, bias: Tensor | None) -> Tensor:
    """vLLM keeps compiled graphs on disk, and runs them without checking their constants."""
    if spec not in _specs:
        raise Error(
            "vLLM has cached a graph for weights in another layout: "
            "delete torch_compile_cache in its cache folder"
        )
    return _ops.linear(x, weight, spec, bias, x.dtype)


def may_promise(layer: Layer) -> bool:
    """Whether a cached graph for bounded scales would still suit weights whose scales are not."""
    return layer.activations in (None, "auto")


def _scale_each_row(weight: QTensor) -> QTensor:
    """Repeat a scale that all rows share, so that other rows can follow with theirs."""
    weight = to_plain(weight)
    storage, (data, *grids) = weight._storage, weight._arrays
    if storage.block[0] is not None or weight.format.element == "ternary":
        return weight
    count, block = 1 + bool(storage.zero), (1, storage.block[1])
    arrays = [data, *(each.expand(len(data), -1) for each in grids[:count]), *grids[count:]]
    storage = storage._replace(block=block, origin=(0, storage.origin[1]))
    format = dataclasses.replace(weight.format, block=block)
    return rebuild(format, storage, len(data), arrays, find_constant_zero(weight))


def _are_equal(first: Any, second: Any) -> bool:
    if first is None or second is None:
        return first is second
    return bool(torch.equal(to_torch(first, "cpu"), to_torch(second, "cpu")))


def _join(first: Layer, second: Layer) -> Layer | None:
    """Return one layer with the rows of both, if it can have exactly their values."""
    orders = [getattr(each.weight, "order", None) for each in (first, second)]
    names = first.inputs.keys() | second.inputs.keys()
    if first.activations != second.activations or not _are_equal(*orders):
        return None
    if not all(_are_equal(first.inputs.get(name), second.inputs.get(name)) for name in names):
        return None
    top, bottom = (_scale_each_row(getattr(e.weight, "sorted", e.weight)) for e in (first, second))
    storage, rows = top._storage, top.shape[0]
    # The second must start a block, at the end of one of the first's.
    if bottom._storage != storage._replace(origin=(0, storage.origin[1])):
        return None
    if not storage.block[0] or (storage.origin[0] + rows) % storage.block[0]:
        return None
    if not _are_equal(top.global_scale, bottom.global_scale):
        return None
    pairs = list(zip(storage.list_names(), top._arrays, bottom._arrays, strict=True))
    if any(a.dtype != b.dtype for _, a, b in pairs):
        return None
    arrays = [a if name == "global_scale" else torch.cat([a, b]) for name, a, b in pairs]
    weight = rebuild(top.format, storage, rows + bottom.shape[0], arrays, find_constant_zero(top))
    whole = weight if orders[0] is None else PermutedQTensor(weight, orders[0])
    return dataclasses.replace(first, weight=whole)


class _Float(torch.nn.Module):
    """Rows that the checkpoint leaves in floating point."""

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        self.register_buffer("values", values, persistent=False)


class MergedLinear(torch.nn.Module):
    """Neighbours that fit in one weight are joined. Each of the others is a product of its own."""

    def __init__(
        self, pieces: Sequence[Layer | Tensor], padding: int, device: Any, dtype: torch.dtype
    ) -> None:
        """`padding` counts the weights' first columns, which are to be multiplied by zeros."""
        super().__init__()
        joined = [pieces[0]]
        for piece in pieces[1:]:
            last = joined[-1]
            if isinstance(last, Tensor) and isinstance(piece, Tensor):
                joined[-1] = torch.cat([last, piece])
            elif (
                isinstance(last, Layer)
                and isinstance(piece, Layer)
                and (both := _join(last, piece))
            ):
                joined[-1] = both
            else:
                joined.append(piece)
        self.padding = padding
        self.widths = [(e.weight if isinstance(e, Layer) else e).shape[0] for e in joined]
        self.parts = torch.nn.ModuleList(
            Weight(each, device, dtype, may_promise=may_promise(each))
            if isinstance(each, Layer)
            else _Float(each.to(device, dtype))
            for each in joined
        )
        _specs.update(part.spec for part in self.parts if isinstance(part, Weight))

    def find_float_weight(self) -> Tensor | None:
        """Return the whole weight, if none of it is quantized."""
        first, *rest = self.parts
        return first.values if isinstance(first, _Float) and not rest else None

    def forward(self, x: Tensor, bias: Tensor | None) -> Tensor:
        """Return ``x @ weight.T + bias``."""
        if self.padding:
            x = torch.nn.functional.pad(x, (self.padding, 0))
        biases = [None] * len(self.widths) if bias is None else bias.split(self.widths)
        results = [
            vllm_linear(x, part.arrays(), part.spec, each)
            if isinstance(part, Weight)
            else torch.nn.functional.linear(x, part.values, each)
            for part, each in zip(self.parts, biases, strict=True)
        ]
        return results[0] if len(results) == 1 else torch.cat(results, -1)
