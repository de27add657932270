"""The record of a whole function.

Kernels see matrices, so the leading axes of a value are all its rows. Steps hold no number of rows,
and the shapes that NumPy would give are kept beside them.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from .._arrays.devices import Array, Device, check_together, locate
from .._formats.number_types import WIDE, name_dtype
from .._native import Error
from .._tracing.trace import Read, Step, Trace, current
from .sources import Shape, Source

_FLOATS = {kind.dtype: kind.ir for kind in WIDE.values()}
_INTEGERS = {"int32": "i32", "int64": "i64"}

#: Steps that are not elementwise, but whose rows can be computed again for a broadcast.
_ROW_STEPS = ("reshape", "slice", "reduce", "concat", "hadamard")
#: Elementwise work moves into a concatenation of up to this many pieces.
_MOST_PIECES = 4


def count_rows(shape: Shape) -> int:
    """Return the product of the leading axes. They may be PyTorch's symbolic sizes."""
    rows = 1
    for size in shape[:-1]:
        rows *= size
    return rows


def find_element(what: str, dtype: str) -> str:
    """Return the element type in IR of an array that a function may read."""
    if element := _FLOATS.get(dtype) or _INTEGERS.get(dtype):
        return element
    raise Error(f"{what} holds {dtype}, but must hold f32, bf16 or f16, or int32 or int64 indices")


