"""`matmul`. A warm call is at most one dictionary lookup and one native call."""

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from .. import _native
from .._arrays.devices import VIEW, Array, locate
from .._formats.format import Format
from .._ir.builder import Function
from .._native import Error, remember_call, repeat_call
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from .._runtime.cache import kernels
from .._runtime.programs import make_own_launcher
from .._tracing.trace import current, find_operation
from .fused_matmul import Options, multiply
from .operands import (
    OPERAND_NAMES,
    check_shapes,
    choose_result,
    find_device,
    is_column_major,
    write_products,
)
from .rules import describe_product


def matmul(
    a: QTensor | Array,
    w: QTensor | Array,
    *,
    out_dtype: Any = None,
    out: Array | None = None,
    target: str = "auto",
    schedule: str | None = None,
    quantize: Format | str | None = None,
    epilogue: Callable[..., Any] | None = None,
    out_format: Format | str | None = None,
    batch_invariant: bool = False,
    exact_decode: bool = True,
    accumulate: str = "f32",
) -> Any:
    """Return ``a[M,K] x w[N,K]^T``, as an array of the same library and device as `a`.

    The first call with given formats, N and K compiles. A new M does not.

    Args:
        a: The activations: a `QTensor`, or a matrix of f32, bf16 or f16.
        w: The weights, likewise; or a tuple of two, whose products `epilogue` joins.
        out_dtype: ``f32``, ``bf16`` or ``f16``, by name or as any library's dtype. The default is
            that of `out`, or else ``f32``.
        out: An array to overwrite and return. It must not overlap an input.
        target: One of `targets()`, ``cpu`` or ``cuda``. The default runs wherever the arrays are.
        schedule: A hint to the compiler, as ``qgemm-run --explain`` prints it.
        quantize: A format that `a` is quantized to on the way in.
        epilogue: An elementwise function of each weight's f32 product, to run in the same kernel.
            The arrays and numbers that it refers to are read in every call. It may end in
            `quantize`, which makes the result a `QTensor`.
        out_format: A format that the result is quantized to, which makes it a `QTensor`.
        batch_invariant: Whether a row of the result must have the same bytes whatever M is, and
            wherever the row is in `a`.
        exact_decode: False lets a weight times its scale round to the activations' 16-bit type.
        accumulate: ``f16`` lets a GPU sum up to 128 products in f16, if one side is f16.
    """
    recent = None
    if type(w) is QTensor and epilogue is None and out_format is None and current.get() is None:
        if type(a) is ndarray and w._views:
            recent = (
                w._key,
                w._shape,
                out_dtype,
                target,
                schedule,
                quantize,
                batch_invariant,
                exact_decode,
                accumulate,
            )
            try:
                if (result := repeat_call(recent, a, out, w._views)) is not None:
                    return result
            except Error:
                check_shapes(a, w)
                raise
    else:
        given = Options(
            out_dtype, target, schedule, quantize, batch_invariant, exact_decode, accumulate
        )
        if record := find_operation("matmul"):
            return record(a, w, epilogue, out_format, out, given)
        if isinstance(w, PermutedQTensor):
            a, w = w.sort(a), w.sorted
        if epilogue is not None or out_format is not None or type(w) is tuple:
            return multiply(a, w, epilogue, out_format, out, given)

    a_key: object
    w_key: object
    arguments: tuple[Any, ...]
    weights: tuple[Any, ...]
    if type(a) is ndarray:
        a_key, arguments = a.dtype, (a,)
    elif isinstance(a, QTensor):
        a_key, arguments = a._key, a._views or a._make_arguments()
    else:
        a_key, arguments = (locate("a", a), a.dtype), (a,)
    if isinstance(w, QTensor):
        w_key, w_shape, weights = w._key, w._shape, w._views or w._make_arguments()
    else:
        w_key, w_shape, weights = (locate("w", w), w.dtype), w.shape, (w,)
    is_transposed = type(weights[0]) is not VIEW and is_column_major(w)
    if is_transposed:
        data: Array = weights[0]
        w_key, weights = (w_key, "transposed"), (data.T, *weights[1:])
    arguments += weights
    out_key: object = None
    if out is not None:
        out_key = out.dtype if type(out) is ndarray else (locate("out", out), out.dtype)

    key = (
        "matmul",
        a_key,
        w_key,
        w_shape,
        out_key,
        out_dtype,
        target,
        schedule,
        # A format equals its name, which is hashed without running Python.
        quantize._name if type(quantize) is Format else quantize,
        batch_invariant,
        exact_decode,
        accumulate,
    )
    try:
        launch = kernels[key]
    except (KeyError, TypeError):
        given = Options(
            out_dtype, target, schedule, quantize, batch_invariant, exact_decode, accumulate
        )
        launch = kernels.add(key, _make_launcher(a, w, out, given, is_transposed))
    if recent:
        remember_call(recent, a, out, launch)
    try:
        return launch(arguments, out)
    except Error:
        # The kernel checks shapes too, but cannot say as well what is wrong with them.
        check_shapes(a, w)
        raise


def _make_launcher(
    a: QTensor | Array,
    w: QTensor | Array,
    out: Array | None,
    options: Options,
    is_transposed: bool = False,
) -> "_native.Launcher":
    device, function = find_device("a", a), Function("matmul")
    function.product_attributes = options.list_attributes()
    result = choose_result(options.out_dtype, out, device)
    products = write_products(
        function, a, [w], options.quantize, result, is_transposed=is_transposed
    )
    source = function.finish(*products)
    rules = describe_product(a, w, options.quantize, options.target)
    return make_own_launcher(source, device, options.target, options.schedule, OPERAND_NAMES, rules)
