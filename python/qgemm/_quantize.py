"""`quantize` and `dequantize`."""

from typing import Any, cast

from . import _native
from ._checks import check_matrix
from ._encoder import Encoder, GlobalScale, finish_quantized
from ._formats import Format
from ._ir import Function
from ._native import Error
from ._places import Array, locate, usable_view
from ._program import make_own_launcher
from ._tensor import QTensor
from ._traced import Requantized, Traced
from ._types import find_wide

_quantizers: dict[tuple[object, ...], tuple["_native.Launcher", Encoder]] = {}
_dequantizers: dict[tuple[object, ...], "_native.Launcher"] = {}


def quantize(
    x: Array,
    format: Format | str,
    *,
    rule: str | None = None,
    rounding: str = "nearest_even",
    global_scale: Array | float | None = None,
    scale_layout: str = "row_major",
    target: str = "auto",
) -> QTensor:
    """Quantize a matrix of f32, bf16 or f16.

    It may also be the last step of an epilogue, and then runs on the target of that `matmul`.

    Args:
        x: The matrix.
        format: A `Format`, or the name of a preset.
        rule: How blocks get their scales, in place of the format's own rule.
        rounding: ``nearest_even`` or ``nearest_toward_zero``.
        global_scale: For the rule ``nvfp4``, which otherwise finds it from the whole of `x`.
        scale_layout: ``row_major``, ``m_major`` or ``128x4``.
        target: The default runs wherever `x` is.
    """
    options = (format, rule, rounding, global_scale is not None, scale_layout)
    if type(x) is Traced:
        return cast(QTensor, Requantized(x, options, global_scale))
    place = locate("x", x)
    shape = x.shape
    key = (place, x.dtype, shape[1:], options, target)
    try:
        launch, encoder = _quantizers[key]
    except (KeyError, TypeError):
        function, element = Function("quantize"), find_wide("the dtype of x", x.dtype)
        values = function.argument("x", (None, check_matrix("x", shape)[1]), element.ir)
        source, encoder = finish_quantized(function, values, options)
        launch = make_own_launcher(source, place, target)
        _quantizers[key] = launch, encoder

    if global_scale is None:
        return encoder.wrap(shape[0], launch((x,)), None)
    given = GlobalScale.read(global_scale, place)
    return encoder.wrap(shape[0], launch((x, usable_view(given.matrix))), given)


def dequantize(tensor: QTensor, dtype: Any = "f32", *, target: str = "auto") -> Array:
    """Return the values that a `QTensor` stands for.

    Args:
        tensor: The quantized matrix.
        dtype: ``f32``, ``bf16`` or ``f16``, by name or as any library's dtype.
        target: The default runs wherever `tensor` is.
    """
    if not isinstance(tensor, QTensor):
        raise Error(f"dequantize takes a QTensor, not {type(tensor).__name__}")
    key = (tensor._key, dtype, target)
    try:
        launch = _dequantizers[key]
    except (KeyError, TypeError):
        function = Function("dequantize")
        operand = function.operand("tensor", tensor._storage)
        source = function.finish(function.dequantize(operand, find_wide("dtype", dtype)))
        launch = _dequantizers[key] = make_own_launcher(source, tensor._place, target)
    return launch(tensor._views or tensor._make_views())
