"""The values that a traced function computes with. Their operators add steps to the current trace.

They behave as NumPy's arrays do: a slice is a view, and ``+=`` changes its left side in place.
"""

from __future__ import annotations

import dataclasses
import functools
import numbers
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from .._formats.number_types import WIDE, find_wide
from .._native import Error
from .._ops.quantized_result import Options
from .buffer import Buffer
from .promotion import BOOL, NARROW, WEAK, classify, promote
from .trace import Step, Trace, current, find_operation

_LARGEST_POWER = 16

#: What the functions of NumPy and PyTorch trace as, by name. `functions.py` fills it.
FOREIGN_FUNCTIONS: dict[str, Callable[..., Traced]] = {}


class _NoSuchAttributeError(Error, AttributeError):
    """An AttributeError too, since array libraries probe their operands with `hasattr`."""


def refuse(operation: str, advice: str = "") -> NoReturn:
    """Say that the current trace cannot record something."""
    subject = (current.get() or Trace).subject
    raise Error(f"{operation} cannot be traced in {subject}{advice and '; '}{advice}")


def _refusal(operation: str, advice: str = "") -> Callable[..., Any]:
    return lambda *_, **__: refuse(operation, advice)


def _operator(symbol: str, op: str, is_reflected: bool = False) -> Callable[[Any, Any], Traced]:
    def compute(own: Any, other: Any) -> Traced:
        operands = (other, own) if is_reflected else (own, other)
        dtype, operands = promote_operands(symbol, operands)
        if dtype == BOOL and symbol == "+":
            refuse("+ on two conditions", "use | for either, or multiply one by 1 to count")
        return cast(apply(symbol, op, *operands), dtype)

    return compute


def _comparison(symbol: str, predicate: str) -> Callable[[Any, Any], Any]:
    def compare(left: Any, right: Any) -> Traced:
        _, operands = promote_operands(symbol, (left, right))
        inputs = tuple([read_number(symbol, each) for each in operands])
        return combine(symbol, "arith.cmpf", inputs, predicate, is_condition=True)

    return compare


def _logic(symbol: str, op: str) -> Callable[[Any, Any], Traced]:
    def join(left: Any, right: Any) -> Traced:
        inputs = read_condition(symbol, left), read_condition(symbol, right)
        return combine(symbol, op, inputs, is_condition=True)

    return join


def _in_place(symbol: str, compute: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Traced]:
    def update(own: Traced, other: Any) -> Traced:
        result = compute(own, other)
        if not own._trace.updates_in_place:
            return cast(result, result._dtype)
        if (count := len(own._columns)) != len(result._columns):
            raise Error(f"the operands of {symbol} have {count} and {len(result._columns)} columns")
        if own.shape != result.shape:
            raise Error(f"{symbol} gives shape {result.shape}, but its left side has {own.shape}")
        if own._dtype == BOOL != result._dtype:
            refuse(f"{symbol} on a condition")
        own._share().write(own._columns, read(symbol, cast(result, own._dtype)))
        return own

    return update


