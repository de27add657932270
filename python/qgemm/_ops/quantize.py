"""`quantize` and `dequantize`."""

import functools
from typing import Any, cast

import numpy as np

from .._arrays.devices import Array, align_rows, locate
from .._arrays.stacks import count_matrices, stack, take
from .._checks import check_choice, check_matrix
from .._formats.format import Format, as_format
from .._formats.number_types import find_wide
from .._formats.scale_rules import RULES
from .._ir.builder import Function
from .._native import Error
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import rebuild, to_numpy
from .._runtime.cache import kernels
from .._runtime.programs import FIRST_RESULT, make_own_launcher
from .._tracing.trace import find_operation
from .._tracing.values import Requantized, Traced, get_trace, read_number
from .quantized_result import Encoder, GlobalScale, check_options, finish_quantized
from .relayout import to_plain
from .search import search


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
        x: The matrix, or a stack of matrices that are quantized one by one.
        format: A `Format`, or the name of a preset.
        rule: How blocks get their scales, in place of the format's own rule.
        rounding: ``nearest_even`` or ``nearest_toward_zero``.
        global_scale: For the rule ``nvfp4``, which otherwise finds it from the whole of `x`.
        scale_layout: ``row_major``, ``m_major`` or ``128x4``.
        target: The default runs wherever `x` is.
    """
    options = (format, rule, rounding, global_scale is not None, scale_layout)
    if type(x) is Traced:
        if record := find_operation("quantize"):
            return cast(QTensor, record(x, options, global_scale, target))
        if global_scale is not None and not np.isscalar(global_scale):
            locate("global_scale", global_scale)
            global_scale = get_trace("quantize").captures.hold(global_scale)
        return cast(QTensor, Requantized(read_number("quantize", x), options, global_scale))
    device = locate("x", x)
    shape = x.shape
    if len(shape) == 3:
        return _quantize_stack(x, format, rule, rounding, global_scale, scale_layout, target)
    key = ("quantize", device, x.dtype, shape[1:], options, target)
    encoder: Encoder
    try:
        launch, encoder = kernels[key]
    except (KeyError, TypeError):
        format, rule = check_options(options)
        if RULES[rule].is_search:
            return _search(x, format, rule, rounding, global_scale, scale_layout)
        function, element = Function("quantize"), find_wide("the dtype of x", x.dtype)
        values = function.argument("x", (None, check_matrix("x", shape)[1]), element.ir)
        source, encoder = finish_quantized(function, values, options)
        launch = make_own_launcher(source, device, target, operands=[FIRST_RESULT])
        kernels.add(key, (launch, encoder))

    if global_scale is None:
        return encoder.wrap(shape[0], launch((x,)), None)
    given = GlobalScale.read(global_scale, device)
    return encoder.wrap(shape[0], launch((x, given.matrix)), given)


def _search(
    x: Array, format: Format, rule: str, rounding: str, global_scale: Any, scale_layout: str
) -> QTensor:
    check_choice(f"the rounding of the rule {rule}", rounding, ["nearest_even"])
    if global_scale is not None:
        given = GlobalScale.read(global_scale, locate("x", x))
        global_scale = float(to_numpy(given.array).item())
    return to_plain(search(x, format, rule, global_scale), scale_layout)


def _quantize_stack(
    x: Array,
    format: Format | str,
    rule: str | None,
    rounding: str,
    global_scale: Any,
    scale_layout: str,
    target: str,
) -> QTensor:
    count, (_, rows, columns) = count_matrices("x", x.shape), x.shape
    run = functools.partial(
        quantize,
        format=format,
        rule=rule,
        rounding=rounding,
        scale_layout=scale_layout,
        target=target,
    )
    format = as_format(format)
    height = format.block[0]
    is_local = not RULES[check_choice("rule", rule or format.rule, RULES)].has_global_scale
    if height and rows % height == 0 and is_local and scale_layout == "row_major":
        # No block spans two matrices, so one launch does them all.
        first = run(x.reshape(count * rows, columns), global_scale=global_scale)
        arrays = [each.reshape(count, len(each) // count, each.shape[1]) for each in first._arrays]
    else:
        parts = [
            run(x[index], global_scale=take("global_scale", global_scale, count, index))
            for index in range(count)
        ]
        first = parts[0]
        arrays = [stack(each) for each in zip(*(part._arrays for part in parts), strict=True)]
        arrays[0] = align_rows(arrays[0])
    return rebuild(format, first._storage, rows, arrays, None)


def dequantize(tensor: QTensor, dtype: Any = "f32", *, target: str = "auto") -> Array:
    """Return the values that a `QTensor` stands for.

    Args:
        tensor: The quantized matrix.
        dtype: ``f32``, ``bf16`` or ``f16``, by name or as any library's dtype.
        target: The default runs wherever `tensor` is.
    """
    if not isinstance(tensor, QTensor):
        if record := find_operation("dequantize"):
            return record(tensor, dtype, target)
        raise Error(f"dequantize takes a QTensor, not {type(tensor).__name__}")
    if len(tensor._shape) == 3:
        return stack([dequantize(tensor[i], dtype, target=target) for i in range(tensor.shape[0])])
    if isinstance(tensor, PermutedQTensor):
        return tensor.unsort(dequantize(tensor.sorted, dtype, target=target))
    key = ("dequantize", tensor._key, dtype, target)
    try:
        launch = kernels[key]
    except (KeyError, TypeError):
        function = Function("dequantize")
        operand = function.operand("tensor", tensor._storage)
        source = function.finish(function.dequantize(operand, find_wide("dtype", dtype)))
        launch = kernels.add(key, make_own_launcher(source, tensor._device, target))
    return launch(tensor._views or tensor._make_arguments())
