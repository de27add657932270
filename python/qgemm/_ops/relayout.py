"""Converts between the plain, row-major layout and others: a checkpoint's, or `prepack`'s."""

from collections.abc import Sequence

import numpy as np

from .._arrays.devices import Array
from .._arrays.stacks import stack
from .._formats.format import Format
from .._formats.number_types import ELEMENTS
from .._formats.storage import Storage, count_bytes
from .._ir.builder import Function
from .._native import Error
from .._qtensor.parts import Given
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor, assemble
from .._qtensor.transfer import find_constant_zero, rebuild, show_scales
from .._runtime.programs import find_own_launcher
from .prepack import convert_extras, write_repack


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
    # The constructor checks the scales and zero points against a placeholder for plain data.
    row_bytes = count_bytes(shape[1], ELEMENTS[format.element].bits, "dense")
    placeholder = np.broadcast_to(np.uint8(0), (shape[0], row_bytes))
    plain = QTensor(placeholder, scale, format, shape=shape, zero=None if is_ternary else zero)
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
    new = Storage.quantized(tensor.format, old.columns)
    new = new._replace(
        constant_zero=zero or new.constant_zero,
        zero=old.zero,
        scale=old.scale,
        block=old.block,
        scale_layout=scale_layout,
        has_global_scale=old.has_global_scale,
        origin=old.origin,
    )
    if tensor._given[2] is not None and tensor.format.element == "int4":
        new = new._replace(encoding="unsigned")
    if new == old:
        return tensor
    if len(tensor.shape) == 3:
        return stack_tensors([tensor[index] for index in range(tensor.shape[0])], scale_layout)

    arrays = list(tensor._arrays)
    if (new.layout, new.encoding) != (old.layout, old.encoding):
        launch = find_own_launcher(write_repack(old, new, rows), tensor._device, "auto")
        arrays[0] = launch((arrays[0],))
    if old.packed_scales or new.scale_layout != old.scale_layout:
        arrays[1 : 3 if old.zero else 2] = _convert_scales(tensor, scale_layout)
    if new.extras != old.extras:
        arrays[-len(new.extras) :] = unpack_extras(tensor)
    return rebuild(tensor.format, new, rows, arrays, zero)


def unpack_extras(tensor: QTensor) -> list[Array]:
    """Return a tensor's extras, as a plain `QTensor` stores them."""
    if len(tensor.shape) == 3:
        matrices = [unpack_extras(tensor[i]) for i in range(tensor.shape[0])]
        return [stack(each) for each in zip(*matrices, strict=True)]
    plain = tuple(extra._replace(packed=None) for extra in tensor._storage.extras)
    return convert_extras(tensor, plain, "auto")


def unpack_scales(tensor: QTensor) -> Given:
    """Return the parts of a prepacked tensor, with read-only plain scales and zero points."""
    if isinstance(tensor, PermutedQTensor):
        tensor = tensor.sorted
    data, _, zero, global_scale, *_ = tensor._given
    storage, freeze = tensor._storage._replace(packed_scales=None), tensor._device.freeze
    *zeros, scale = _convert_scales(tensor, storage.scale_layout)
    scale = freeze(show_scales(storage, scale))
    return data, scale, freeze(*zeros) if zeros else zero, global_scale


def _convert_scales(tensor: QTensor, scale_layout: str) -> list[Array]:
    """Return any tensor of zero points, and then the scales, as a plain `QTensor` stores them."""
    if len(tensor.shape) == 3:
        matrices = [_convert_scales(tensor[i], scale_layout) for i in range(tensor.shape[0])]
        return [stack(each) for each in zip(*matrices, strict=True)]
    device, storage = tensor._device, tensor._storage
    source = _write_unpack_scales(storage, tensor.shape[0], scale_layout)
    results = find_own_launcher(source, device, "auto")(tensor._make_arguments())
    if not storage.zero:
        return [results]
    zero, scale = results
    return [zero.view(device.dtype("uint8")) if tensor.format.element == "int4" else zero, scale]


def _write_unpack_scales(old: Storage, rows: int, scale_layout: str) -> str:
    function = Function("unpack_scales")
    operand = function.operand("w", old, rows)
    assert operand.scale
    parameters = [function.pack_scale(operand.scale, scale_layout)]
    if operand.zero and old.zero:
        columns = operand.zero.shape[1] or 0
        stored = Storage(old.zero, columns, count_bytes(columns, old.zero.bits, "dense"))
        parameters.insert(0, function.pack_data(operand.zero, stored))
    return function.finish(*parameters)


def stack_tensors(tensors: Sequence[QTensor], scale_layout: str = "row_major") -> QTensor:
    """Copy matrices of one shape and format into a stack, in the plain layout."""
    for index, tensor in enumerate(tensors):
        if isinstance(tensor, PermutedQTensor) or not isinstance(tensor, QTensor):
            kind = "permuted" if isinstance(tensor, QTensor) else "not quantized"
            raise Error(f"entry {index} is {kind}, so it cannot be stacked with the others")
    plain = [to_plain(tensor, scale_layout) for tensor in tensors]
    first = plain[0]
    for index, tensor in enumerate(plain):
        if (tensor._key, tensor.shape) != (first._key, first.shape):
            raise Error(f"entry {index} is {tensor}, and is stored unlike entry 0, {first}")
    arrays = [stack(each) for each in zip(*(tensor._arrays for tensor in plain), strict=True)]
    return rebuild(first.format, first._storage, first.shape[0], arrays, find_constant_zero(first))
