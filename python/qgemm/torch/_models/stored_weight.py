"""A quantized weight on its way from a checkpoint into a model.

`transformers` renames a checkpoint's tensors, and stacks, joins, splits and transposes them, until
they are the model's parameters. This tensor notes those steps and stays quantized. Any other op
gets its floating-point values.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._checkpoint.layer import Layer
from .._dequantizing import DequantizingTensor
from .._inputs import dequantize_layer
from .._shards import take_rows
from .._weight import in_torch


@dataclasses.dataclass(eq=False)
class Source:
    """One layer of a checkpoint."""

    name: str
    layer: Layer
    #: Whether the checkpoint gives it a bias that is not all zeros.
    has_bias: bool = False
    #: Whether the model has a parameter that it went into.
    is_used: bool = False


#: One source, or the matrices of a stack.
Part = tuple[Source, ...]


class StoredWeight(DequantizingTensor):
    """Its `parts` are joined along their rows, and then perhaps transposed."""

    parts: tuple[Part, ...]
    is_transposed: bool

    @staticmethod
    def of(source: Source, is_transposed: bool, dtype: torch.dtype, device: Any) -> "StoredWeight":
        """Return the tensor that stands for one layer."""
        *stack, rows, columns = source.layer.weight.shape
        shape = (*stack, columns, rows) if is_transposed else (*stack, rows, columns)
        weight: StoredWeight = StoredWeight.make(shape, dtype, device)
        weight.parts, weight.is_transposed = ((source,),), is_transposed
        return weight

    def _derive(self, like: torch.Tensor, parts: Any = None, flip: bool = False) -> "StoredWeight":
        weight: StoredWeight = StoredWeight.make(like.shape, like.dtype, self.device)
        weight.parts, weight.is_transposed = tuple(parts or self.parts), self.is_transposed != flip
        return weight

    def list_sources(self) -> list[Source]:
        """Return all that it is made of."""
        return list(itertools.chain(*self.parts))

    @property
    def _row_axis(self) -> int:
        return int(self.ndim - (1 if self.is_transposed else 2))

    def materialize(self) -> torch.Tensor:
        stack = self.shape[:-2]
        matrices = [[dequantize_layer(each.layer) for each in part] for part in self.parts]
        parts = [torch.stack(each).reshape(*stack, *each[0].shape[-2:]) for each in matrices]
        values = torch.cat(parts, -2).to(self.device, self.dtype)
        return (values.mT if self.is_transposed else values).contiguous()

    def _wrap_view(self, view: torch.Tensor) -> torch.Tensor:
        return view

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _RULES and (result := _RULES[func](func, *args, **kwargs or {})) is not None:
            return result
        return super().__torch_function__(func, types, args, kwargs)


def _on_meta(weight: StoredWeight) -> torch.Tensor:
    """Return a stand-in, with which PyTorch checks an op's arguments and finds its shape."""
    return torch.empty(weight.shape, dtype=weight.dtype, device="meta")


def _detach(func: Any, weight: StoredWeight) -> StoredWeight:
    return weight._derive(weight)


def _index(func: Any, weight: Any, index: Any) -> StoredWeight | None:
    """`transformers` reads each tensor that the model has a place for as ``tensor[...]``."""
    if index is not ...:
        return None
    for source in weight.list_sources():
        source.is_used = True
    return _detach(func, weight)


def _move(func: Any, weight: Any, *args: Any, **kwargs: Any) -> StoredWeight | None:
    if not isinstance(weight, StoredWeight):
        return None
    probe = func(torch.empty(0, dtype=weight.dtype, device=weight.device), *args, **kwargs)
    moved: StoredWeight = StoredWeight.make(weight.shape, probe.dtype, probe.device)
    moved.parts, moved.is_transposed = weight.parts, weight.is_transposed
    return moved


def _transpose(func: Any, weight: StoredWeight, dim0: int, dim1: int) -> StoredWeight | None:
    if {dim0 % weight.ndim, dim1 % weight.ndim} != {weight.ndim - 2, weight.ndim - 1}:
        return None
    return weight._derive(func(_on_meta(weight), dim0, dim1), flip=True)


def _are_alike(weights: Sequence[Any]) -> bool:
    if not all(isinstance(each, StoredWeight) for each in weights):
        return False
    return len({(each.is_transposed, len(each.parts)) for each in weights}) == 1


def _stack(func: Any, weights: Sequence[Any], dim: int = 0) -> StoredWeight | None:
    if not _are_alike(weights) or weights[0].ndim != 2 or dim != 0:
        return None
    columns = zip(*(each.parts for each in weights), strict=True)
    parts = [tuple(itertools.chain(*column)) for column in columns]
    return weights[0]._derive(func(list(map(_on_meta, weights))), parts)  # type: ignore[no-any-return]


def _join(func: Any, weights: Sequence[Any], dim: int = 0) -> StoredWeight | None:
    if not _are_alike(weights) or dim % weights[0].ndim != weights[0]._row_axis:
        return None
    parts = [part for each in weights for part in each.parts]
    return weights[0]._derive(func(list(map(_on_meta, weights)), dim), parts)  # type: ignore[no-any-return]


def _split(func: Any, weight: StoredWeight, sizes: Any, dim: int = 0) -> Any:
    if weight.ndim != 2 or len(weight.parts) != 1 or dim % 2 != weight._row_axis:
        return None
    (source,) = weight.list_sources()
    whole, start, pieces = in_torch(source.layer.weight), 0, []
    for like in func(_on_meta(weight), sizes, dim):
        rows = take_rows(whole, range(start, start := start + like.shape[dim]))
        layer = dataclasses.replace(source.layer, weight=rows)
        pieces.append(weight._derive(like, [(dataclasses.replace(source, layer=layer),)]))
    return tuple(pieces)


_RULES: dict[Any, Callable[..., Any]] = {
    torch.Tensor.__getitem__: _index,
    torch.Tensor.detach: _detach,
    torch.Tensor.to: _move,
    torch.transpose: _transpose,
    torch.stack: _stack,
    torch.cat: _join,
    torch.chunk: _split,
    torch.split: _split,
}
