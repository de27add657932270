"""What the readers of all families share: making a `QTensor` of a layer's arrays."""

import dataclasses

import numpy as np

from .._formats.format import Block, Format, find_preset
from .._formats.number_types import ELEMENTS, SCALES
from .._native import Error
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from ._bits import join_bits
from ._tensors import Stored, Tensors

#: An element of 8 bits, by its dtype.
BYTE_ELEMENTS = {kind.dtype: name for name, kind in ELEMENTS.items() if kind.bits == 8}

#: Bytes hold E8M0 in files from before safetensors had a name for it.
SCALE_TYPES = {kind.dtype: name for name, kind in SCALES.items()} | {"uint8": "e8m0"}


def name_format(element: str, block: Block, scale: Stored, packing: str = "dense") -> Format:
    """Return the preset that has such bytes, if there is one."""
    scale_type = SCALE_TYPES[scale.dtype.name]
    if scale_type != "e4m3" and (preset := find_preset(element, block, "f32")):
        # It takes scales of any of the other types.
        return dataclasses.replace(preset, packing=packing)
    format = find_preset(element, block, scale_type) or Format(element, block, scale_type)
    return dataclasses.replace(format, packing=packing)


def as_grid(name: str, scale: Stored, data: Stored) -> Stored:
    """Return scales with as many axes as their data: one for each row, or one, may lack some."""
    experts = data.shape[:-2]
    if scale.shape in (experts, data.shape[:-1], (*experts, 1)):
        return scale.reshape(*experts, -1, 1)
    if scale.ndim != data.ndim or scale.shape[:-2] != experts:
        raise Error(f"{name} has shape {scale.shape}, which does not fit data of {data.shape}")
    return scale


def simplify_zero(zero: Stored) -> Stored | int | None:
    """Return zero points as one number if they are all equal, which multiplies faster."""
    if not zero.size or zero.min() != zero.max():
        return np.ascontiguousarray(zero)
    return None if zero.dtype == np.int8 and not zero.flat[0] else int(zero.flat[0])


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


def sort_columns(
    codes: Stored, order: Stored, scale: Stored, format: Format, zero: Stored | int | None
) -> QTensor:
    """Return the weights whose codes, one in each byte, belong to groups in no order."""
    data = np.take(codes, order, axis=1)
    if format.element == "int4":
        data = join_bits(data, 4)
    return PermutedQTensor(QTensor(data, scale, format, shape=codes.shape, zero=zero), order)
