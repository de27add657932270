"""The launcher for JAX, which runs a function at once or traces it, with `vmap` and `grad`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .. import _native
from .._native import Error
from .._runtime.programs import Program, Rules
from ._custom_call import emit_call, vary_like

Call = Callable[..., tuple[jax.Array, ...]]

_REFUSAL = (
    "qgemm has no gradient but that of a floating-point `a` in matmul and grouped_matmul, and of "
    "the arrays of matmul's epilogue. The result must not be quantized, and grouped_matmul can "
    "have no epilogue: use jax.lax.stop_gradient on the rest"
)


def make_launcher(program: Program, launch: "_native.Launcher", rules: Rules) -> "_native.Launcher":
    """Return a launcher that takes tracers too. `launch` takes only arrays that have values."""
    call: Call = functools.partial(emit_call, program)
    if rules.is_row_local:
        call = _fold_batches(call)
    if rules.decompose:
        call = _add_recomputed_gradient(call, rules.decompose)
    else:
        call = _add_gradient(call, rules) if rules.differentiate else _refuse_gradient(call)

    def run(arguments: tuple[Any, ...], out: Any = None, like: Any = None, /) -> Any:
        assert like is None
        if not any(map(_needs_xla, (*arguments, out))):
            # Inside `jit`, the memory for the results would otherwise be traced.
            with jax.ensure_compile_time_eval():
                return launch(arguments, out)
        arrays = [jnp.asarray(_native.find_array(each)) for each in arguments]
        # Outside the gradient's rule, so that JAX adds up the devices' gradients of a shared input.
        results = call(*vary_like(arrays, arrays))
        return results[0] if len(results) == 1 else results

    return run


def _needs_xla(array: Any) -> bool:
    if isinstance(array, jax.core.Tracer):
        return True
    return isinstance(array, jax.Array) and len(array.sharding.device_set) > 1


def _fold_batches(call: Call) -> Call:
    """Under `vmap`, a batch of first arguments becomes more rows of one call."""
    folding = jax.custom_batching.custom_vmap(lambda *arguments: call(*arguments))

    @folding.def_vmap
    def fold(size: int, is_batched: Sequence[bool], *arguments: jax.Array) -> Any:
        first, *rest = arguments
        if any(is_batched[1:]):
            results = jax.vmap(call, [0 if each else None for each in is_batched])(*arguments)
        else:
            rows = first.shape[1]
            joined = folding(first.reshape(size * rows, first.shape[2]), *rest)
            results = tuple(each.reshape(size, rows, each.shape[1]) for each in joined)
        return results, (True,) * len(results)

    return lambda *arguments: folding(*arguments)


def _refuse_gradient(call: Call) -> Call:
    refusing = jax.custom_jvp(lambda *arguments: call(*arguments))

    @refusing.defjvp
    def refuse(primals: Any, tangents: Any) -> Any:
        raise Error(_REFUSAL)

    return lambda *arguments: refusing(*arguments)


def _add_gradient(call: Call, rules: Rules) -> Call:
    differentiate, at = rules.differentiate, rules.input_position
    assert differentiate
    product = jax.custom_vjp(lambda *arguments: call(*arguments))

    def forward(*arguments: Any) -> Any:
        if any(each.perturbed for index, each in enumerate(arguments) if index != at):
            raise Error(_REFUSAL)
        values = [each.value for each in arguments]
        return product(*values), values[:at] + values[at + 1 :]

    def backward(others: list[jax.Array], gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        (gradient,) = gradients
        is_zero = isinstance(gradient, jax.custom_derivatives.SymbolicZero)
        found = None if is_zero else differentiate(gradient, others)
        return tuple(found if index == at else None for index in range(len(others) + 1))

    product.defvjp(forward, backward, symbolic_zeros=True)
    return lambda *arguments: product(*arguments)


def _add_recomputed_gradient(call: Call, decompose: Callable[[Sequence[Any]], Any]) -> Call:
    """The kernel keeps no product, so the backward pass computes them again."""
    fused = jax.custom_vjp(lambda *arguments: call(*arguments))

    def forward(*arguments: Any) -> Any:
        values = [each.value for each in arguments]
        perturbed = {index: each.value for index, each in enumerate(arguments) if each.perturbed}
        return fused(*values), (values, perturbed)

    def backward(saved: Any, gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        (values, perturbed), (gradient,) = saved, gradients
        if isinstance(gradient, jax.custom_derivatives.SymbolicZero):
            return (None,) * len(values)

        def run(own: dict[int, jax.Array]) -> Any:
            return decompose([own.get(index, each) for index, each in enumerate(values)])

        (found,) = jax.vjp(run, perturbed)[1](gradient.astype(jnp.float32))
        return tuple(map(found.get, range(len(values))))

    fused.defvjp(forward, backward, symbolic_zeros=True)
    return lambda *arguments: fused(*arguments)
