"""What the readers of all families share: making a `QTensor` of a layer's arrays."""

import dataclasses
import re
from collections.abc import Collection, Iterable

import numpy as np

from ..._formats.format import NAMED_BLOCKS, Block, Format, find_preset
from ..._formats.number_types import ELEMENTS, SCALES
from ..._formats.storage import ceil_divide
from ..._native import Error
from ..tensors import Stored

_POWERS_OF_TWO = [1 << exponent for exponent in range(4, 11)]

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
    if scale.size == 1:
        return np.broadcast_to(scale.reshape(1, 1), (*experts, 1, 1)).copy()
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


def name_layer(codes: str) -> str:
    """Return the name of the layer whose codes are in the tensor of that name."""
    codes = codes.partition(".quant_state.")[0]
    return re.sub(r"(^|\.)(qweight|weight_packed|weight)$|(\.weight)?[._]blocks$", "", codes)


def name_prefix(codes: str) -> str:
    """Return what the names of that layer's other tensors begin with."""
    last = codes.rpartition(".")[2]
    is_module = last in ("weight", "weight_packed", "qweight")
    return codes.removesuffix(last) if is_module else f"{codes}_"


def find_block(
    stated: Collection[Block],
    shape: tuple[int, ...],
    name: str,
    grid: tuple[int, ...],
    usual: Block | None = None,
) -> Block:
    """Return the blocks for which a matrix has the `grid` of scales that the tensor `name` holds.

    Edge blocks are partial, so several sizes give one grid, and the config must choose. If it has
    `stated` none, the size is the `usual` one, or else the only likely one.
    """

    def keep_fitting(blocks: Iterable[Block | None]) -> list[Block]:
        return [block for block in blocks if block and _count_blocks(shape, block) == grid]

    if stated:
        found = keep_fitting(stated)
    else:
        found = keep_fitting([usual]) or keep_fitting(NAMED_BLOCKS.values())
        whole = [shape[1] // grid[1]] if grid[1] and shape[1] % grid[1] == 0 else []
        likely = {(1, size) for size in (*_POWERS_OF_TWO, *whole)} | {(128, 128)}
        found = found or keep_fitting(likely)
    if not found:
        under = f" under the config's blocks, {list(stated)}" if stated else ""
        raise Error(f"{name} has a grid of {grid}, which does not fit a {shape} matrix{under}")
    # Along an axis with one block or with one for each element, all that fit mean the same.
    for axis in (0, 1):
        if 1 < grid[axis] < shape[axis] and len({block[axis] for block in found}) > 1:
            raise Error(f"{name} fits blocks of any of {found}, and no config says which")
    return min(found, key=str)


def _count_blocks(shape: tuple[int, ...], block: Block) -> tuple[int, ...]:
    pairs = zip(shape, block, strict=True)
    return tuple(1 if step is None else ceil_divide(size, step) for size, step in pairs)
