"""Arrays of integers in a traced function: rows to gather, the experts of tokens, and offsets."""

from typing import Any, NoReturn

from .._arrays.devices import check_together, locate
from .._checks import check_integer
from .._formats.number_types import name_dtype
from .._native import MAX_GROUPS, Error
from .._tracing.trace import Read, Step
from .._tracing.values import Traced, read_number, refuse
from .sources import NARROWED, UNSIGNED, WORDS, Shape, Source
from .trace import FunctionTrace, count_rows, get_function_trace

#: The most experts that one token can have.
MOST_SLOTS = 64


class TracedIndex:
    """An array of integers. It is one of the call's arrays, or else the result of a step."""

    def __init__(
        self, trace: FunctionTrace, shape: Shape, element: str, number: int = -1, position: int = -1
    ) -> None:
        self._trace, self._element, self._number, self._position = trace, element, number, position
        self.shape, self.ndim = shape, len(shape)
        self._as_offsets: int | None = None

    def _read(self, shape: tuple[int | None, ...], given: Shape, conversion: str | int) -> int:
        """Return the position of a step that reads it in a shape, whose sizes are `given`."""
        source = Source(self._number, (), None if given == self.shape else given, conversion)
        read = Read(self._trace.add_source(source), "i32", len(shape))
        return self._trace.add_shaped(Step("tensor", shape[-1] or 1, (), (read, shape)), given)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f".{name} of integers cannot be traced in {FunctionTrace.subject}")

    def __bool__(self) -> NoReturn:
        refuse("bool() of integers")

    def __eq__(self, other: object) -> NoReturn:
        refuse("a comparison of integers")

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return Traced.__torch_function__(function, _, args, kwargs)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        refuse("indexing an array that is not an argument", "pass the array")

    __ne__ = __eq__
    __hash__ = object.__hash__


def is_index(value: object) -> bool:
    """Whether it is an array of integers, traced or not."""
    if type(value) is TracedIndex:
        return True
    is_array = type(value) is not Traced and getattr(value, "ndim", 0) > 0
    return is_array and name_dtype(getattr(value, "dtype", None)) in ("int32", "int64")


def as_index(what: str, value: Any) -> TracedIndex:
    """Return an argument as it is, and capture any other array."""
    trace = get_function_trace(what)
    if not is_index(value):
        raise Error(f"{what} must be an array of int32 or int64")
    if type(value) is TracedIndex:
        if value._trace is not trace:
            raise Error(f"{what} was traced in another call")
        return value
    check_together(what, locate(what, value), "the first argument", trace.device)
    element = f"i{8 * value.itemsize}"
    return TracedIndex(
        trace, tuple(value.shape), element, trace.capture(trace.captures.hold(value))
    )


def read_offsets(offsets: Any) -> int:
    """Return the position of the ends of groups."""
    index = as_index("offsets", offsets)
    if index._element != "i32" or index.ndim != 1:
        raise Error(f"offsets has shape {index.shape}, but must be a vector of int32")
    if index._position < 0:
        count = check_integer("the length of offsets", int(index.shape[0]), 1, MAX_GROUPS)
        # Products share a region if their offsets are the same step.
        if index._as_offsets is None:
            index._as_offsets = index._read((count,), (count,), "")
        return index._as_offsets
    return index._position


def _read_matrix(index: TracedIndex, rows: int, columns: int) -> int:
    """Return the position of one of the call's arrays, as int32."""
    trace, shape = index._trace, (rows, columns)
    if index._element == "i32":
        return index._read((None, columns), shape, "")
    if trace.device.gpu is None or not trace.device.is_mutable:
        return index._read((None, columns), shape, NARROWED)
    # A conversion would be a launch. A GPU does not report invalid indices anyway.
    words = index._read((None, 2 * columns), shape, WORDS)
    return trace.add_shaped(Step("slice", columns, (words,), (0, 2)), shape)


