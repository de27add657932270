"""`grouped_matmul`."""

from collections.abc import Callable
from typing import Any

from .. import _native
from .._arrays.devices import Array, check_together, locate
from .._checks import check_integer
from .._formats.format import Format, as_format
from .._formats.number_types import name_dtype
from .._native import MAX_GROUPS, Error
from .._qtensor.tensor import QTensor
from .._tracing.trace import Groups, find_operation
from .batched_matmul import multiply_each
from .fused_matmul import Options, multiply
from .operands import find_device


def grouped_matmul(
    a: Any,
    experts: Any,
    *,
    offsets: Array | None = None,
    counts: Array | None = None,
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
    """Multiply each group of the rows of `a` by its own expert, transposed, in one launch.

    The groups are read where the arrays are, so a call on a GPU does not wait for the host.
    Given a list of activations and one of weights, each pair with its own M, N and K, it returns
    a list of their products.

    Args:
        a: The activations, as for `matmul`: ``[rows, K]`` with `offsets`, and
            ``[G, capacity, K]`` with `counts`.
        experts: The weights, ``[G, N, K]``; or a tuple of two, whose products `epilogue` joins.
        offsets: ``[G]`` of int32: the row at which each group ends, and the next one starts.
        counts: ``[G]`` of int32: how many of its first rows each matrix of `a` uses.
        out_dtype: As for `matmul`.
        out: An array to write to and return, with rows or columns contiguous. Its rows in no
            group keep their values. Without it they are zero.
        target: As for `matmul`.
        schedule: As for `matmul`.
        quantize: As for `matmul`. A block must lie within one row.
        epilogue: As for `matmul`. An array with three axes has a matrix for each group, so
            ``bias[:, None, :]`` is a bias for each expert.
        out_format: As for `matmul`. A block must lie within one row.
        batch_invariant: As for `matmul`, and whatever the groups are.
        exact_decode: As for `matmul`.
        accumulate: As for `matmul`.
    """
    options = Options(
        out_dtype, target, schedule, quantize, batch_invariant, exact_decode, accumulate
    )
    if record := find_operation("grouped_matmul"):
        return record(a, experts, offsets, counts, epilogue, out_format, out, options)
    if isinstance(a, list):
        others = {"offsets": offsets, "counts": counts, "out": out, "epilogue": epilogue}
        for name, value in (others | {"out_format": out_format}).items():
            if value is not None:
                raise Error(f"{name} is given, but a list of problems takes none")
        return multiply_each(a, experts, options)
    groups = read_groups(a, offsets, counts)
    for weight in experts if isinstance(experts, tuple) else (experts,):
        _check_operands(a, weight, groups)
    if quantize is not None:
        _check_block("quantize", as_format(quantize).block[0])
    if out is None:
        return multiply(a, experts, epilogue, out_format, None, options, groups)

    device = locate("out", out)
    if _native.is_usable(device.view(out)) or out.ndim < 2:
        return multiply(a, experts, epilogue, out_format, out, options, groups)
    if _native.is_usable(device.view(columns := out.swapaxes(-1, -2))):
        groups = groups._replace(is_column_major=True)
        multiply(a, experts, epilogue, out_format, columns, options, groups)
    else:
        # The copy brings back the rows in no group.
        copy = multiply(a, experts, epilogue, out_format, device.copy(out), options, groups)
        if device.track_call:
            device.track_call((copy,), (out,), True)
        try:
            device.assign(out, copy)
        except (ValueError, RuntimeError) as error:
            raise Error(f"out cannot be written: {error}") from error
    return out


def read_groups(a: QTensor | Array, offsets: Array | None, counts: Array | None) -> Groups:
    """Check the one of `offsets` and `counts` that is given."""
    if (offsets is None) == (counts is None):
        raise Error("exactly one of offsets and counts must be given")
    name, bounds = ("offsets", offsets) if counts is None else ("counts", counts)
    check_together(name, locate(name, bounds), "a", find_device("a", a))
    assert bounds is not None
    if name_dtype(bounds.dtype) != "int32" or bounds.ndim != 1:
        raise Error(
            f"{name} holds {name_dtype(bounds.dtype)} and has shape {tuple(bounds.shape)}, "
            "but must be a vector of int32"
        )
    return Groups(name, bounds, check_integer(f"the length of {name}", len(bounds), 1, MAX_GROUPS))


def _check_operands(a: QTensor | Array, experts: QTensor | Array, groups: Groups) -> None:
    check_together("a", find_device("a", a), "experts", find_device("experts", experts))
    a_shape, shape = tuple(a.shape), tuple(experts.shape)
    stack = (groups.size,) if groups.is_masked else ()
    if (
        len(shape) != 3
        or shape[0] != groups.size
        or a_shape[:-2] != stack
        or a_shape[len(stack) + 1 :] != shape[2:]
    ):
        wanted = f"({groups.size}, capacity, K)" if stack else "(rows, K)"
        raise Error(
            f"a has shape {a_shape} and experts has shape {shape}, but with {groups.size} "
            f"{groups.name} they must be {wanted} and ({groups.size}, N, K)"
        )
    if not isinstance(a, QTensor):
        return
    if a._storage.fixed_rows:
        raise Error("a is prepacked, so its rows cannot be cut into groups")
    if a._storage.block[0] is not None:
        _check_block("a", a._storage.block[0])


def _check_block(what: str, rows: int | None) -> None:
    if rows != 1:
        raise Error(f"a block of {what} spans {rows or 'all'} rows, but groups end at any row")
