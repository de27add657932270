"""Arrays with a leading axis that counts matrices: one for each expert, or for each group."""

import math
from collections.abc import Sequence
from typing import Any

from .._native import Error, overlaps
from .devices import Array, find_view, locate


def _is_shared(part: Any, count: int) -> bool:
    """Whether it is a number, or an array of one element that serves all `count` matrices."""
    shape = tuple(getattr(part, "shape", ()))
    return math.prod(shape) == 1 and shape[:1] != (count,)


def take(what: str, part: Any, count: int, index: int) -> Any:
    """Return one matrix's share of the scales, the zero points or the global scale."""
    if _is_shared(part, count):
        return part
    if part.shape[0] != count:
        raise Error(f"{what} has shape {tuple(part.shape)}, but data holds {count} matrices")
    return part[index, ...]


def view_as_stack(part: Any, first: Array, count: int) -> Array:
    """Return `part` as `count` matrices, given the first of them."""
    if _is_shared(part, count):
        return locate("an array", first).broadcast(first[None], (count, 1, 1))
    return reshape_view("an array of a stack", part, (count, *first.shape))


def reshape_view(what: str, array: Array, shape: tuple[int, ...]) -> Array:
    """Reshape without a copy, which would miss later writes to the array."""
    result, device = array.reshape(shape), locate(what, array)
    if device.is_mutable and 0 not in shape and not _start_together(result, array):
        raise Error(f"{what} must be contiguous, since it is read in the shape {shape}")
    return result


def _start_together(*arrays: Array) -> bool:
    return overlaps(*(find_view(each[(0,) * each.ndim + (None,)]) for each in arrays))


def stack(matrices: Sequence[Array]) -> Array:
    """Copy matrices of one shape and dtype into one array."""
    first = matrices[0]
    device, shape = locate("an array", first), (len(matrices), *first.shape)
    if not device.is_mutable:
        return first.__array_namespace__().stack(matrices)
    if first.dtype == device.dtype("uint8"):
        result = device.aligned_bytes(shape[0] * shape[1], shape[2]).reshape(shape)
    else:
        result = device.empty(shape, first.dtype)
    for index, matrix in enumerate(matrices):
        device.assign(result[index], matrix)
    if device.track_call:
        device.track_call(tuple(matrices), (result,), False)
    return result


def count_matrices(what: str, shape: Sequence[int]) -> int:
    """Return the length of a stack, which must not be empty."""
    if shape[0] == 0:
        raise Error(f"{what} has shape {tuple(shape)}, but must hold at least one matrix")
    return shape[0]
