"""Functions that are written in `jit`. Inside a traced function, each becomes part of that."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._arrays.devices import Array
from .._checks import check_choice, check_integer
from .._formats.format import Format
from .._formats.number_types import find_wide
from .._native import MAX_GROUPS, Error
from .._ops.grouped_matmul import grouped_matmul
from .._ops.matmul import matmul
from .._qtensor.tensor import QTensor
from .._tracing import functions
from .._tracing.functions import ACTIVATIONS
from .._tracing.trace import Step
from .._tracing.values import Traced, cast, read_number, refuse
from . import arrays, indices
from .arrays import as_traced, check_last_axis, find_dtype
from .function import jit
from .trace import count_rows, get_function_trace, traces

_HADAMARD_SIZES = (16, 32, 64, 128)


@jit
def rms_norm(x: Array, gain: Array | None = None, eps: float = 1e-6) -> Array:
    """Return ``x * rsqrt(mean(x * x) + eps) * gain`` along the last axis.

    It is computed in f32, and rounded once to the dtype of `x`.
    """
    x = as_traced("rms_norm", x)
    if not isinstance(eps, numbers.Real) or eps < 0:
        raise Error(f"eps is {eps!r}, but must be a number that is not negative")
    wide = x.astype("f32")
    y = wide * functions.rsqrt((wide * wide).mean(axis=-1, keepdims=True) + eps)
    return cast(y if gain is None else y * gain, find_dtype(x))


def _check_width(name: str, x: Traced, normalized_shape: Sequence[int]) -> None:
    if tuple(normalized_shape) != x.shape[-1:]:
        refuse(f"{name} of shape {x.shape} over {tuple(normalized_shape)}")


@traces("foreign rms_norm")
def _foreign_rms_norm(x: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
    _check_width("rms_norm", x, normalized_shape)
    if eps is None:
        refuse("rms_norm without eps")
    return rms_norm(x, weight, eps)


@traces("foreign layer_norm")
def _foreign_layer_norm(
    x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Traced:
    _check_width("layer_norm", x, normalized_shape)
    wide = x.astype("f32")
    y = rms_norm(wide - wide.mean(axis=-1, keepdims=True), weight, eps)
    return cast(y if bias is None else y + bias, find_dtype(x))


@jit
def hadamard(x: Array, size: int) -> Array:
    """Multiply each run of `size` columns by Sylvester's Hadamard matrix over ``sqrt(size)``.

    `size` is 16, 32, 64 or 128. The result is computed in f32, and has the dtype of `x`.
    """
    trace, x = get_function_trace("hadamard"), as_traced("hadamard", x)
    if check_integer("size", size) not in _HADAMARD_SIZES or not x.ndim or x.shape[-1] % size:
        raise Error(
            f"size is {size} and x has shape {x.shape}, "
            "but size must be 16, 32, 64 or 128, and divide the columns"
        )
    step = Step("hadamard", x.shape[-1], (read_number("hadamard", x),), int(size))
    return cast(Traced(trace, trace.add(step)), find_dtype(x))


@jit
def concatenate(arrays_to_join: Sequence[Array], /, axis: int = -1) -> Array:
    """Join arrays along their last axis."""
    return arrays.concatenate(arrays_to_join, axis)


@jit
def top_k(x: Array, k: int) -> tuple[Array, Array]:
    """Return the `k` largest values of each row, largest first, and their columns as int32.

    Of equal values, the one in the lower column comes first. `k` is at most 64.
    """
    return indices.top_k(as_traced("top_k", x), k)


class _Largest(NamedTuple):
    values: Any
    indices: Any


@traces(".topk", "foreign topk")
def _foreign_top_k(x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    check_last_axis("topk", x.ndim, dim)
    if not largest:
        refuse("topk with largest=False")
    return _Largest(*top_k(x, k))


@traces(".gather", "foreign gather")
def _foreign_gather(x: Any, dim: int, index: Any) -> Traced:
    check_last_axis("gather", x.ndim, dim)
    return indices.take_columns(as_traced("gather", x), index)


@traces("foreign take_along_axis")
def _foreign_take_along_axis(x: Any, index: Any, axis: int = -1) -> Any:
    return _foreign_gather(x, axis, index)


@traces("foreign linear")
def linear(x: Any, weight: Any, bias: Any = None) -> Any:
    """Record PyTorch's function of this name."""
    x, weight = as_traced("linear", x), as_traced("linear", weight)
    if (dtype := find_dtype(x)) != find_dtype(weight):
        raise Error(f"the operands of linear hold {dtype} and {find_dtype(weight)}")
    # Routers widen both operands first, which changes no value.
    trace, position = x._trace, read_number("linear", x)
    while (step := trace.steps[position]).op == "reshape":
        (position,) = step.inputs
    narrow = step.detail.element if step.op == "array" else step.op == "round" and step.detail
    y = matmul(Traced(trace, read_number("linear", x), narrow or dtype), weight)
    return cast(y if bias is None else y + bias, dtype)