class FunctionTrace(Trace):
    """The steps of a function, whose values may have any leading axes."""

    subject = "a function under qgemm.jit"
    operations: ClassVar[dict[str, Callable[..., Any]]] = {}

    def __init__(self, device: Device, given: int) -> None:
        """`given` counts the arrays of the function's arguments."""
        super().__init__(0, device, None, ())
        self.updates_in_place = device.is_mutable
        self.shapes: list[Shape] = []
        #: False for a number or a vector, which serves any rows.
        self.has_rows: list[bool] = []
        #: For each step that is done for each group of rows, the position of the offsets.
        self.groups: dict[int, int] = {}
        self.sources: list[Source] = []
        #: The targets that calls have named.
        self.targets: set[str] = set()
        #: Into how many heads the rows of values have been split.
        self.head_counts: set[int] = set()
        #: By its `id`, each `QTensor` that was not given, and the number of its first array.
        self.captured_tensors: dict[int, tuple[object, int]] = {}
        self._given = given

    def get_shape(self, position: int) -> Shape:
        """Return the shape that NumPy would give a step."""
        return self.shapes[position]

    def add(self, step: Step) -> int:
        """Append a step that works row by row, and broadcast its inputs as NumPy would."""
        offsets = next((self.groups[each] for each in step.inputs if each in self.groups), None)
        if offsets is not None:
            step = step._replace(inputs=tuple([self.enter(each, offsets) for each in step.inputs]))
        elif _is_elementwise(step) and (joined := self._add_to_pieces(step)) is not None:
            return joined
        shapes = [self.shapes[each] for each in step.inputs]
        leading = _broadcast(shapes)
        inputs = tuple([self._repeat(each, leading) for each in step.inputs])
        shape = (*leading, step.columns) if any(map(len, shapes)) else ()
        has_rows = any(self.has_rows[each] for each in inputs)
        return self.add_shaped(step._replace(inputs=inputs), shape, has_rows, offsets)

    def add_shaped(
        self, step: Step, shape: Shape, has_rows: bool = True, offsets: int | None = None
    ) -> int:
        """Append a step as it is."""
        position = super().add(step)
        self.shapes.append(shape)
        self.has_rows.append(has_rows)
        if offsets is not None:
            self.groups[position] = offsets
        return position

    def _add_to_pieces(self, step: Step) -> int | None:
        """A concatenation ends a kernel, so work on its result is done on its pieces instead."""
        joined = next((self.steps[i] for i in step.inputs if self.steps[i].op == "concat"), None)
        if not joined or step.is_condition or step.columns != joined.columns:
            return None
        if len(joined.inputs) > _MOST_PIECES:
            return None
        pieces, start = [], 0
        for piece in joined.inputs:
            columns = range(start, start := start + self.steps[piece].columns)
            inputs = [
                self.add_slice(each, columns) if self.steps[each].columns == step.columns else each
                for each in step.inputs
            ]
            pieces.append(self.add(step._replace(columns=len(columns), inputs=tuple(inputs))))
        element = step.detail if step.op == "round" else "f32"
        return self.add(Step("concat", step.columns, tuple(pieces), element))

    def add_slice(self, position: int, columns: range) -> int:
        """Return the position of some columns of a step."""
        step, start = self.steps[position], 0
        for piece in step.inputs if step.op == "concat" else ():
            if columns == range(start, start := start + self.steps[piece].columns):
                return piece
        if step.op == "array" and step.detail.rank == 1 and len(columns) < step.columns:
            position = self.fix_shape(position, (1, step.columns), (step.columns,)) or position
        return super().add_slice(position, columns)

    def enter(self, position: int, offsets: int) -> int:
        """Return the position of what one group sees of a step."""
        step, shape = self.steps[position], self.shapes[position]
        if position in self.groups:
            if self.groups[position] != offsets:
                raise Error("a value of one grouped_matmul's epilogue is used in another's")
            return position
        if step.op == "leave" and step.inputs[1] == offsets:
            # Products over the same groups share one region.
            return step.inputs[0]
        if not self.has_rows[position]:
            return position
        count = self.steps[offsets].columns
        if len(shape) == 3 and shape[:2] == (count, 1):
            stack = self.fix_shape(position, (count, 1, step.columns), shape)
            if stack is None:
                raise Error("an array with a row for each expert must be an argument, unchanged")
            entry = Step("enter", step.columns, (stack,), "experts")
            return self.add_shaped(entry, (step.columns,), False, offsets)
        if len(shape) != 2 or step.is_condition:
            raise Error(f"a value of shape {shape} cannot be cut into groups of rows")
        return self.add_shaped(
            Step("enter", step.columns, (position,), "rows"), shape, True, offsets
        )

    def add_source(self, source: Source) -> int:
        """Return the number by which a step refers to an argument of the module."""
        self.sources.append(source)
        return len(self.sources) - 1

    def add_array(self, number: int, shape: Shape, element: str) -> int:
        """Return the position of a step that reads one of the call's arrays."""
        columns, rank = int(shape[-1]) if shape else 1, len(shape)
        source = Source(number, shape=(count_rows(shape), columns) if rank > 2 else None)
        read = Read(self.add_source(source), element, min(rank, 2))
        return self.add_shaped(Step("array", columns, (), read), shape, rank > 1)

    def capture(self, array: Array) -> int:
        """Return the number of an array that the function was not given."""
        self.arrays.append(array)
        return self._given + len(self.arrays) - 1

    def _read_captured(self, what: str, value: Any) -> int:
        check_together(what, locate(what, value), "the first argument", self.device)
        if (dtype := name_dtype(value.dtype)) not in _FLOATS:
            raise Error(f"{what} holds {dtype}, but must hold f32, bf16 or f16")
        array = self.captures.hold(value)
        if id(array) not in self._array_steps:
            position = self.add_array(self.capture(array), tuple(array.shape), _FLOATS[dtype])
            self._array_steps[id(array)] = position
        return self._array_steps[id(array)]

    def reshape(self, position: int, shape: Shape) -> int:
        """Return the position of the same rows, under the leading axes of `shape`."""
        if self.shapes[position] == shape:
            return position
        step = self.steps[position]
        renamed = Step("reshape", step.columns, (position,), "", step.is_condition)
        return self.add_shaped(renamed, shape, self.has_rows[position], self.groups.get(position))

    def fix_shape(self, position: int, fixed: Shape, shape: Shape) -> int | None:
        """If a step is an array as it was given, read that with a static shape."""
        while (step := self.steps[position]).op == "reshape":
            (position,) = step.inputs
        if step.op != "array" or (source := self.sources[step.detail.number]).repeats:
            return None
        fixed = tuple(map(int, fixed))
        is_same = fixed == self.shapes[position]
        number = self.add_source(Source(source.number, shape=None if is_same else fixed))
        read = Read(number, step.detail.element, len(fixed))
        return self.add_shaped(Step("tensor", step.columns, (), (read, fixed)), shape, False)

    def _repeat(self, position: int, leading: Shape) -> int:
        """Return the position of a step's rows, broadcast to these leading axes."""
        own = self.shapes[position][:-1]
        if not self.has_rows[position] or own == leading:
            return position
        if count_rows((*own, 1)) == count_rows((*leading, 1)):
            return position
        if own[-1] == 1 and any(leading[-1] == count for count in self.head_counts):
            rows = self._repeat(position, (*leading[:-1], 1))
            return self._repeat_for_heads(rows, leading)
        # A kernel pairs equal rows, so the arrays are broadcast, and the steps are done on those.
        needed = {position}
        for at in range(position, -1, -1):
            if at in needed:
                needed.update(each for each in self.steps[at].inputs if self.has_rows[each])
        copies: dict[int, int] = {}
        for at in sorted(needed):
            step = self.steps[at]
            if not (_is_elementwise(step) or step.op in (*_ROW_STEPS, "array", "enter")):
                raise Error(
                    f"the result of {step.op} cannot be broadcast from the leading axes {own} to "
                    f"{leading} in {self.subject}; compute it outside, and pass it"
                )
            if step.op == "array":
                step = step._replace(detail=self._repeat_array(step, own, leading))
            inputs = tuple(copies.get(each, each) for each in step.inputs)
            step, shape = step._replace(inputs=inputs), (*leading, step.columns)
            copies[at] = self.add_shaped(step, shape, True, self.groups.get(at))
        return copies[position]

    def _repeat_for_heads(self, position: int, leading: Shape) -> int:
        """A kernel reads a token's row for each of its heads. A slice of that needs no copy."""
        while (step := self.steps[position]).op == "reshape":
            (position,) = step.inputs
        if step.op == "slice":
            step = step._replace(inputs=(self._repeat_for_heads(step.inputs[0], leading),))
        elif step.is_condition:
            raise Error("a condition cannot be broadcast over heads; compare after broadcasting")
        else:
            step = Step("repeat", step.columns, (position,), int(leading[-1]))
        return self.add_shaped(step, (*leading, step.columns))

    def _repeat_array(self, step: Step, own: Shape, leading: Shape) -> Read:
        read: Read = step.detail
        source, shape = self.sources[read.number], (*leading, step.columns)
        repeats = (*source.repeats, ((*own, step.columns), shape))
        repeated = Source(source.number, repeats, (count_rows(shape), step.columns))
        return read._replace(number=self.add_source(repeated))


def _is_elementwise(step: Step) -> bool:
    return "." in step.op or step.op == "round"


def _broadcast(shapes: list[Shape]) -> Shape:
    """Return the leading axes of an elementwise result."""
    leading: list[int] = []
    for shape in shapes:
        own = shape[:-1]
        leading[:0] = own[: max(len(own) - len(leading), 0)]
        for axis, size in enumerate(own, len(leading) - len(own)):
            if leading[axis] == size or size == 1:
                continue
            if leading[axis] != 1:
                raise Error(f"the shapes {' and '.join(map(str, shapes))} cannot be broadcast")
            leading[axis] = size
    return tuple(leading)


def get_function_trace(operation: str) -> FunctionTrace:
    """Return the trace that is being recorded. `operation` is a name for messages."""
    trace = current.get()
    if not isinstance(trace, FunctionTrace):
        raise Error(f"{operation} of a traced value works only in {FunctionTrace.subject}")
    return trace


def traces(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function record the operations of these names."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        FunctionTrace.operations.update(dict.fromkeys(names, function))
        return function

    return register