def _call_foreign(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Traced:
    name = function.__name__.removeprefix("__").removesuffix("__")
    equivalent = FOREIGN_FUNCTIONS.get(name) or find_operation(f"foreign {name}")
    if not equivalent:
        refuse(f"the function {name}")
    if not options.get("inplace", True):
        options = {key: value for key, value in options.items() if key != "inplace"}
    try:
        return equivalent(*arguments, **options)
    except TypeError:
        refuse(f"the function {name} with {', '.join(options) or 'these arguments'}")


class Traced:
    """An array of floating-point values or of conditions, in an epilogue or under `jit`."""

    __slots__ = ("_buffer", "_columns", "_dtype", "_position", "_shape", "_trace")

    def __init__(self, trace: Trace, position: int, dtype: str = "f32") -> None:
        self._trace, self._position = trace, position
        #: Once it has a view or is changed, it is these columns of a buffer, and not `_position`.
        self._columns = range(trace.steps[position].columns)
        self._buffer: Buffer | None = None
        #: What NumPy's would be. The step holds f32 or conditions all the same.
        self._dtype = dtype

    def _share(self) -> Buffer:
        if self._buffer is None:
            self._shape: tuple[int, ...] = self.shape
            self._buffer = Buffer(self._trace, self._position, self._columns)
        return self._buffer

    def _view(self, columns: range, shape: tuple[int, ...]) -> Traced:
        view = Traced(self._trace, self._position, self._dtype)
        view._buffer, view._columns, view._shape = self._share(), columns, shape
        return view

    def _slice(self, columns: slice, index: object) -> Traced:
        try:
            kept = self._columns[columns]
        except (TypeError, ValueError) as error:
            refuse(f"indexing with {index!r}", str(error))
        if kept.step < 0:
            refuse(f"indexing with {index!r}", "the step must be positive")
        return self._view(kept, (*self.shape[:-1], len(kept)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of the axes. An epilogue's values have the product's rows."""
        return self._shape if self._buffer else self._trace.get_shape(self._position)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        """Under `jit`, the dtype in the library of the call's arrays."""
        if not self._trace.operations:
            # Python then asks `__getattr__`, which says why.
            raise AttributeError
        return self._trace.device.dtype(BOOL if self._dtype == BOOL else WIDE[self._dtype].dtype)

    def astype(self, dtype: Any) -> Traced:
        """Return a copy of another dtype. The names ``bf16`` and ``f16`` round, but give f32."""
        element = find_wide("the dtype of a cast", dtype).ir
        rounded = cast(as_number("a cast", self), element)
        return as_number("a cast", rounded) if isinstance(dtype, str) and dtype in WIDE else rounded

    def to(self, dtype: Any) -> Traced:
        """Do the same, but as in PyTorch, return the value itself if it has that dtype."""
        is_same = find_wide("the dtype of a cast", dtype).ir == self._dtype
        return self if is_same and not isinstance(dtype, str) else self.astype(dtype)

    def copy(self) -> Traced:
        """Return a value that later in-place operations on this one leave alone."""
        return Traced(self._trace, read("a copy", self), self._dtype)

    clone = __copy__ = __pos__ = copy

    def __deepcopy__(self, memo: object) -> Traced:
        return self.copy()

    def __getitem__(self, index: Any) -> Any:
        if take := self._trace.operations.get("getitem"):
            return take(self, index)
        rows, columns = index if isinstance(index, tuple) and len(index) == 2 else (None, None)
        keeps_rows = rows is ... or (isinstance(rows, slice) and rows == slice(None))
        if not keeps_rows or not isinstance(columns, slice):
            refuse(f"indexing with {index!r}", "only slices of columns can, as in acc[:, :n]")
        return self._slice(columns, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if not (assign := self._trace.operations.get("setitem")):
            refuse("assignment to elements", "use qgemm.where")
        assign(self, index, value)

    def __pow__(self, exponent: Any) -> Traced:
        power = float(exponent) if isinstance(exponent, numbers.Real) else None
        dtype = promote((self._dtype, classify(exponent)))
        if power in (0.5, -0.5):
            return cast(apply("**", "math.sqrt" if power == 0.5 else "math.rsqrt", self), dtype)
        if power is None or not power.is_integer() or not 1 <= abs(power) <= _LARGEST_POWER:
            advice = f"an exponent's magnitude must be 0.5 or an integer from 1 to {_LARGEST_POWER}"
            refuse(f"** {exponent!r}", advice)
        result = base = as_number("**", self)
        for bit in f"{abs(int(power)):b}"[1:]:
            result = result * result * base if bit == "1" else result * result
        return cast(result if power > 0 else constant("**", 1) / result, dtype)

    def __neg__(self) -> Traced:
        return cast(apply("-", "arith.negf", self), self._dtype)

    def __abs__(self) -> Traced:
        return cast(apply("abs", "math.absf", self), self._dtype)

    def __invert__(self) -> Traced:
        condition = read_condition("~", self)
        true = read("~", combine("~", "arith.constant", (), "1", is_condition=True))
        return combine("~", "arith.xori", (condition, true), is_condition=True)

    __add__, __radd__ = _operator("+", "arith.addf"), _operator("+", "arith.addf", True)
    __sub__, __rsub__ = _operator("-", "arith.subf"), _operator("-", "arith.subf", True)
    __mul__, __rmul__ = _operator("*", "arith.mulf"), _operator("*", "arith.mulf", True)
    __truediv__, __rtruediv__ = _operator("/", "arith.divf"), _operator("/", "arith.divf", True)
    __lt__, __le__ = _comparison("<", "olt"), _comparison("<=", "ole")
    __gt__, __ge__ = _comparison(">", "ogt"), _comparison(">=", "oge")
    __eq__, __ne__ = _comparison("==", "oeq"), _comparison("!=", "une")
    __and__ = __rand__ = _logic("&", "arith.andi")
    __or__ = __ror__ = _logic("|", "arith.ori")
    __xor__ = __rxor__ = _logic("^", "arith.xori")

    __iadd__, __isub__ = _in_place("+=", operator.add), _in_place("-=", operator.sub)
    __imul__, __itruediv__ = _in_place("*=", operator.mul), _in_place("/=", operator.truediv)
    __ipow__, __iand__ = _in_place("**=", operator.pow), _in_place("&=", operator.and_)
    __ior__, __ixor__ = _in_place("|=", operator.or_), _in_place("^=", operator.xor)

    __bool__ = _refusal("bool(), as in if, and, or, max() and min(),", "use qgemm.where")
    __float__ = _refusal("float(), which the functions of the math module call,")
    __int__ = __index__ = _refusal("int()")
    __iter__ = _refusal("iteration over rows, as in sum(),")
    __array__ = _refusal("conversion to an array")
    __matmul__ = __rmatmul__ = _refusal("matmul (@)")
    __rpow__ = _refusal("** with a traced exponent", "use qgemm.exp")

    def __getattr__(self, name: str) -> Any:
        if method := self._trace.operations.get(f".{name}"):
            return functools.partial(method, self)
        raise _NoSuchAttributeError(f".{name} cannot be traced in {self._trace.subject}")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Traced:
        if method != "__call__":
            refuse(f"the function {ufunc.__name__}.{method}")
        return _call_foreign(ufunc, inputs, options)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Traced:
        return _call_foreign(function, arguments, options)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.__name__ == "equal":
            refuse("torch.equal, which compares whole tensors,", "use ==")
        return _call_foreign(function, args, kwargs or {})

    def __repr__(self) -> str:
        return f"<traced {self._dtype} {self.shape}>"


@dataclasses.dataclass
class Requantized:
    """What `quantize` gives in an epilogue, which must return it. `matmul` does the work."""

    #: The position of the step that is quantized.
    position: int
    options: Options
    global_scale: Any


def get_trace(operation: str) -> Trace:
    """Return the trace that is being recorded. `operation` is a name for messages."""
    trace = current.get()
    if trace is None:
        raise Error(f"{operation} is used outside an epilogue or a function under qgemm.jit")
    return trace


def read(operation: str, value: object) -> int:
    """Return the position of a step that holds a number, an array or a traced value as it is."""
    trace = get_trace(operation)
    if isinstance(value, Traced):
        if value._trace is not trace:
            return trace.adopt(operation, value)
        if value._buffer:
            return trace.reshape(value._buffer.read(value._columns), value._shape)
        return value._position
    if isinstance(value, Requantized):
        raise Error(f"an operand of {operation} is quantized, but quantize must be the last step")
    return trace.read(operation, value)


def read_number(operation: str, value: object) -> int:
    """Do the same, where a condition counts as 1 or 0."""
    trace = current.get()
    # Most operands are of this kind, and a whole epilogue is traced in every call.
    if (
        type(value) is Traced
        and value._trace is trace
        and not value._buffer
        and value._dtype != BOOL
    ):
        return value._position
    position, trace = read(operation, value), get_trace(operation)
    if not (step := trace.steps[position]).is_condition:
        return position
    inputs = (position, trace.add_constant(1), trace.add_constant(0))
    return trace.add(Step("arith.select", step.columns, inputs))


def read_condition(operation: str, value: object) -> int:
    """Do the same for a value that must be a condition."""
    if isinstance(value, Traced):
        position = read(operation, value)
        if get_trace(operation).steps[position].is_condition:
            return position
    raise Error(f"{operation} needs a comparison of traced values, such as acc > 0")


def as_number(operation: str, value: object) -> Traced:
    """Return a copy of any value, as f32."""
    return Traced(get_trace(operation), read_number(operation, value))


def constant(operation: str, value: float) -> Traced:
    """Return one of this package's own numbers."""
    trace = get_trace(operation)
    return Traced(trace, trace.add_constant(value))


def cast(value: Traced, dtype: str) -> Traced:
    """Give a value that nothing else refers to a dtype, and round it to that."""
    if dtype in NARROW and value._dtype != dtype:
        value = combine("a cast", "round", (read_number("a cast", value),), dtype)
    value._dtype = dtype
    return value


def promote_operands(operation: str, values: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """Return the dtype that NumPy computes in, and the operands with Python's numbers in it."""
    dtypes = [each._dtype if type(each) is Traced else classify(each) for each in values]
    dtype = "f32" if "f32" in dtypes else promote(dtypes)
    if dtype not in NARROW:
        return dtype, values
    return dtype, tuple(
        cast(as_number(operation, value), dtype) if own == WEAK else value
        for value, own in zip(values, dtypes, strict=True)
    )


def combine(
    operation: str, op: str, inputs: tuple[int, ...], detail: str = "", is_condition: bool = False
) -> Traced:
    """Add an elementwise step on earlier ones."""
    trace, columns = get_trace(operation), 1
    for position in inputs:
        width = trace.steps[position].columns
        if width not in (1, columns):
            if columns != 1:
                raise Error(f"the operands of {operation} have {columns} and {width} columns")
            columns = width
    position = trace.add(Step(op, columns, inputs, detail, is_condition))
    return Traced(trace, position, BOOL if is_condition else "f32")


def apply(operation: str, op: str, *values: object, flags: str = "") -> Traced:
    """Add an op from f32 to f32."""
    return combine(operation, op, tuple([read_number(operation, each) for each in values]), flags)
