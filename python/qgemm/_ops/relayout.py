"""Between the plain layout and others: a checkpoint's own, or one that `prepack` chose."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.devices import Array, usable_view
from .._arrays.stacks import stack
from .._formats.format import Format
from .._formats.number_types import ELEMENTS
from .._formats.storage import Storage, count_bytes
from .._ir.builder import Function
from .._native import Error
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor, assemble
from .._qtensor.transfer import find_constant_zero, rebuild
from .._runtime.programs import make_own_launcher
from .prepack import write_repack


def wrap_layout(
    data: Array,
    layout: str,
    scale: Array,
    format: Format,
    shape: tuple[int, int],
    zero: Array | int | None,
) -> QTensor:
    """Return a `QTensor` that reads unsigned codes in place, from bytes in any layout."""
    is_ternary = format.element == "ternary"
    # The constructor checks the grids against a stand-in for plain data.
    row_bytes = count_bytes(shape[1], ELEMENTS[format.element].bits, "dense")
    stand_in = np.broadcast_to(np.uint8(0), (shape[0], row_bytes))
    plain = QTensor(stand_in, scale, format, shape=shape, zero=None if is_ternary else zero)
    storage = plain._storage._replace(
        layout=layout,
        fixed_rows=(shape[0], data.shape[0]),
        stored_columns=data.shape[1],
        encoding="unsigned",
        constant_zero=zero if isinstance(zero, int) else 0,
    )
    return assemble(
        format, storage, shape[0], (data, *plain._arrays[1:]), (data, *plain._given[1:])
    )


def to_plain(tensor: QTensor, scale_layout: str = "row_major") -> QTensor:
    """Return the same values, in arrays that `QTensor` takes."""
    if isinstance(tensor, PermutedQTensor):
        return PermutedQTensor(to_plain(tensor.sorted, scale_layout), tensor.order)
    old, rows, zero = tensor._storage, tensor.shape[-2], find_constant_zero(tensor)
    new = Storage.quantized(tensor.format, old.columns)._replace(
        constant_zero=zero or 0,
        zero=old.zero,
        scale=old.scale,
        block=old.block,
        scale_layout=scale_layout,
        has_global_scale=old.has_global_scale,
        origin=old.origin,
    )
    if tensor.zero is not None and tensor.format.element == "int4":
        new = new._replace(encoding="unsigned")
    if new == old:
        return tensor
    if len(tensor.shape) == 3:
        return stack_tensors([tensor[index] for index in range(tensor.shape[0])], scale_layout)

    def run(source: str, *views: object) -> Any:
        return make_own_launcher(source, tensor._place, "auto")(views)

    arrays = list(tensor._arrays)
    if (new.layout, new.encoding) != (old.layout, old.encoding):
        arrays[0] = run(write_repack(old, new, rows), usable_view(arrays[0]))
    if old.packed_grid or new.scale_layout != old.scale_layout:
        grids = run(_write_plain_grids(old, rows, scale_layout), *tensor._make_views())
        arrays[1 : 3 if old.zero else 2] = grids if old.zero else [grids]
        if old.zero and tensor.format.element == "int4":
            arrays[1] = arrays[1].view(arrays[0].dtype)
    return rebuild(tensor.format, new, rows, arrays, zero)


def _write_plain_grids(old: Storage, rows: int, scale_layout: str) -> str:
    function = Function("plain_grids")
    operand = function.operand("w", old, rows)
    assert operand.scale
    grids = [function.pack_scale(operand.scale, scale_layout)]
    if operand.zero and old.zero:
        columns = operand.zero.shape[1] or 0
        stored = Storage(old.zero, columns, count_bytes(columns, old.zero.bits, "dense"))
        grids.insert(0, function.pack_data(operand.zero, stored))
    return function.finish(*grids)


def stack_tensors(tensors: Sequence[QTensor], scale_layout: str = "row_major") -> QTensor:
    """Copy matrices of one shape and format into a stack, in the plain layout."""
    for index, tensor in enumerate(tensors):
        if type(tensor) is not QTensor:
            kind = "permuted" if isinstance(tensor, QTensor) else "not quantized"
            raise Error(f"entry {index} is {kind}, so it cannot be stacked with the others")
    plain = [to_plain(tensor, scale_layout) for tensor in tensors]
    first = plain[0]
    for index, tensor in enumerate(plain):
        if (tensor._key, tensor.shape) != (first._key, first.shape):
            raise Error(f"entry {index} is {tensor}, and is stored unlike entry 0, {first}")
    arrays = [stack(each) for each in zip(*(tensor._arrays for tensor in plain), strict=True)]
    return rebuild(first.format, first._storage, first.shape[0], arrays, find_constant_zero(first))
