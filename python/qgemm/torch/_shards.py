"""Cuts a weight into shards, which may start and end inside its blocks."""

import dataclasses
import math

import torch

from .._checkpoint.layer import CHANNEL_SCALE, NORM_EPSILON, Layer
from .._formats.number_types import ELEMENTS
from .._formats.storage import ceil_divide, count_bytes
from .._native import Error
from .._ops.relayout import to_plain
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import find_constant_zero, rebuild
from ._weight import in_torch

#: So many elements fill whole bytes under every packing.
_COLUMN_STEP = {"dense": 4, "byte": 1, "word": 3}


def split_evenly(size: int, count: int) -> list[range]:
    """Return the parts that `torch.tensor_split` makes."""
    least, longer = divmod(size, count)
    starts = [part * least + min(part, longer) for part in range(count + 1)]
    return [range(starts[part], starts[part + 1]) for part in range(count)]


def _find_blocks(part: range, block: int | None, origin: int) -> slice:
    if block is None:
        return slice(0, 1)
    return slice((part.start + origin) // block, ceil_divide(part.stop + origin, block))


def _copy(array: torch.Tensor) -> torch.Tensor:
    """A view would keep all the shards alive."""
    return array.clone(memory_format=torch.contiguous_format)


def take_rows(weight: QTensor, rows: range) -> QTensor:
    """Return a copy of some rows of weights in PyTorch."""
    if isinstance(weight, PermutedQTensor):
        return PermutedQTensor(take_rows(weight.sorted, rows), weight.order)
    weight = to_plain(weight)
    storage, (data, *grids) = weight._storage, weight._arrays
    block, origin = storage.block[0], storage.origin[0]
    # A format with extras has no global scale, and its blocks lie within a row.
    whole = [grids.pop()] if storage.has_global_scale else []
    arrays = [data[rows.start : rows.stop], *(g[_find_blocks(rows, block, origin)] for g in grids)]
    storage = storage._replace(origin=((rows.start + origin) % (block or 1), storage.origin[1]))
    zero = find_constant_zero(weight)
    return rebuild(weight.format, storage, len(rows), [*map(_copy, arrays), *whole], zero)


def find_column_step(weight: QTensor) -> int:
    """Return the fewest columns that are whole blocks, and whole bytes of each plain array."""
    storage = weight._storage
    # Zero points may be two to a byte.
    blocks_in_step = 2 if storage.zero and storage.zero.bits == 4 else 1
    step = math.lcm((storage.block[1] or 1) * blocks_in_step, _COLUMN_STEP[weight.format.packing])
    for extra in storage.extras:
        step = math.lcm(step, (extra.columns or 1) * max(8 // extra.element.bits, 1))
    return step


def take_columns(weight: QTensor, columns: range) -> tuple[QTensor, int]:
    """Return a copy of some columns and of the few before them, and how many those are.

    The copy starts with a block and with a byte, as the fastest kernels need. Its first columns
    are to be multiplied by zeros.
    """
    weight = to_plain(weight)
    storage, (data, *grids) = weight._storage, weight._arrays
    block, origin = storage.block[1], storage.origin[1]
    bits, packing = ELEMENTS[weight.format.element].bits, weight.format.packing
    step = find_column_step(weight)
    kept = range(columns.start // step * step, columns.stop)

    def cut(array: torch.Tensor, start: int, stop: int, bits: int, packing: str) -> torch.Tensor:
        return _copy(array[:, count_bytes(start, bits, packing) : count_bytes(stop, bits, packing)])

    # The copy keeps the origin, since it starts a whole number of blocks further on.
    first = kept.start // block if block else 0
    blocks = slice(first, _find_blocks(kept, block, origin).stop)
    arrays = [cut(data, kept.start, kept.stop, bits, packing)]
    if storage.zero:
        arrays.append(cut(grids.pop(0), blocks.start, blocks.stop, storage.zero.bits, "dense"))
    arrays += [_copy(grids.pop(0)[:, blocks]), *grids[: storage.has_global_scale]]
    for extra, array in zip(storage.extras, grids, strict=False):
        entries = _find_blocks(kept, extra.columns, 0)
        arrays.append(cut(array, entries.start, entries.stop, min(extra.element.bits, 8), "dense"))
    storage = storage._replace(columns=len(kept), stored_columns=arrays[0].shape[1])
    shard = rebuild(weight.format, storage, weight.shape[0], arrays, find_constant_zero(weight))
    return shard, columns.start - kept.start


def take_layer_rows(layer: Layer, rows: range) -> Layer:
    """Do what `take_rows` does, for a layer of any library."""
    return dataclasses.replace(layer, weight=take_rows(in_torch(layer.weight), rows))


def take_layer_columns(layer: Layer, columns: range) -> tuple[Layer, int]:
    """Do what `take_columns` does, for a layer of any library."""
    if isinstance(layer.weight, PermutedQTensor):
        raise Error("weights with permuted columns cannot be split along them")
    if NORM_EPSILON in layer.inputs:
        raise Error("a layer that normalizes its own input cannot be split along its columns")
    weight, padding = take_columns(in_torch(layer.weight), columns)
    inputs = dict(layer.inputs)
    if CHANNEL_SCALE in inputs:
        inputs[CHANNEL_SCALE] = inputs[CHANNEL_SCALE][columns.start - padding : columns.stop]
    return dataclasses.replace(layer, weight=weight, inputs=inputs), padding
