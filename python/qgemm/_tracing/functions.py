"""Elementwise functions of traced values, arrays and numbers.

They compute in f32, and give f32. Each is as few ops as it can be, since tensor cores are idle
while it runs. Outside an epilogue or `jit`, each call is a kernel of its own.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec

from .._checks import check_choice
from .._native import Error
from .trace import current
from .values import (
    FOREIGN_FUNCTIONS,
    Traced,
    apply,
    as_number,
    cast,
    combine,
    constant,
    promote_operands,
    read_condition,
    read_number,
)

#: A traced value, an array or a number.
Value = Any
_Parameters = ParamSpec("_Parameters")

_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


def _also_eager(function: Callable[_Parameters, Traced]) -> Callable[_Parameters, Any]:
    """Let a function run by itself when nothing is being traced."""

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        if current.get() is not None:
            return function(*arguments, **named)
        # It imports this module.
        from .._jit.function import run_elementwise

        return run_elementwise(function, arguments, named)

    return call


@_also_eager
def exp(x: Value) -> Traced:
    """Return e to the power of `x`."""
    return apply("exp", "math.exp", x)


@_also_eager
def log(x: Value) -> Traced:
    """Return the natural logarithm."""
    return apply("log", "math.log", x)


@_also_eager
def erf(x: Value) -> Traced:
    """Return the error function."""
    return apply("erf", "math.erf", x)


@_also_eager
def tanh(x: Value) -> Traced:
    """Return the hyperbolic tangent."""
    return apply("tanh", "math.tanh", x)


@_also_eager
def sin(x: Value) -> Traced:
    """Return the sine."""
    return apply("sin", "math.sin", x)


@_also_eager
def cos(x: Value) -> Traced:
    """Return the cosine."""
    return apply("cos", "math.cos", x)


@_also_eager
def sqrt(x: Value) -> Traced:
    """Return the square root."""
    return apply("sqrt", "math.sqrt", x)


@_also_eager
def rsqrt(x: Value) -> Traced:
    """Return ``1 / sqrt(x)``."""
    return apply("rsqrt", "math.rsqrt", x)


@_also_eager
def maximum(x: Value, y: Value) -> Traced:
    """Return the larger value, or NaN if either is."""
    return apply("maximum", "arith.maximumf", x, y)


@_also_eager
def minimum(x: Value, y: Value) -> Traced:
    """Return the smaller value, or NaN if either is."""
    return apply("minimum", "arith.minimumf", x, y)


@_also_eager
def clamp(x: Value, min: Value | None = None, max: Value | None = None) -> Traced:
    """Raise `x` to `min` and then lower it to `max`. A NaN stays."""
    if min is None and max is None:
        raise Error("clamp needs min, max or both")
    raised = as_number("clamp", x) if min is None else apply("clamp", "arith.maximumf", x, min)
    return raised if max is None else apply("clamp", "arith.minimumf", raised, max)


@_also_eager
def where(condition: Traced, x: Value, y: Value) -> Traced:
    """Return `x` where a comparison holds, and `y` elsewhere."""
    chosen = read_number("where", x), read_number("where", y)
    return combine("where", "arith.select", (read_condition("where", condition), *chosen))


@_also_eager
def relu(x: Value) -> Traced:
    """Return ``maximum(x, 0)``."""
    return apply("relu", "arith.maximumf", x, constant("relu", 0))


@_also_eager
def sigmoid(x: Value) -> Traced:
    """Return ``1 / (1 + exp(-x))``."""
    return _over_one_plus_exp(constant("sigmoid", 1), -as_number("sigmoid", x))


@_also_eager
def silu(x: Value) -> Traced:
    """Return ``x * sigmoid(x)``."""
    x = as_number("silu", x)
    return _over_one_plus_exp(x, -x)


@_also_eager
def gelu(x: Value, approximate: str = "none") -> Any:
    """Return GELU: the erf form, unless `approximate` is ``"tanh"``."""
    value = as_number("gelu", x)
    if check_choice("approximate", approximate, ("none", "tanh")) == "tanh":
        # (1 + tanh(y)) / 2 is sigmoid(2y), which is cheaper and does not cancel.
        cubic, linear = constant("gelu", -_GELU_CUBIC), constant("gelu", _GELU_LINEAR)
        return _over_one_plus_exp(value, value * (value * value * cubic - linear))
    half = value * constant("gelu", 0.5)
    return half + half * erf(value * constant("gelu", math.sqrt(0.5)))


#: The activations that have names.
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "silu": silu,
    "gelu": gelu,
    "gelu_tanh": functools.partial(gelu, approximate="tanh"),
    "relu": relu,
}


def _over_one_plus_exp(numerator: Value, exponent: Traced) -> Traced:
    # An exact division would cost several times as much, and be no more accurate than `exp`.
    divisor = constant("+", 1) + exp(exponent)
    return apply("/", "arith.divf", numerator, divisor, flags="fastmath<afn>")


def _promoting(function: Callable[..., Traced]) -> Callable[..., Traced]:
    """Return a function of values alone, whose result has the dtype that NumPy's would."""

    def call(*values: Value) -> Traced:
        dtype, operands = promote_operands(function.__name__, values)
        return cast(function(*operands), dtype)

    return call


def _foreign_where(condition: Traced, x: Value, y: Value) -> Traced:
    dtype, (x, y) = promote_operands("where", (x, y))
    return cast(where(condition, x, y), dtype)


def _foreign_clamp(x: Value, min: Value | None = None, max: Value | None = None) -> Traced:
    limits = {name: limit for name, limit in (("min", min), ("max", max)) if limit is not None}
    dtype, (x, *given) = promote_operands("clamp", (x, *limits.values()))
    return cast(clamp(x, **dict(zip(limits, given, strict=True))), dtype)


def _foreign_gelu(x: Traced, approximate: str = "none") -> Traced:
    return cast(gelu(x, approximate), x._dtype)


_EQUIVALENTS: dict[str, Any] = {
    "add": Traced.__add__,
    "subtract sub": Traced.__sub__,
    "multiply mul": Traced.__mul__,
    "divide true_divide div truediv": Traced.__truediv__,
    "negative neg": Traced.__neg__,
    "absolute abs": Traced.__abs__,
    "less lt": Traced.__lt__,
    "less_equal le": Traced.__le__,
    "greater gt": Traced.__gt__,
    "greater_equal ge": Traced.__ge__,
    "equal eq": Traced.__eq__,
    "not_equal ne": Traced.__ne__,
    "power pow": lambda x, exponent: (x if type(x) is Traced else as_number("**", x)) ** exponent,
    "square": lambda x: x**2,
    "clip clamp": _foreign_clamp,
    "where": _foreign_where,
    "gelu": _foreign_gelu,
    **{
        function.__name__: _promoting(function)
        for function in (
            *(exp, log, erf, tanh, sin, cos, sqrt, rsqrt),
            *(relu, sigmoid, silu, maximum, minimum),
        )
    },
}
FOREIGN_FUNCTIONS.update(
    {name: function for names, function in _EQUIVALENTS.items() for name in names.split()}
)
