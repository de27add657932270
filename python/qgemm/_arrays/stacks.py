"""Arrays with a leading axis that counts matrices: one for each expert, or for each group."""

import math
from collections.abc import Sequence
from typing import Any

from .._native import Error
from .devices import Array, locate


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
        return locate("an array", first).repeat_row(first, count)[..., None]
    return part.reshape(count, *first.shape)


def stack(matrices: Sequence[Array]) -> Array:
    """Copy matrices of one shape and dtype into one array."""
    first = matrices[0]
    place, shape = locate("an array", first), (len(matrices), *first.shape)
    if not place.is_mutable:
        return first.__array_namespace__().stack(matrices)
    if first.dtype == place.dtype("uint8"):
        result = place.aligned_bytes(shape[0] * shape[1], shape[2]).reshape(shape)
    else:
        result = place.empty(shape, first.dtype)
    for index, matrix in enumerate(matrices):
        place.assign(result[index], matrix)
    return result


def count_matrices(what: str, shape: Sequence[int]) -> int:
    """Return the length of a stack, which must not be empty."""
    if shape[0] == 0:
        raise Error(f"{what} has shape {tuple(shape)}, but must hold at least one matrix")
    return shape[0]
