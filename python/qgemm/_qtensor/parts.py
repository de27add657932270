"""Keeps the matrices that kernels read in step with the arrays that a `QTensor` was given.

PyTorch can give a tensor other memory: `share_memory_`, a multiprocessing queue, `resize_`, `set_`
and assignment to `.data` all do. A `QTensor` follows its tensors there.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any

from .._arrays.devices import Array, Device, check_together, locate
from .._formats.storage import Storage
from .._native import Error

#: The data, scales, zero points, global scale and any extras, in the shapes that users see.
Given = tuple[Any, ...]

#: A tensor's dtype, shape, address and strides, and whether it requires a gradient.
Description = tuple[Any, Any, int, tuple[int, ...], bool]


def list_movable(parts: Sequence[Any]) -> list[Array]:
    """Return the parts that are PyTorch tensors."""
    kind = getattr(sys.modules.get("torch"), "Tensor", ())
    return [part for part in parts if isinstance(part, kind)]


def describe(tensors: Sequence[Array]) -> list[Description]:
    """Return what changes if one of the tensors is given other memory."""
    try:
        return [
            (each.dtype, each.shape, each.data_ptr(), each.stride(), each.requires_grad)
            for each in tensors
        ]
    except RuntimeError as error:
        raise Error(f"a tensor is not a plain strided one: {error}") from error


def may_have_tangents() -> bool:
    """Return whether PyTorch's forward-mode differentiation is on."""
    return bool(sys.modules["torch.autograd.forward_ad"]._current_level >= 0)


def check_unchanged(tensors: Sequence[Array], before: list[Description], device: Device) -> None:
    """Check that tensors which have moved can still stand for the same matrix."""
    for tensor, (dtype, shape, *_) in zip(tensors, before, strict=True):
        what = f"a QTensor's tensor of {dtype} and shape {tuple(shape)}"
        if (tensor.dtype, tensor.shape) != (dtype, shape):
            raise Error(f"{what} now holds {tensor.dtype} and has shape {tuple(tensor.shape)}")
        check_together(what, locate(what, tensor), "the QTensor", device)
        reach = sum((size - 1) * step for size, step in zip(shape, tensor.stride(), strict=True))
        needed = (tensor.storage_offset() + reach + 1) * tensor.itemsize
        if tensor.numel() and tensor.untyped_storage().nbytes() < needed:
            raise Error(f"{what} has had its storage freed or shrunk")


def store_parts(
    storage: Storage, given: Given, shapes: Sequence[tuple[int, ...]]
) -> tuple[Array, ...]:
    """Return the matrices that `storage` describes, as views of `given` in these shapes."""
    data, scale, zero, global_scale, *extras = given
    is_transposed = storage.scale_layout == "m_major" and not storage.packed_scales
    parts = [(data, False), *[(zero, False)] * bool(storage.zero), (scale, is_transposed)]
    parts += [(global_scale, False)] * storage.has_global_scale
    parts += [(extra, False) for extra in extras]
    return tuple(_view(*part, shape) for part, shape in zip(parts, shapes, strict=True))


def _view(part: Array, is_transposed: bool, shape: tuple[int, ...]) -> Array:
    if math.prod(part.shape) == 1 != math.prod(shape):
        # One value serves a whole stack.
        return locate("an array", part).broadcast(part.reshape(1, 1, 1), shape)
    if is_transposed:
        return part.reshape(*shape[:-2], shape[-1], shape[-2]).swapaxes(-1, -2)
    return part if tuple(part.shape) == shape else part.reshape(shape)