def gather(x: Traced, indices: Any) -> Traced:
    """Return ``x[indices]``."""
    index = as_index("an index", indices)
    trace, position, source = index._trace, index._position, read_number("indexing", x)
    if x.ndim != 2 or x._dtype == "bool" or source in trace.groups:
        refuse("indexing rows of anything but a matrix of numbers")
    rows = count_rows((*index.shape, 1))
    if position < 0 and trace.device.gpu is None:
        position = index._read((None, 1), (rows, 1), UNSIGNED)
    elif position < 0:
        position = _read_matrix(index, rows, 1)
    elif index.ndim != 1:
        refuse("indexing rows with the result of top_k")
    step = Step("gather", x.shape[1], (source, position), x._dtype)
    return Traced(trace, trace.add_shaped(step, (*index.shape, x.shape[1])), x._dtype)


def route(
    experts: TracedIndex, count: int, is_lenient: bool
) -> tuple[TracedIndex, TracedIndex, TracedIndex]:
    """Sort the choices of tokens by expert. If `is_lenient`, even the host takes any index.

    Returns:
        Where each expert's choices end, the token of each sorted choice, and where each went.
    """
    trace, position = experts._trace, experts._position
    rows, slots = count_rows(experts.shape), int(experts.shape[-1])
    if position < 0 and is_lenient and trace.device.gpu is None:
        position = experts._read((None, slots), (rows, slots), count)
    elif position < 0:
        position = _read_matrix(experts, rows, slots)
    routed = trace.add_shaped(Step("route", slots, (position,), count), (rows, slots))
    shapes, widths = [(count,), (rows * slots,), (rows, slots)], [count, 1, slots]
    ends, tokens, places = (
        TracedIndex(trace, shape, "i32", -1, trace.add_shaped(Step("pick", n, (routed,), i), shape))
        for i, (shape, n) in enumerate(zip(shapes, widths, strict=True))
    )
    return ends, tokens, places


def gather_sum(y: Traced, places: TracedIndex, weights: Traced) -> Traced:
    """Return, for each token, the sum of its rows of `y` times their weights, in f32."""
    trace, source = places._trace, read_number("moe", y)
    # Only rows of groups are read, so the others need not be cleared.
    step = trace.steps[source]
    source = trace.add_shaped(step._replace(detail=(step.detail[0], True)), y.shape)
    inputs = (source, places._position, read_number("moe", weights))
    step = Step("gather_sum", y.shape[1], inputs, y._dtype)
    return Traced(trace, trace.add_shaped(step, (*weights.shape[:-1], y.shape[1])))


def top_k(x: Traced, count: int) -> tuple[Traced, TracedIndex]:
    """Return the largest values of each row, and their columns."""
    trace, source = get_function_trace("top_k"), read_number("top_k", x)
    count = check_integer("k", count, 1, min(x.shape[-1] if x.ndim else 0, MOST_SLOTS))
    values, columns = (trace.add(Step("top_k", count, (source,), kind)) for kind in ("f32", "i32"))
    dtype = "f32" if x._dtype == "bool" else x._dtype
    return Traced(trace, values, dtype), TracedIndex(
        trace, trace.shapes[columns], "i32", -1, columns
    )


def take_columns(x: Traced, index: Any) -> Traced:
    """Return, in each row of `x`, the columns that `top_k` has found in a matrix of its shape."""
    trace, source = get_function_trace("gather"), read_number("gather", x)
    is_found = type(index) is TracedIndex and index._trace is trace and index._position >= 0
    step = trace.steps[index._position] if is_found else None
    if not step or step.op != "top_k" or trace.shapes[step.inputs[0]] != x.shape:
        refuse("gathering columns, unless top_k has found them in an array of the same shape,")
    values = trace.add(Step("top_k", step.columns, (step.inputs[0], source), "f32"))
    return Traced(trace, values, "f32" if x._dtype == "bool" else x._dtype)
