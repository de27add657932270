"""Runs a function on placeholders, and keeps what a call then has to do."""

from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, NamedTuple

from .._arrays.devices import Array, Device, is_array
from .._formats.format import Format
from .._formats.storage import Storage
from .._native import Error
from .._ops.quantized_result import Encoder
from .._qtensor.tensor import QTensor
from .._tracing.trace import current
from .._tracing.values import Traced, read_number
from .closure import is_constant
from .graph import Graph, extract
from .indices import TracedIndex
from .products import TracedQTensor
from .sources import Shape, Source
from .trace import FunctionTrace, find_element


class ArrayType(NamedTuple):
    """All that a trace knows of an array."""

    shape: Shape
    dtype: str


class QTensorType(NamedTuple):
    """All that a trace knows of a `QTensor`."""

    format: Format
    storage: Storage
    shape: Shape


class Result(NamedTuple):
    """Where a value that the function returns is among the module's results."""

    first: int
    shape: Shape
    #: Set for a `QTensor`, which takes several of them.
    encoder: Encoder | None = None
    #: Whether the module's result has a row for each head, and so fewer columns.
    is_by_heads: bool = False

    def read(self, results: Sequence[Array]) -> Any:
        """Return the value."""
        if self.encoder is None:
            array = results[self.first]
            return (
                array
                if len(self.shape) == 2 and not self.is_by_heads
                else array.reshape(self.shape)
            )
        arrays = results[self.first : self.first + 2 + self.encoder.storage.has_global_scale]
        return self.encoder.wrap(self.shape[0], tuple(arrays), None)


class Given(NamedTuple):
    """Stands for an argument that the function returns."""

    #: Among the arguments that are arrays or `QTensor`.
    leaf: int


class Recording(NamedTuple):
    """One run of a function."""

    graph: Graph
    sources: list[Source]
    numbers: list[bytes]
    #: The arrays that it read and was not given.
    captured: list[Array]
    #: Those of which `captured` has only a copy.
    copied: list[Array]
    #: What it returned, with a `Result` or a `Given` for each traced value.
    returned: Any
    #: The arguments that it changed in place, and their new values.
    updates: list[tuple[Given, Result]]
    #: The shape of each of the module's results, or None for a part of a `QTensor`.
    shapes: list[Shape | None]
    #: The target that its calls named, if any did.
    target: str


_LEAVES = (ArrayType, QTensorType, Result, Given)


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply a function to all that is in nested tuples, lists and dictionaries."""
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([map_tree(function, each) for each in tree])
    if kind is dict:
        return {name: map_tree(function, each) for name, each in tree.items()}
    if isinstance(tree, tuple) and hasattr(kind, "_make") and kind not in _LEAVES:
        return kind._make([map_tree(function, each) for each in tree])
    return function(tree)


def _count_arrays(leaf: object) -> int:
    return len(leaf.storage.list_names()) if type(leaf) is QTensorType else type(leaf) is ArrayType


class _Recorder:
    def __init__(self, device: Device, count: int) -> None:
        self.trace = FunctionTrace(device, count)
        self._arrays = 0
        self.leaves: list[Any] = []
        self.results: list[tuple[int, str]] = []
        self.shapes: list[Shape | None] = []
        self._stored: dict[int, Result] = {}

    def stand_in(self, leaf: Any) -> Any:
        """Return what the function is given for an argument."""
        trace, number = self.trace, self._arrays
        value: Any
        if type(leaf) is QTensorType:
            value = TracedQTensor(trace, *leaf, number)
        elif type(leaf) is not ArrayType:
            return leaf
        elif (element := find_element("an argument", leaf.dtype)).startswith("i"):
            value = TracedIndex(trace, leaf.shape, element, number)
        else:
            value = Traced(trace, trace.add_array(number, leaf.shape, element), element)
        self._arrays += _count_arrays(leaf)
        self.leaves.append(value)
        return value

    def take(self, value: Any) -> Any:
        """Return what stands for a value that the function returns."""
        if type(value) not in (Traced, TracedQTensor, TracedIndex):
            if is_constant(value) or is_array(type(value)) or isinstance(value, QTensor | Number):
                return value
            raise Error(
                f"the function returns {type(value).__name__}, "
                "but must return arrays and constants, in tuples, lists and dictionaries"
            )
        if value._trace is not self.trace:
            raise Error("the function returns a value that was traced in another call")
        given = next((at for at, each in enumerate(self.leaves) if each is value), None)
        if given is not None:
            return Given(given)
        if id(value) not in self._stored:
            self._stored[id(value)] = self.store(value)
        return self._stored[id(value)]

    def store(self, value: Any) -> Result:
        """Make a value a result of the module."""
        result, position = Result(len(self.shapes), value.shape), value._position
        if type(value) is Traced:
            if value._dtype == "bool":
                raise Error("the function returns a condition: multiply it by 1.0, or use where")
            position, element = read_number("a result", value), value._dtype
        elif type(value) is TracedIndex:
            element = "i32"
        elif len(value.shape) != 2:
            raise Error(f"the function returns a QTensor of shape {value.shape}, not a matrix")
        else:
            result, element = result._replace(encoder=Encoder(value.format, value._storage)), ""
        if position in self.trace.groups:
            raise Error("the function returns a value from inside the epilogue of grouped_matmul")
        shape = value.shape
        while (step := self.trace.steps[position]).op in ("reshape", "merge"):
            (position,) = step.inputs
            if step.op == "merge":
                # The memory of the heads is that of the result.
                result, shape = result._replace(is_by_heads=True), self.trace.shapes[position]
        self.results.append((position, element))
        self.shapes += [shape] if element else [None] * (2 + value._storage.has_global_scale)
        return result


def record(function: Callable[..., Any], arguments: Any, named: Any, device: Device) -> Recording:
    """Trace a function. Its arguments have an `ArrayType` or a `QTensorType` for each array."""
    counts: list[int] = []
    map_tree(lambda leaf: counts.append(_count_arrays(leaf)), (arguments, named))
    recorder = _Recorder(device, sum(counts))
    trace = recorder.trace
    arguments, named = map_tree(recorder.stand_in, (arguments, named))
    lengths = _measure((arguments, named))
    token = current.set(trace)
    try:
        with trace.captures:
            value = function(*arguments, **named)
        if _measure((arguments, named)) != lengths:
            raise Error("the function changes a list or a dictionary that it is given")
        returned = map_tree(recorder.take, value)
        updates = [
            (Given(at), recorder.store(leaf))
            for at, leaf in enumerate(recorder.leaves)
            if type(leaf) is Traced and leaf._buffer and leaf._buffer.is_changed
        ]
    except (TypeError, AttributeError) as error:
        # How Python and other libraries refuse a value that they do not know.
        if isinstance(error, Error):
            raise
        raise Error(f"the function cannot be traced: {error}") from error
    finally:
        current.reset(token)
    if len(trace.targets) > 1:
        raise Error(f"the function names the targets {sorted(trace.targets)}, but runs on one")
    graph, sources, numbers = extract(trace, recorder.results)
    target = next(iter(trace.targets), "auto")
    copied = trace.captures.list_copied()
    return Recording(
        graph, sources, numbers, trace.arrays, copied, returned, updates, recorder.shapes, target
    )


def _measure(tree: Any) -> Any:
    """Return what changes if a container is written to. The caller would not see that."""
    return map_tree(id, tree)
