"""A product and its epilogue as steps that JAX can differentiate. Only backward passes run them."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._formats.number_types import DTYPE_OF_IR
from .._ir.epilogue import Specialization
from .._tracing.trace import Step

_OPS: dict[str, Callable[..., Any]] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "arith.negf": operator.neg,
    "arith.maximumf": jnp.maximum,
    "arith.minimumf": jnp.minimum,
    "arith.select": jnp.where,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.constant": lambda: True,
    "math.absf": jnp.abs,
    "math.erf": jax.lax.erf,
    "math.rsqrt": jax.lax.rsqrt,
    **{f"math.{name}": getattr(jnp, name) for name in ("cos", "exp", "log", "sin", "sqrt", "tanh")},
}
_COMPARISONS = {
    **{f"o{name}": getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq")},
    "une": operator.ne,
}
_ONE = np.float32(1).tobytes()


def _find_exponent(steps: Sequence[Step], step: Step) -> int | None:
    """Return the position of z, if the step divides by ``1 + exp(z)``."""
    if step.op != "arith.divf" or (divisor := steps[step.inputs[1]]).op != "arith.addf":
        return None
    one, power = (steps[each] for each in divisor.inputs)
    is_logistic = (one.op, one.detail, power.op) == ("constant", _ONE, "math.exp")
    return power.inputs[0] if is_logistic else None


def evaluate(
    steps: Sequence[Step],
    assumed: Specialization,
    products: Sequence[jax.Array],
    captures: Sequence[jax.Array],
) -> jax.Array:
    """Return the last step. `captures` has the arrays, and then the numbers that vary."""
    values: list[Any] = []
    varying = iter(captures[-1][0] if None in assumed.constants else ())
    for step in steps:
        operands = [values[each] for each in step.inputs]
        if step.op == "product":
            value = products[step.detail]
        elif step.op == "array":
            value = captures[step.detail.number].astype(jnp.float32)
        elif step.op in ("number", "constant"):
            known = step.detail if step.op == "constant" else assumed.constants[step.detail]
            value = next(varying) if known is None else jnp.asarray(np.frombuffer(known, "f4")[0])
        elif step.op == "slice":
            start, stride = step.detail
            value = jnp.atleast_1d(operands[0])[..., start::stride][..., : step.columns]
        elif step.op == "round":
            value = operands[0].astype(DTYPE_OF_IR[step.detail]).astype(jnp.float32)
        elif step.op == "arith.cmpf":
            value = _COMPARISONS[step.detail](*operands)
        elif (exponent := _find_exponent(steps, step)) is not None:
            # Where `exp` overflows, the quotient's own derivative would be NaN.
            value = operands[0] * jax.nn.sigmoid(-values[exponent])
        else:
            value = _OPS[step.op](*operands)
        values.append(value)
    return jnp.broadcast_to(values[-1], (len(products[0]), steps[-1].columns))
