"""`quantize` and `dequantize`."""

import dataclasses
import numbers
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._checks import check_choice, check_matrix
from ._formats import Format, as_format
from ._ir import Function
from ._native import Error
from ._places import Array, Place, locate, usable_view
from ._program import make_own_launcher
from ._rules import RULES
from ._storage import SCALE_LAYOUTS, Storage
from ._tensor import QTensor, as_array, assemble, read_global_scale
from ._types import WIDE, find_wide

_ROUNDINGS = ("nearest_even", "nearest_toward_zero")
_FLOAT32_TINY = float(np.finfo(np.float32).tiny)


class _Quantizer(NamedTuple):
    launch: "_native.Launcher"
    format: Format
    storage: Storage


_quantizers: dict[tuple[object, ...], _Quantizer] = {}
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

    Args:
        x: The matrix.
        format: A `Format`, or the name of a preset.
        rule: How blocks get their scales, in place of the format's own rule.
        rounding: ``nearest_even`` or ``nearest_toward_zero``.
        global_scale: For the rule ``nvfp4``, which otherwise finds it from the whole of `x`.
        scale_layout: ``row_major``, ``m_major`` or ``128x4``.
        target: The default runs wherever `x` is.
    """
    place = locate("x", x)
    shape = x.shape
    options = (format, rule, rounding, global_scale is not None, scale_layout, target)
    key = (place, x.dtype, shape[1:], options)
    try:
        quantizer = _quantizers[key]
    except (KeyError, TypeError):
        quantizer = _quantizers[key] = _make_quantizer(x, place, *options)

    if global_scale is None:
        arrays = quantizer.launch((x,))
        if quantizer.storage.has_global_scale:
            global_scale = arrays[2].reshape(())
    else:
        if isinstance(global_scale, numbers.Real) and global_scale < _FLOAT32_TINY:
            raise Error(f"global_scale is {global_scale}, but must be a positive, normal f32")
        global_scale = as_array("global_scale", global_scale, place)
        matrix = read_global_scale(global_scale)
        arrays = (*quantizer.launch((x, usable_view(matrix))), matrix)

    scale = arrays[1]
    if scale_layout != "row_major":
        scale = scale.T if scale_layout == "m_major" else scale.reshape(-1)
    given = (arrays[0], scale, None, global_scale)
    return assemble(quantizer.format, quantizer.storage, shape[0], arrays, given)


def _make_quantizer(
    x: Array,
    place: Place,
    format: Format | str,
    rule: str | None,
    rounding: str,
    is_global_given: bool,
    scale_layout: str,
    target: str,
) -> _Quantizer:
    format = as_format(format)
    rule = format.rule if rule is None else check_choice("rule", rule, RULES)
    # This checks that the rule suits the format. The result keeps the format that was asked for.
    dataclasses.replace(format, rule=rule)
    if is_global_given and not RULES[rule].has_global_scale:
        raise Error(f"global_scale is given, but the rule {rule} of {format} has none")
    check_choice("rounding", rounding, _ROUNDINGS)
    _, columns = check_matrix("x", x.shape)
    storage = Storage.quantized(format, columns)._replace(
        scale_layout=check_choice("scale_layout", scale_layout, SCALE_LAYOUTS),
        has_global_scale=RULES[rule].has_global_scale,
    )

    function = Function("quantize")
    values = function.argument("x", (None, columns), find_wide("the dtype of x", x.dtype).ir)
    given = function.argument("global_scale", (1, 1), WIDE["f32"].ir) if is_global_given else None
    result = function.quantize(values, storage, rule, rounding, given)
    assert result.scale
    results = [
        function.pack_data(result.data, storage),
        function.pack_scale(result.scale, scale_layout),
    ]
    if result.global_scale and not given:
        results.append(result.global_scale)
    return _Quantizer(make_own_launcher(function.finish(*results), place, target), format, storage)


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
