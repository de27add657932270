"""`matmul`. A warm call is one dictionary lookup and one native call."""

from typing import Any

from numpy import ndarray

from . import _native
from ._checks import check_matrix
from ._formats import Format, as_format
from ._ir import Function
from ._native import Error
from ._places import Array, Place, check_together, locate, usable_view
from ._program import make_own_launcher
from ._storage import Storage
from ._tensor import QTensor
from ._types import NumberType, find_wide

_launchers: dict[tuple[object, ...], "_native.Launcher"] = {}


def matmul(
    a: QTensor | Array,
    w: QTensor | Array,
    *,
    out_dtype: Any = None,
    out: Array | None = None,
    target: str = "auto",
    schedule: str | None = None,
    quantize: Format | str | None = None,
) -> Array:
    """Return ``a[M,K] x w[N,K]^T``, as an array of the same library and device as `a`.

    The first call with given formats, N and K compiles. A new M does not.

    Args:
        a: The activations: a `QTensor`, or a matrix of f32, bf16 or f16.
        w: The weights, likewise.
        out_dtype: ``f32``, ``bf16`` or ``f16``, by name or as any library's dtype. The default is
            that of `out`, or else ``f32``.
        out: An array to overwrite and return. It must not overlap an input.
        target: One of `targets()`, ``cpu`` or ``cuda``. The default runs wherever the arrays are.
        schedule: A hint to the compiler, as ``qgemm-run --explain`` prints it.
        quantize: A format that `a` is quantized to on the way in.
    """
    a_key: object
    w_key: object
    arguments: tuple[Any, ...]
    if type(a) is ndarray:
        a_key, arguments = a.dtype, (a,)
    elif isinstance(a, QTensor):
        a_key, arguments = a._key, a._views or a._make_views()
    else:
        a_key, arguments = (locate("a", a), a.dtype), (a,)
    if isinstance(w, QTensor):
        w_key, w_shape = w._key, w._shape
        arguments += w._views or w._make_views()
    else:
        w_key, w_shape = (locate("w", w), w.dtype), w.shape
        arguments += (usable_view(w),)
    out_key = None if out is None else (locate("out", out), out.dtype)

    key = (a_key, w_key, w_shape, out_key, out_dtype, target, schedule, quantize)
    try:
        launch = _launchers[key]
    except (KeyError, TypeError):
        launch = _launchers[key] = _make_launcher(a, w, out_dtype, out, target, schedule, quantize)
    try:
        return launch(arguments, out)
    except Error:
        # The kernel checks shapes too, but cannot say as well what is wrong with them.
        _check_shapes(a, w)
        raise


def _check_shapes(a: QTensor | Array, w: QTensor | Array) -> None:
    a_shape, w_shape = check_matrix("a", a.shape), check_matrix("w", w.shape)
    if a_shape[1] != w_shape[1]:
        raise Error(
            f"a has shape {a_shape} and w has shape {w_shape}, but they must be (M, K) and (N, K)"
        ) from None


def _describe(what: str, operand: QTensor | Array) -> tuple[Place, Storage]:
    if isinstance(operand, QTensor):
        return operand._place, operand._storage
    element = find_wide(f"the dtype of {what}", operand.dtype)
    return locate(what, operand), Storage.plain(element, operand.shape[1])


def _choose_result(out_dtype: Any, out: Array | None, place: Place) -> NumberType:
    if out is None:
        return find_wide("out_dtype", "f32" if out_dtype is None else out_dtype)
    if locate("out", out) is not place:
        raise Error(f"out is in {locate('out', out)}, but a is in {place}")
    if not place.is_mutable:
        raise Error(f"out is read-only, as all arrays of {place.library} are")
    result = find_wide("the dtype of out", out.dtype)
    if out_dtype is not None and (wanted := find_wide("out_dtype", out_dtype)) != result:
        raise Error(f"out holds {result.ir}, but out_dtype is {wanted.ir}")
    return result


def _make_launcher(
    a: QTensor | Array,
    w: QTensor | Array,
    out_dtype: Any,
    out: Array | None,
    target: str,
    schedule: str | None,
    quantize: Format | str | None,
) -> "_native.Launcher":
    _check_shapes(a, w)
    (place, a_storage), (w_place, w_storage) = _describe("a", a), _describe("w", w)
    check_together("a", place, "w", w_place)

    function = Function("matmul")
    lhs = function.operand("a", a_storage)
    rhs = function.operand("w", w_storage, w.shape[0])
    if quantize is not None:
        if isinstance(a, QTensor):
            raise Error(f"quantize is given, but a is quantized already, to {a.format}")
        format = as_format(quantize)
        lhs = function.quantize(lhs.data, Storage.quantized(format, a_storage.columns), format.rule)
    source = function.finish(function.matmul(lhs, rhs, _choose_result(out_dtype, out, place)))
    return make_own_launcher(source, place, target, schedule)
