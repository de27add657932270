"""The values that an epilogue computes with. Their operators add steps to the current trace."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Callable
from typing import Any, NoReturn

from .._formats.number_types import find_wide
from .._native import Error
from .._ops.quantized_result import Options
from .trace import Step, Trace, current

_LARGEST_POWER = 16

#: What the functions of NumPy and PyTorch trace as, by name. `functions.py` fills it.
FOREIGN_FUNCTIONS: dict[str, Callable[..., Traced]] = {}


class _NoSuchAttributeError(Error, AttributeError):
    """An AttributeError too, since array libraries probe their operands with `hasattr`."""


def _refuse(operation: str, advice: str = "") -> NoReturn:
    raise Error(f"{operation} cannot be traced in an epilogue{advice and '; '}{advice}")


def _refusal(operation: str, advice: str = "") -> Callable[..., Any]:
    return lambda *_, **__: _refuse(operation, advice)


def _operator(symbol: str, op: str, is_reflected: bool = False) -> Callable[[Any, Any], Traced]:
    if is_reflected:
        return lambda right, left: apply(symbol, op, left, right)
    return lambda left, right: apply(symbol, op, left, right)


def _comparison(symbol: str, predicate: str) -> Callable[[Any, Any], Any]:
    def compare(left: Any, right: Any) -> Traced:
        operands = as_number(symbol, left), as_number(symbol, right)
        return combine(symbol, "arith.cmpf", operands, predicate, is_condition=True)

    return compare


def _logic(symbol: str, op: str) -> Callable[[Any, Any], Traced]:
    def join(left: Any, right: Any) -> Traced:
        operands = as_condition(symbol, left), as_condition(symbol, right)
        return combine(symbol, op, operands, is_condition=True)

    return join


def _call_foreign(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Traced:
    name = function.__name__.removeprefix("__").removesuffix("__")
    if name not in FOREIGN_FUNCTIONS:
        _refuse(f"the function {name}")
    if not options.get("inplace", True):
        options = {key: value for key, value in options.items() if key != "inplace"}
    try:
        return FOREIGN_FUNCTIONS[name](*arguments, **options)
    except TypeError:
        _refuse(f"the function {name} with {', '.join(options) or 'these arguments'}")


class Traced:
    """A matrix in an epilogue. It has the product's rows, and its arithmetic is in f32."""

    __slots__ = ("_position", "_step", "_trace")

    def __init__(self, trace: Trace, position: int) -> None:
        self._trace, self._position, self._step = trace, position, trace.steps[position]

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns."""
        return self._trace.rows, self._step.columns

    def astype(self, dtype: Any) -> Traced:
        """Round to ``bf16``, ``f16`` or ``f32``. Later arithmetic is still in f32."""
        element, value = find_wide("the dtype of a cast", dtype).ir, as_number("a cast", self)
        return value if element == "f32" else combine("a cast", "round", (value,), element)

    to = astype

    def __getitem__(self, index: Any) -> Traced:
        rows, columns = index if isinstance(index, tuple) and len(index) == 2 else (None, None)
        keeps_rows = rows is ... or (isinstance(rows, slice) and rows == slice(None))
        if not keeps_rows or not isinstance(columns, slice):
            _refuse(f"indexing with {index!r}", "only slices of columns can, as in acc[:, :n]")
        try:
            kept = range(self._step.columns)[columns]
        except (TypeError, ValueError) as error:
            _refuse(f"indexing with {index!r}", str(error))
        if kept.step < 0:
            _refuse(f"indexing with {index!r}", "the step must be positive")
        trace = lift("a slice", self)._trace
        if len(kept) == self._step.columns:
            return self
        detail = (kept.start if kept else 0, kept.step if len(kept) > 1 else 1)
        step = Step("slice", len(kept), (self._position,), detail, self._step.is_condition)
        return Traced(trace, trace.add(step))

    def __pow__(self, exponent: Any) -> Traced:
        power = float(exponent) if isinstance(exponent, numbers.Real) else None
        if power in (0.5, -0.5):
            return apply("**", "math.sqrt" if power == 0.5 else "math.rsqrt", self)
        if power is None or not power.is_integer() or not 1 <= abs(power) <= _LARGEST_POWER:
            advice = f"an exponent's magnitude must be 0.5 or an integer from 1 to {_LARGEST_POWER}"
            _refuse(f"** {exponent!r}", advice)
        result = base = as_number("**", self)
        for bit in f"{abs(int(power)):b}"[1:]:
            result = result * result * base if bit == "1" else result * result
        return result if power > 0 else 1 / result

    def __neg__(self) -> Traced:
        return apply("-", "arith.negf", self)

    def __pos__(self) -> Traced:
        return as_number("+", self)

    def __abs__(self) -> Traced:
        return apply("abs", "math.absf", self)

    def __invert__(self) -> Traced:
        condition = as_condition("~", self)
        true = combine("~", "arith.constant", (), "1", is_condition=True)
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

    __bool__ = _refusal("bool(), as in if, and, or, max() and min(),", "use qgemm.where")
    __float__ = _refusal("float(), which the functions of the math module call,")
    __int__ = __index__ = _refusal("int()")
    __iter__ = _refusal("iteration over rows, as in sum(),")
    __array__ = _refusal("conversion to an array")
    __setitem__ = _refusal("assignment to elements", "use qgemm.where")
    __matmul__ = __rmatmul__ = _refusal("matmul (@)")
    __rpow__ = _refusal("** with a traced exponent", "use qgemm.exp")

    def __getattr__(self, name: str) -> NoReturn:
        raise _NoSuchAttributeError(f".{name} cannot be traced in an epilogue")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Traced:
        if method != "__call__":
            _refuse(f"the function {ufunc.__name__}.{method}")
        return _call_foreign(ufunc, inputs, options)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Traced:
        return _call_foreign(function, arguments, options)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _call_foreign(function, args, kwargs or {})

    def __repr__(self) -> str:
        return f"<traced {'condition' if self._step.is_condition else 'f32'} {self.shape}>"


@dataclasses.dataclass
class Requantized:
    """What `quantize` gives in an epilogue, which must return it. `matmul` does the work."""

    value: Traced
    options: Options
    global_scale: Any


def lift(operation: str, value: object) -> Traced:
    """Return a number, an array or a traced value as a value of the current trace."""
    trace = current.get()
    if trace is None:
        raise Error(f"{operation} is used outside an epilogue, where there is nothing to trace")
    if isinstance(value, Requantized):
        raise Error(f"an operand of {operation} is quantized, but quantize must be the last step")
    if not isinstance(value, Traced):
        return Traced(trace, trace.read(operation, value))
    if value._trace is not trace:
        raise Error(f"an operand of {operation} was traced in another call")
    return value


def as_number(operation: str, value: object) -> Traced:
    """Lift a value. A condition counts as 1 or 0."""
    traced = lift(operation, value)
    if not traced._step.is_condition:
        return traced
    return combine(operation, "arith.select", (traced, lift(operation, 1), lift(operation, 0)))


def as_condition(operation: str, value: object) -> Traced:
    """Lift a value that must be a condition."""
    if not isinstance(value, Traced) or not value._step.is_condition:
        raise Error(f"{operation} needs a comparison of traced values, such as acc > 0")
    return lift(operation, value)


def combine(
    operation: str,
    op: str,
    operands: tuple[Traced, ...],
    detail: str = "",
    is_condition: bool = False,
) -> Traced:
    """Add an elementwise step on lifted values. `operation` is its name in messages."""
    trace, columns = current.get(), 1
    assert trace
    for operand in operands:
        width = operand._step.columns
        if width not in (1, columns):
            if columns != 1:
                raise Error(f"the operands of {operation} have {columns} and {width} columns")
            columns = width
    inputs = tuple([operand._position for operand in operands])
    return Traced(trace, trace.add(Step(op, columns, inputs, detail, is_condition)))


def apply(operation: str, op: str, *values: object, flags: str = "") -> Traced:
    """Add an op from f32 to f32."""
    return combine(operation, op, tuple([as_number(operation, each) for each in values]), flags)
