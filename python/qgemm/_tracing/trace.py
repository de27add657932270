"""The record of what an epilogue does in one call."""

import contextvars
import numbers
import struct
from collections.abc import Callable, Container, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._arrays.devices import Array, Device, check_together, locate
from .._formats.number_types import WIDE, name_dtype
from .._native import MAX_FUNCTION_OPS, Error
from .captures import Captures

_IR_OF_DTYPE = {kind.dtype: kind.ir for kind in WIDE.values()}
_FLOAT32 = struct.Struct("=f")


class Step(NamedTuple):
    """One value of an epilogue: a matrix with the product's rows, of f32 or of conditions.

    Steps hold neither M nor the values of numbers and arrays, so equal steps can share a kernel.
    """

    #: ``product``, ``number``, ``constant``, ``array``, ``slice``, ``round``, or an elementwise op.
    op: str
    #: 1 is broadcast.
    columns: int
    #: The positions of earlier steps.
    inputs: tuple[int, ...] = ()
    #: For a product or a number, its index. For a constant, its bytes. For an array, a `Read`. For
    #: a slice, its start and stride. For rounding, the type. For an op, text such as its predicate.
    detail: Any = ""
    is_condition: bool = False


class Read(NamedTuple):
    """How a step reads an array."""

    number: int
    element: str
    #: Of what one product sees.
    rank: int
    #: Whether the array has a matrix for each group, and whether those have the group's rows.
    is_stack: bool = False
    is_by_rows: bool = False


class Groups(NamedTuple):
    """How the rows of a grouped product fall into groups."""

    #: ``offsets`` or ``counts``.
    name: str
    bounds: Array
    size: int
    #: Whether `out` is the transpose of the result.
    is_column_major: bool = False

    @property
    def is_masked(self) -> bool:
        """Whether each group has a matrix of its own."""
        return self.name == "counts"


class Trace:
    """The steps so far, and the numbers and arrays that they read."""

    #: What is being traced, for messages.
    subject = "an epilogue"
    #: What can be traced beyond elementwise work. The name of a method starts with a dot.
    operations: ClassVar[Mapping[str, Callable[..., Any]]] = {}
    #: False if ``+=`` makes a new value, as it does in JAX.
    updates_in_place = True

    def __init__(
        self, rows: int, device: Device, groups: Groups | None, literals: Container[int]
    ) -> None:
        """`literals` holds the `id` of each number that is written out in the function's code."""
        self.rows = rows
        self.steps: list[Step] = []
        #: As the bytes of an f32, which tell the zeros apart and equal themselves as a NaN.
        self.numbers: list[bytes] = []
        self.are_literal: list[bool] = []
        self.captures = Captures()
        self.arrays: list[Array] = []
        #: The rows of each array, or None for one that has a single row in every call.
        self.array_rows: list[int | None] = []
        self.device, self._groups, self._literals = device, groups, literals
        self._slices: dict[Step, int] = {}
        self._array_steps: dict[int, int] = {}

    def add(self, step: Step) -> int:
        """Append a step, and return its position."""
        position = len(self.steps)
        if position == MAX_FUNCTION_OPS:
            raise Error(f"{self.subject} takes more than the limit of {MAX_FUNCTION_OPS} steps")
        self.steps.append(step)
        return position

    def get_shape(self, position: int) -> tuple[int, ...]:
        """Return the shape that NumPy would give a step."""
        return self.rows, self.steps[position].columns

    def reshape(self, position: int, shape: tuple[int, ...]) -> int:
        """Return the position of the same rows, under the leading axes of `shape`."""
        return position

    def adopt(self, operation: str, value: Any) -> int:
        """Return the position of a step that reads a value of another trace."""
        raise Error(f"an operand of {operation} was traced in another call")

    def add_constant(self, value: float) -> int:
        """Return the position of a number that is the same in every call."""
        return self.add(Step("constant", 1, (), _FLOAT32.pack(value)))

    def add_slice(self, position: int, columns: range) -> int:
        """Return the position of some columns of a step."""
        source = self.steps[position]
        if len(columns) == source.columns:
            return position
        detail = (columns.start if columns else 0, columns.step if len(columns) > 1 else 1)
        step = Step("slice", len(columns), (position,), detail, source.is_condition)
        if step not in self._slices:
            self._slices[step] = self.add(step)
        return self._slices[step]

    def read(self, operation: str, value: object) -> int:
        """Return the position of a step that reads a number or an array."""
        if isinstance(value, float | int | numbers.Real):
            return self._read_number(operation, value)
        if isinstance(value, np.generic) and name_dtype(value.dtype) == "bfloat16":
            return self._read_number(operation, value)
        return self._read_captured(f"an operand of {operation}", value)

    def _read_captured(self, what: str, value: object) -> int:
        check_together(what, locate(what, value), "a", self.device)
        dtype = name_dtype(getattr(value, "dtype", None))
        if dtype not in _IR_OF_DTYPE:
            raise Error(f"{what} holds {dtype}, but must hold f32, bf16 or f16")
        array = self.captures.hold(value)
        if id(array) not in self._array_steps:
            self._array_steps[id(array)] = self._read_array(what, array, _IR_OF_DTYPE[dtype])
        return self._array_steps[id(array)]

    def _read_number(self, operation: str, value: Any) -> int:
        try:
            self.numbers.append(_FLOAT32.pack(float(value)))
        except OverflowError:
            raise Error(f"an operand of {operation} is too large for f32") from None
        self.are_literal.append(id(value) in self._literals)
        return self.add(Step("number", 1, (), len(self.numbers) - 1))

    def _read_array(self, what: str, array: Array, element: str) -> int:
        shape = tuple(array.shape)
        is_masked = self._groups is not None and self._groups.is_masked
        read = Read(len(self.arrays), element, min(len(shape), 2))
        rows = shape[0] if len(shape) == 2 and not is_masked else None
        if self._groups and shape[:-1] == (self._groups.size, 1):
            read = read._replace(is_stack=True)
        elif self._groups and is_masked and shape[:-1] == (self._groups.size, self.rows):
            read, rows = read._replace(is_stack=True, is_by_rows=True), self.rows
        elif shape[:-1] not in ((), (1,)) and (is_masked or shape[:-1] != (self.rows,)):
            raise Error(f"{what} has shape {shape}, but must be {self._list_shapes()}")
        self.array_rows.append(rows)
        self.arrays.append(array)
        return self.add(Step("array", shape[-1] if shape else 1, (), read))

    def _list_shapes(self) -> str:
        if not self._groups:
            return f"a scalar, a vector, or a matrix with 1 row or the product's {self.rows}"
        count = self._groups.size
        by_rows = f"{count}, {self.rows}" if self._groups.is_masked else self.rows
        return f"a scalar, one row, ({by_rows}, N) for each row, or ({count}, 1, N) for each expert"


#: The trace of the epilogue or the function that this thread is running.
current: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)


def find_operation(name: str) -> Callable[..., Any] | None:
    """Return what records a call of a public function, if the call is to be traced and not run."""
    trace = current.get()
    return None if trace is None else trace.operations.get(name)
