"""What a whole function can do with an array, beyond an epilogue's elementwise work."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from .._formats.number_types import WIDE
from .._native import Error
from .._tracing import functions
from .._tracing.promotion import BOOL, classify, promote
from .._tracing.trace import Step
from .._tracing.values import FOREIGN_FUNCTIONS, Traced, cast, constant, read, read_number, refuse
from .heads import change_columns
from .indices import gather, is_index
from .trace import count_rows, get_function_trace, traces

_ALL = slice(None)


def as_traced(operation: str, value: object) -> Traced:
    """Return any array as a traced value of its own dtype."""
    if type(value) is Traced:
        read(operation, value)
        return value
    dtype = promote([classify(value)])
    return Traced(get_function_trace(operation), read(operation, value), dtype)


def find_dtype(value: Traced) -> str:
    """Return the type in which a value is stored. A condition counts as 1 or 0."""
    return "f32" if value._dtype == BOOL else value._dtype


def check_last_axis(operation: str, ndim: int, axis: object) -> None:
    """Refuse any other."""
    axes = list(axis) if isinstance(axis, tuple | list) else [axis]
    if not ndim or axes not in ([-1], [ndim - 1]):
        refuse(f"{operation} along the axis {axis}", "only the last axis can be, as with axis=-1")


def _reduce(name: str, x: Any, axis: Any = None, keepdim: bool = False, **named: Any) -> Traced:
    x = as_traced(name, x)
    check_last_axis(name, x.ndim, named.pop("dim", axis))
    if not named.pop("keepdims", keepdim) or named:
        refuse(f"{name} with {', '.join(named) or 'keepdims=False'}", "pass only keepdims=True")
    if x._dtype == BOOL and name != "mean":
        refuse(f"{name} of a condition", "multiply it by 1.0 first")
    if name == "max" and not x.shape[-1]:
        raise Error("max needs at least one column")
    trace = get_function_trace(name)
    op = "arith.maximumf" if name == "max" else "arith.addf"
    result = Traced(trace, trace.add(Step("reduce", 1, (read_number(name, x),), op)))
    return cast(result / constant(name, x.shape[-1]) if name == "mean" else result, find_dtype(x))


traces(".sum", "foreign sum")(functools.partial(_reduce, "sum"))
traces(".mean", "foreign mean")(functools.partial(_reduce, "mean"))
traces(".amax", "foreign amax")(functools.partial(_reduce, "max"))


@traces(".max", "foreign max")
def _max(x: Any, *arguments: Any, **named: Any) -> Traced:
    if "keepdims" not in named or "dim" in named:
        refuse("max without axis= and keepdims=True", "PyTorch's gives indices too, so use amax")
    return _reduce("max", x, *arguments, **named)


@traces(".softmax", "foreign softmax")
def _softmax(x: Traced, dim: Any = None, _stacklevel: int = 0, dtype: Any = None) -> Traced:
    x = x if dtype is None else x.to(dtype)
    wide = x.astype("f32")
    powers = functions.exp(wide - _reduce("max", wide, dim, True))
    return cast(powers / _reduce("sum", powers, dim, True), find_dtype(x))


@traces("foreign concatenate", "foreign concat", "foreign cat")
def concatenate(arrays: Sequence[Any], axis: int = 0, dim: int | None = None) -> Traced:
    """Join arrays along their last axis."""
    pieces = [as_traced("concatenate", each) for each in arrays]
    check_last_axis("concatenate", pieces[0].ndim, axis if dim is None else dim)
    if any(each.ndim == 0 or each.shape[:-1] != pieces[0].shape[:-1] for each in pieces):
        shapes = " and ".join(str(each.shape) for each in pieces)
        raise Error(f"the shapes {shapes} cannot be joined: they may differ only in the last axis")
    if (dtype := promote(each._dtype for each in pieces)) == BOOL:
        refuse("concatenate of conditions")
    trace, pieces = get_function_trace("concatenate"), [p for p in pieces if p.shape[-1]] or pieces
    inputs = tuple(read_number("concatenate", each) for each in pieces)
    step = Step("concat", sum(each.shape[-1] for each in pieces), inputs, dtype)
    return Traced(trace, inputs[0] if len(inputs) == 1 else trace.add(step), dtype)


@traces(".reshape", ".view", "foreign reshape")
def reshape(x: Traced, *sizes: Any) -> Traced:
    """Give the elements another shape."""
    shape = list(sizes[0] if len(sizes) == 1 and isinstance(sizes[0], tuple | list) else sizes)
    rows, columns = count_rows(x.shape), len(x._columns)
    unknown = [axis for axis, size in enumerate(shape) if isinstance(size, int) and size == -1]
    if len(unknown) == 1:
        known = count_rows((*shape[: unknown[0]], *shape[unknown[0] + 1 :], 1))
        shape[unknown[0]] = rows * columns // known if known else -1
    is_valid = bool(shape) and len(unknown) <= 1 and all(size >= 0 for size in shape)
    if is_valid and 0 != columns != shape[-1] != 0:
        is_valid = count_rows((*shape, 1)) == rows * columns
        if is_valid:
            return change_columns(x, tuple(shape))
    if not is_valid or shape[-1] != columns or count_rows(tuple(shape)) != rows:
        refuse(f"reshaping {x.shape} to {tuple(shape)}")
    return x._view(x._columns, (*shape[:-1], columns))


@traces(".unsqueeze", "foreign unsqueeze", "foreign expand_dims")
def _expand_dims(x: Traced, axis: int) -> Any:
    at = axis + (x.ndim + 1) * (axis < 0)
    return reshape(x, (*x.shape[:at], 1, *x.shape[at:]))


@traces(".chunk", "foreign chunk")
def _chunk(x: Traced, chunks: int, dim: int = 0) -> tuple[Traced, ...]:
    check_last_axis("chunk", x.ndim, dim)
    width = -(-x.shape[-1] // chunks)
    return tuple(x[..., start : start + width] for start in range(0, x.shape[-1], width))


@traces("getitem")
def _index(x: Traced, index: Any) -> Traced:
    parts = list(index) if isinstance(index, tuple) else [index]
    if parts and is_index(parts[0]) and all(_keeps_all(each) for each in parts[1:]):
        return gather(x, parts[0])
    given = sum(each is not None and each is not ... for each in parts)
    at = next((at for at, each in enumerate(parts) if each is ...), len(parts))
    parts[at : at + 1] = [_ALL] * (x.ndim - given)
    *leading, columns = parts or [None]
    is_plain = all(each is None or (each is not ... and _keeps_all(each)) for each in leading)
    if given > x.ndim or not is_plain or not isinstance(columns, slice):
        refuse(f"indexing with {index!r}", "only x[..., a:b], x[index] and new leading axes can")
    sizes = iter(x.shape)
    view = x._slice(columns, index)
    view._shape = (*(1 if each is None else next(sizes) for each in leading), view.shape[-1])
    return view


def _keeps_all(part: object) -> bool:
    return part is ... or (isinstance(part, slice) and part == _ALL)


@traces("setitem")
def _assign(x: Traced, index: Any, value: Any) -> None:
    if any(map(is_index, index if isinstance(index, tuple) else (index,))):
        refuse("assignment to rows by index")
    _copy(_index(x, index), value)


@traces(".copy_")
def _copy(x: Traced, value: Any) -> Traced:
    trace, value = get_function_trace("an assignment"), as_traced("an assignment", value)
    if not trace.updates_in_place or x._dtype == BOOL:
        refuse("assignment to a condition, or to an array of JAX,")
    if value.shape != x.shape:
        refuse(f"assignment of shape {value.shape} to shape {x.shape}")
    rounded = cast(Traced(trace, read_number("an assignment", value), find_dtype(value)), x._dtype)
    x._share().write(x._columns, read("an assignment", rounded))
    return x


def _converting(name: str) -> Any:
    return lambda x: x.to(x._trace.device.dtype(WIDE[name].dtype))


# The methods of PyTorch's tensors.
for _name, _method in {
    "float": _converting("f32"),
    "bfloat16": _converting("bf16"),
    "half": _converting("f16"),
    "type": lambda x, dtype: x.to(dtype),
    "type_as": lambda x, other: x.to(other.dtype),
    "contiguous": lambda x: x,
    "size": lambda x, dim=None: x.shape if dim is None else x.shape[dim],
    "add_": operator.iadd,
    "sub_": operator.isub,
    "mul_": operator.imul,
    "div_": operator.itruediv,
    **{name: each for name, each in FOREIGN_FUNCTIONS.items() if name != "where"},
}.items():
    traces(f".{_name}")(_method)
