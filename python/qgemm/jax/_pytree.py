"""`QTensor` as a pytree, whose leaves are the arrays that kernels read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .._formats.format import Format
from .._formats.storage import Storage
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import find_constant_zero, rebuild


class _Static(NamedTuple):
    """It has no number of rows, so that `shard_map` and the like may split them."""

    format: Format
    storage: Storage
    zero: int | None


def _flatten(tensor: QTensor) -> tuple[list[tuple[Any, Any]], _Static]:
    keys = map(jax.tree_util.GetAttrKey, tensor._storage.list_names())
    static = _Static(tensor.format, tensor._storage, find_constant_zero(tensor))
    return list(zip(keys, tensor._arrays, strict=True)), static


def _is_matrix(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray) and leaf.ndim >= 2


def _unflatten(static: _Static, leaves: Sequence[Any]) -> QTensor:
    format, storage, zero = static
    if all(map(_is_matrix, leaves)):
        rows = storage.fixed_rows[0] if storage.fixed_rows else leaves[0].shape[-2]
        return rebuild(format, storage, rows, leaves, zero)
    # JAX also builds trees of shapes, axes and shardings, which it only takes apart again.
    tensor = QTensor.__new__(QTensor)
    vars(tensor).update(
        _format=format,
        _storage=storage,
        _stored=tuple(leaves),
        _given=(leaves[0], None, zero, None),
        _movable=[],
        _shape=(),
        _device=f"leaves such as {leaves[0]!r}",
    )
    return tensor


def _unflatten_permuted(_: None, children: Sequence[Any]) -> PermutedQTensor:
    tensor = PermutedQTensor.__new__(PermutedQTensor)
    tensor.sorted, tensor.order = children
    vars(tensor).update(getattr(tensor.sorted, "__dict__", {}))
    return tensor


def register_pytree() -> None:
    """Tell JAX how to take a `QTensor` apart."""
    jax.tree_util.register_pytree_with_keys(QTensor, _flatten, _unflatten)
    jax.tree_util.register_pytree_node(
        PermutedQTensor, lambda tensor: ((tensor.sorted, tensor.order), None), _unflatten_permuted
    )
