"""`weight_gradient`: the product that sums over the rows of both operands."""

import itertools
from typing import Any

from .. import _native
from .._arrays.devices import Array, check_together, locate
from .._arrays.stacks import stack
from .._checks import check_matrix
from .._formats.format import Format, as_format
from .._formats.number_types import find_wide
from .._formats.storage import Storage
from .._ir.transposed import TransposingFunction
from .._native import Error
from .._qtensor.transfer import to_numpy
from .._runtime.cache import kernels
from .._runtime.programs import make_own_launcher
from .grouped_matmul import read_groups
from .operands import find_storage


def weight_gradient(
    gradient: Array,
    a: Array,
    *,
    offsets: Array | None = None,
    quantize: Format | str | None = None,
    out_dtype: Any = "f32",
    target: str = "auto",
) -> Any:
    """Return ``gradient[M,N]^T x a[M,K]``, which is the gradient of `w` in ``matmul(a, w)``.

    The first call with given formats, N and K compiles. A new M does not.

    Args:
        gradient: That of the product, in f32, bf16 or f16.
        a: The activations, likewise.
        offsets: As for `grouped_matmul`, which makes the result ``[G, N, K]``. They are read on
            the host, and each group is a call of its own.
        quantize: A format that the transposes of both operands are quantized to. So a block of
            ``fp8_1x128`` is 128 rows of one column, counted from the start of each group.
        out_dtype: As for `matmul`.
        target: Likewise.
    """
    device = locate("gradient", gradient)
    check_together("gradient", device, "a", locate("a", a))
    shapes = check_matrix("gradient", gradient.shape), check_matrix("a", a.shape)
    (rows, outputs), (other_rows, inputs) = shapes
    if rows != other_rows:
        raise Error(f"gradient and a have shapes {shapes}, but must be (M, N) and (M, K)")
    options = (quantize, out_dtype, target)
    key = ("weight_gradient", device, gradient.dtype, a.dtype, outputs, inputs, options)
    try:
        launch = kernels[key]
    except (KeyError, TypeError):
        launch = kernels.add(key, _make_launcher(gradient, a, *options))
    if offsets is None:
        return launch((gradient, a))

    ends = to_numpy(read_groups(gradient, offsets, None).bounds).tolist()
    spans = list(itertools.pairwise([0, *ends]))
    if any(not start <= end <= rows for start, end in spans):
        raise Error(f"offsets are {ends}, but must not fall, and must be from 0 to {rows}")
    groups = [(gradient[start:end], a[start:end]) for start, end in spans]
    if not device.is_mutable:
        return stack([launch(group) for group in groups])
    dtype = device.dtype(find_wide("out_dtype", out_dtype).dtype)
    result = device.empty((len(groups), outputs, inputs), dtype)
    for index, group in enumerate(groups):
        launch(group, result[index])
    return result


def _make_launcher(
    gradient: Array, a: Array, quantize: Format | str | None, out_dtype: Any, target: str
) -> "_native.Launcher":
    function = TransposingFunction("weight_gradient")
    sides = [
        function.transposed_operand(name, find_storage(name, each), None)
        for name, each in [("gradient", gradient), ("a", a)]
    ]
    if quantize is not None:
        format = as_format(quantize)
        storage = Storage.quantized(format, 0)
        sides = [function.quantize(side.data, storage, format.rule) for side in sides]
    source = function.finish(function.matmul(sides[0], sides[1], find_wide("out_dtype", out_dtype)))
    return make_own_launcher(source, locate("gradient", gradient), target)
