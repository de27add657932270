"""Integers packed in 32-bit words, as compressed-tensors, GPTQ and AWQ store them."""

from collections.abc import Collection

import numpy as np

from ..._formats.bits import join_bits, make_signed, split_bits
from ..._formats.format import Block
from ..._formats.storage import ceil_divide
from ..._native import Error
from ..._qtensor.permuted import PermutedQTensor
from ..._qtensor.tensor import QTensor
from ..tensors import WIDE_DTYPES, Stored, Tensors
from .weights import name_format, simplify_zero


def find_bits(stated: Collection[int], count: int, words: int, name: str) -> int:
    """Return the width at which `count` codes take the `words` that the tensor `name` has."""
    fitting = [bits for bits in range(1, 9) if ceil_divide(count * bits, 32) == words]
    found = [bits for bits in fitting if bits in (stated or (4, 8))]
    if not (found or fitting) or (stated and not found):
        under = f" of the config's {min(stated)} bits" if stated else ""
        raise Error(
            f"{name} has {words} words along an axis, which is wrong for {count} codes{under}"
        )
    bits = (found or fitting)[0]
    if bits not in (4, 8):
        raise Error(f"its codes have {bits} bits, but only 4 and 8 are supported")
    return bits


def take_qweight(tensors: Tensors, prefix: str) -> tuple[Stored, Stored, Stored]:
    """Take out the codes, zero points and scales of GPTQ or AWQ. Scales come as ``[N, groups]``."""
    words = tensors.take(f"{prefix}qweight", "int32", shape=(None, None))
    scales = tensors.take(f"{prefix}scales", *WIDE_DTYPES, shape=(None, None))
    zeros = tensors.take(f"{prefix}qzeros", "int32", shape=(len(scales), None))
    return words, zeros, np.ascontiguousarray(scales.T)


def take_order(
    tensors: Tensors, name: str, columns: int, block: Block, is_needed: bool
) -> Stored | None:
    """Return the order that sorts columns into their groups, or None if they are in it."""
    if name not in tensors and not is_needed:
        return None
    groups = tensors.take(name, "int32", "int64", shape=(columns,))
    # compressed-tensors leaves it at -1 where it is not used.
    if (groups == -1).all():
        return None
    order, size = np.argsort(groups, kind="stable"), block[1] or columns
    if not np.array_equal(groups[order], np.arange(columns) // size):
        raise Error(f"{name} must give {size} columns to each group, but does not")
    return None if np.array_equal(order, np.arange(columns)) else order


def wrap_rows(
    words: Stored,
    columns: int,
    bits: int,
    zero: Stored,
    scale: Stored,
    order: Stored | None,
    block: Block,
) -> QTensor:
    """Return the weights whose rows of words hold unsigned codes."""
    data = words.view(np.uint8)
    if order is None:
        data = data[:, : ceil_divide(columns * bits, 8)]
    else:
        data = join_bits(np.take(split_bits(data, bits), order, axis=1), bits)
    if bits == 8:
        data, zero = make_signed(data), make_signed(zero)
    format, shape = name_format(f"int{bits}", block, scale), (len(data), columns)
    weight = QTensor(data, scale, format, shape=shape, zero=simplify_zero(zero))
    return weight if order is None else PermutedQTensor(weight, order)
