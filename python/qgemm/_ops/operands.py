"""The operands and the result of `matmul`, checked and written as IR."""

from collections.abc import Sequence
from typing import Any

from .._arrays.devices import Array, Device, check_together, find_view, locate
from .._checks import check_matrix
from .._formats.format import Format, as_format
from .._formats.number_types import SCALES, NumberType, find_wide
from .._formats.storage import ROW_MAJOR, Storage
from .._ir.builder import Function
from .._ir.operand import Matrix
from .._native import Error, is_usable
from .._qtensor.tensor import QTensor

#: The arguments that hold the data of the operands that `write_products` adds.
OPERAND_NAMES = ("a", "w", "gate", "up")


def check_shapes(a: QTensor | Array, w: QTensor | Array) -> None:
    """Check that `a` can be multiplied by `w` transposed."""
    a_shape, w_shape = check_matrix("a", a.shape), check_matrix("w", w.shape)
    if a_shape[1] != w_shape[1]:
        raise Error(
            f"a has shape {a_shape} and w has shape {w_shape}, but they must be (M, K) and (N, K)"
        ) from None


def find_device(what: str, operand: QTensor | Array) -> Device:
    """Return the device of an operand's arrays."""
    return operand._device if isinstance(operand, QTensor) else locate(what, operand)


def find_storage(what: str, operand: QTensor | Array) -> Storage:
    """Return what a kernel must know of an operand."""
    if isinstance(operand, QTensor):
        return operand._storage
    return Storage.plain(find_wide(f"the dtype of {what}", operand.dtype), operand.shape[-1])


def is_column_major(w: QTensor | Array) -> bool:
    """Whether its data is a transposed view on the host, which a kernel can read as it lies."""
    data = w._stored[0] if isinstance(w, QTensor) else w
    device = find_device("w", w)
    if device.gpu is not None or not device.is_mutable or data.ndim != 2:
        return False
    if isinstance(w, QTensor) and (w._storage.layout != ROW_MAJOR or w._storage.element.bits < 8):
        return False
    return not is_usable(find_view(data)) and is_usable(find_view(data.T))


def _find_weight_storage(what: str, w: QTensor | Array, is_transposed: bool) -> Storage:
    storage, rows = find_storage(what, w), w.shape[-2]
    if not is_transposed:
        return storage
    return storage._replace(
        layout="[c, r]", fixed_rows=(rows, storage.columns), stored_columns=rows
    )


def choose_result(out_dtype: Any, out: Array | None, device: Device) -> NumberType:
    """Return the type of a result that is not quantized."""
    if out is None:
        return find_wide("out_dtype", "f32" if out_dtype is None else out_dtype)
    if locate("out", out) is not device:
        raise Error(f"out is in {locate('out', out)}, but a is in {device}")
    if not device.is_mutable:
        raise Error(f"out is read-only, as all arrays of {device.library} are")
    result = find_wide("the dtype of out", out.dtype)
    if out_dtype is not None and (wanted := find_wide("out_dtype", out_dtype)) != result:
        raise Error(f"out holds {result.ir}, but out_dtype is {wanted.ir}")
    return result


def choose_scale_layout(device: Device, format: Format) -> str:
    """Return the best layout for activations' scales that only a product will read.

    A GPU loads the scales of one step along K fastest when they are neighbours. Those of 8 bits are
    applied ahead of the product, and those of other blocks would take a kernel to reorder.
    """
    is_by_step = format.block in ((1, 32), (1, 64), (1, 128)) and SCALES[format.scale].bits > 8
    return "m_major" if device.gpu is not None and is_by_step else "row_major"


def write_products(
    function: Function,
    a: QTensor | Array,
    weights: Sequence[QTensor | Array],
    quantize: Format | str | None,
    result: NumberType,
    is_grouped: bool = False,
    is_transposed: bool = False,
) -> list[Matrix]:
    """Add arguments for `a` and then each weight, and return `a` times each.

    With `is_transposed`, the argument for a weight's data is the transpose of that.
    """
    # Groups have their own checks.
    for w in () if is_grouped else weights:
        check_shapes(a, w)
        check_together("a", find_device("a", a), "w", find_device("w", w))
    lhs = function.operand("a", find_storage("a", a))
    names = ["w"] if len(weights) == 1 else ["gate", "up"]
    sides = [
        function.operand(name, _find_weight_storage(name, w, is_transposed), w.shape[-2])
        for name, w in zip(names, weights, strict=True)
    ]
    if quantize is not None:
        if isinstance(a, QTensor):
            raise Error(f"quantize is given, but a is quantized already, to {a.format}")
        format = as_format(quantize)
        lhs = function.quantize(lhs.data, Storage.quantized(format, a.shape[-1]), format.rule)
        if not is_grouped:
            lhs = function.store_scale(lhs, choose_scale_layout(find_device("a", a), format))
    return [function.matmul(lhs, rhs, result) for rhs in sides]
