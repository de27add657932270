"""`weight_gradient`: the product that sums over the rows of both operands."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._arrays.devices import Array, Device, check_together, locate
from .._arrays.stacks import stack
from .._checks import check_matrix
from .._formats.format import Format, as_format
from .._formats.number_types import find_wide
from .._formats.storage import Storage
from .._ir.operand import Matrix, Operand
from .._ir.transposed import TransposingFunction
from .._native import MAX_PROBLEMS, Error
from .._qtensor.transfer import to_numpy
from .._runtime.cache import kernels
from .._runtime.programs import make_own_launcher
from .grouped_matmul import read_groups
from .operands import choose_scale_layout, find_storage


class _Options(NamedTuple):
    quantize: Format | str | None
    out_dtype: Any
    target: str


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

    The first call with given formats, N, K and number of groups compiles. A new M does not.

    Args:
        gradient: That of the product, in f32, bf16 or f16.
        a: The activations, likewise.
        offsets: As for `grouped_matmul`, which makes the result ``[G, N, K]``. They are read on
            the host, so a GPU call waits for them unless they are in the host's memory.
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
    options = _Options(quantize, out_dtype, target)
    if offsets is None:
        return _launch([(gradient, a)], options)

    is_on_host = locate("offsets", offsets).gpu is None
    ends = to_numpy(read_groups(offsets if is_on_host else gradient, offsets, None).bounds).tolist()
    spans = list(itertools.pairwise([0, *ends]))
    if any(not start <= end <= rows for start, end in spans):
        raise Error(f"offsets are {ends}, but must not fall, and must be from 0 to {rows}")
    groups = [(gradient[start:end], a[start:end]) for start, end in spans]
    launches = [slice(first, first + MAX_PROBLEMS) for first in range(0, len(groups), MAX_PROBLEMS)]
    if not device.is_mutable:
        found = [_launch(groups[each], options) for each in launches]
        return stack(
            [one for each in found for one in (each if isinstance(each, tuple) else [each])]
        )
    dtype = device.dtype(find_wide("out_dtype", out_dtype).dtype)
    result = device.empty((len(groups), outputs, inputs), dtype)
    outs = tuple(result[index] for index in range(len(groups)))
    for each in launches:
        _launch(groups[each], options, outs[each] if len(outs[each]) > 1 else outs[each.start])
    return result


def _launch(groups: Sequence[tuple[Array, Array]], options: _Options, out: Any = None) -> Any:
    """Multiply each group's two operands. Several groups have a tuple of results."""
    gradient, a = groups[0]
    device = locate("gradient", gradient)
    operands = (device, gradient.dtype, a.dtype, gradient.shape[1], a.shape[1], len(groups))
    key = ("weight_gradient", *operands, options)
    try:
        launch = kernels[key]
    except (KeyError, TypeError):
        source = _write(gradient, a, len(groups), options)
        launch = kernels.add(key, make_own_launcher(source, device, options.target))
    return launch(tuple(itertools.chain.from_iterable(groups)), out)


def _write(gradient: Array, a: Array, groups: int, options: _Options) -> str:
    function, device = TransposingFunction("weight_gradient"), locate("gradient", gradient)
    suffixes = range(groups) if groups > 1 else [""]
    sides = [
        function.transposed_operand(f"{name}{suffix}", find_storage(name, each), None)
        for suffix in suffixes
        for name, each in [("gradient", gradient), ("a", a)]
    ]
    if groups == 1:
        return function.finish(_multiply(function, sides, device, options))

    region = TransposingFunction("region", prefix="v")
    own = [
        side._replace(data=region.argument(name, side.data.shape, side.data.element))
        for name, side in zip(("gradient", "a"), sides, strict=False)
    ]
    product = _multiply(region, own, device, options)
    inputs = [side.data for side in sides]
    return function.finish(*function.add_batch(region, inputs, product, [product.shape] * groups))


def _multiply(
    function: TransposingFunction, sides: Sequence[Operand], device: Device, options: _Options
) -> Matrix:
    if options.quantize is not None:
        format = as_format(options.quantize)
        storage, layout = Storage.quantized(format, 0), choose_scale_layout(device, format)
        sides = [
            function.store_scale(function.quantize(side.data, storage, format.rule), layout)
            for side in sides
        ]
    return function.matmul(sides[0], sides[1], find_wide("out_dtype", options.out_dtype))
