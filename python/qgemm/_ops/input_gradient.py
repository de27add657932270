"""`input_gradient`: the product with W in place of W transposed."""

from typing import Any

from .. import _native
from .._arrays.devices import Array, check_together, locate
from .._formats.number_types import find_wide
from .._ir.transposed import TransposingFunction, TransposingGroupedFunction
from .._native import Error
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from .._runtime.cache import kernels
from .._runtime.programs import Rules, make_own_launcher
from .._tracing.trace import Groups
from .fused_matmul import Options, read_operand
from .grouped_matmul import read_groups
from .operands import OPERAND_NAMES, find_device, find_storage


def input_gradient(
    gradient: Array,
    w: QTensor | Array,
    *,
    offsets: Array | None = None,
    counts: Array | None = None,
    out_dtype: Any = "f32",
    target: str = "auto",
    exact_decode: bool = True,
) -> Any:
    """Return ``gradient[M,N] x w[N,K]``, which is the gradient of `a` in ``matmul(a, w)``.

    The kernel reads the bytes of `w` as they are, prepacked or not.

    Args:
        gradient: That of the product, in f32, bf16 or f16.
        w: The weights, or the experts of `grouped_matmul`.
        offsets: As for `grouped_matmul`. Rows in no group are zero.
        counts: Likewise.
        out_dtype: As for `matmul`.
        target: Likewise.
        exact_decode: Likewise.
    """
    options = Options(out_dtype, target, None, None, False, exact_decode, "f32")
    is_grouped = offsets is not None or counts is not None
    if isinstance(w, PermutedQTensor) and not is_grouped:
        given = {"out_dtype": out_dtype, "target": target, "exact_decode": exact_decode}
        return w.unsort(input_gradient(gradient, w.sorted, **given))
    device = locate("gradient", gradient)
    check_together("gradient", device, "w", find_device("w", w))
    groups = read_groups(gradient, offsets, counts) if is_grouped else None
    _check_shapes(tuple(gradient.shape), tuple(w.shape), groups)
    w_key, arrays = read_operand("w", w, groups)
    operands = (device, gradient.dtype, w_key, w.shape, groups and groups.name)
    key = ("input_gradient", *operands, options)
    try:
        launch = kernels[key]
    except (KeyError, TypeError):
        launch = kernels.add(key, _make_launcher(gradient, w, groups, options))
    return launch((groups.bounds, gradient, *arrays) if groups else (gradient, *arrays))


def _check_shapes(gradient: tuple[int, ...], w: tuple[int, ...], groups: Groups | None) -> None:
    experts = (groups.size,) if groups else ()
    stack = experts if groups and groups.is_masked else ()
    is_w_right = len(w) >= 2 and w[:-2] == experts
    if not is_w_right or gradient[:-2] != stack or gradient[len(stack) + 1 :] != w[-2:-1]:
        first, second = ("".join(f"{size}, " for size in each) for each in (stack, experts))
        raise Error(
            f"gradient has shape {gradient} and w has shape {w}, "
            f"but they must be ({first}M, N) and ({second}N, K)"
        )


def _make_launcher(
    gradient: Array, w: QTensor | Array, groups: Groups | None, options: Options
) -> "_native.Launcher":
    function = (
        TransposingGroupedFunction(groups, leaves_rest=False)
        if groups
        else TransposingFunction("input_gradient")
    )
    function.product_attributes = options.list_attributes()
    lhs = function.operand("a", find_storage("gradient", gradient))
    rhs = function.transposed_operand("w", find_storage("w", w), w.shape[-2])
    source = function.finish(function.matmul(lhs, rhs, find_wide("out_dtype", options.out_dtype)))
    device, rules = locate("gradient", gradient), Rules(is_row_local=not groups)
    return make_own_launcher(source, device, options.target, operands=OPERAND_NAMES, rules=rules)