# A function that calls these only in a branch that is not taken is still traced just once.
for _name in ("empty_like", "zeros_like"):
    traces(f"foreign {_name}")(lambda *_, name=_name, **__: refuse(f"the function {name}"))


@jit
def moe(
    x: Array,
    gate_up: QTensor | Array | tuple[QTensor | Array, QTensor | Array],
    down: QTensor | Array,
    index: Array,
    weights: Array,
    *,
    quantize: Format | str | None = None,
    activation: str | Callable[[Any], Any] = "silu",
    out_dtype: Any = None,
) -> Array:
    """Return, for each token, the weighted sum of its experts' gated MLPs.

    Args:
        x: The tokens, ``[..., K]``.
        gate_up: ``[E, 2 * I, K]``, with the gate's rows first; or gate and up as a tuple.
        down: ``[E, N, I]``.
        index: ``[..., top]`` of int32 or int64: each token's experts. -1 adds nothing. Any other
            index that no expert has is an error on the host, and adds nothing on a GPU.
        weights: ``[..., top]``: what their results are multiplied by.
        quantize: A format for the inputs of both products, with blocks within a row. By default
            they have the dtype of `x`.
        activation: ``silu``, ``gelu``, ``gelu_tanh`` or ``relu``, or a function that can be traced.
        out_dtype: The default is that of `x`.
    """
    function = activation
    if not callable(function):
        function = ACTIVATIONS[check_choice("activation", activation, ACTIVATIONS)]
    first = gate_up if isinstance(gate_up, tuple) else (gate_up,)
    shapes = [tuple(getattr(each, "shape", ())) for each in (*first, down)]
    if len(first) not in (1, 2) or any(len(shape) != 3 for shape in shapes):
        raise Error(f"gate_up and down have shapes {shapes}, but must be (E, 2I, K) and (E, N, I)")
    count, _, hidden = shapes[-1]
    if any(shape[:2] != (count, 2 * hidden // len(first)) for shape in shapes[:-1]):
        raise Error(f"gate_up and down have shapes {shapes}, but must be (E, 2I, K) and (E, N, I)")

    def gate(g: Traced, u: Traced | None = None) -> Any:
        return function(g[:, :hidden]) * g[:, hidden:] if u is None else function(g) * u

    stages = Stage(gate_up, quantize, gate), Stage(down, quantize, None)
    return apply_experts(x, index, weights, *stages, out_dtype)


class Stage(NamedTuple):
    """One of the two products of experts."""

    weights: Any
    #: The format of its input.
    quantize: Format | str | None
    epilogue: Callable[..., Any] | None
    exact_decode: bool = True


def apply_experts(
    x: Any,
    index: Any,
    weights: Any,
    first: Stage,
    second: Stage,
    out_dtype: Any = None,
    is_lenient: bool = False,
) -> Traced:
    """Trace what `moe` does. If `is_lenient`, any index that no expert has adds nothing."""
    x, weights = as_traced("moe", x), as_traced("moe", weights)
    index, count = indices.as_index("index", index), second.weights.shape[0]
    if x.ndim < 2 or index.shape != weights.shape or index.shape[:-1] != x.shape[:-1]:
        raise Error(
            f"x, index and weights have shapes {x.shape}, {index.shape} and {weights.shape}, "
            "but must be (..., T, K) and twice (..., T, top)"
        )
    check_integer("the number of experts of a token", int(index.shape[-1]), 1, indices.MOST_SLOTS)
    check_integer("the number of experts", count, 1, MAX_GROUPS)
    own = find_dtype(x)
    dtype = own if out_dtype is None else find_wide("out_dtype", out_dtype).ir

    offsets, tokens, places = indices.route(index, count, is_lenient)
    hidden = grouped_matmul(
        indices.gather(arrays.reshape(x, count_rows(x.shape), x.shape[-1]), tokens),
        first.weights,
        offsets=offsets,
        quantize=first.quantize,
        epilogue=first.epilogue,
        out_format=second.quantize,
        out_dtype=own if second.quantize is None else None,
        exact_decode=first.exact_decode,
    )
    # An expert's result may pass f16's range, and the weighted sum still fit.
    stored = "bf16" if own == dtype == "bf16" else "f32"
    y = grouped_matmul(
        hidden,
        second.weights,
        offsets=offsets,
        epilogue=second.epilogue,
        out_dtype=stored,
        exact_decode=second.exact_decode,
    )
    return cast(indices.gather_sum(y, places, weights), dtype)
