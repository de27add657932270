"""A compiled function as a custom call of XLA, which runs no Python."""

import functools
import hashlib
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from .. import _native
from .._native import Error
from .._runtime.programs import Program, compiler

_TARGET = "qgemm"


@functools.cache
def _register_handler(is_for_gpu: bool) -> None:
    platform = "CUDA" if is_for_gpu else "cpu"
    jax.ffi.register_ffi_target(_TARGET, _native.get_xla_handler(is_for_gpu), platform)


def _register(program: Program) -> int:
    """Return the program's key. It is the same in every process, as JAX's disk cache needs."""
    _register_handler(program.runs_on_gpu)
    request = program.request
    digest = hashlib.blake2b(repr(request._replace(gpu=0)).encode(), digest_size=8).digest()
    key = int.from_bytes(digest, "little", signed=True)
    # Only XLA knows which GPUs a computation will run on.
    gpus = jax.local_devices(backend="gpu") if program.runs_on_gpu else []
    for gpu in [each.local_hardware_id for each in gpus] or [0]:
        _native.register_for_xla(compiler.compile(request._replace(gpu=gpu)).function, key, gpu)
    return key


def _as_bytes(name: str, array: jax.Array) -> jax.Array:
    """XLA packs elements under 8 bits, of which the function takes one in each byte."""
    bits = jax.dtypes.itemsize_bits(array.dtype)
    if bits >= 8:
        return array
    if bits != 4:
        raise Error(f"{name} holds {array.dtype}, which cannot be traced: view it as uint8")
    return jax.lax.bitcast_convert_type(array, jnp.uint4).astype(jnp.uint8)


def vary_like(arrays: Sequence[jax.Array], others: Sequence[jax.Array]) -> tuple[jax.Array, ...]:
    """Under `shard_map`, mark arrays as differing between devices wherever one of `others` does."""

    def find_axes(array: jax.Array) -> frozenset[str]:
        return frozenset(jax.typeof(array).manual_axis_type.varying)

    axes = frozenset().union(*map(find_axes, others))
    return tuple(
        jax.lax.pcast(each, tuple(axes - find_axes(each)), to="varying") for each in arrays
    )


def emit_call(program: Program, *arguments: jax.Array) -> tuple[jax.Array, ...]:
    """Add a call to the computation that is being traced. `vmap` makes a loop of it."""
    shapes, workspace = _native.query_shapes(program.function, tuple(a.shape for a in arguments))
    pairs = zip(shapes, program.results, strict=True)
    types = [jax.ShapeDtypeStruct(shape, jnp.dtype(result.dtype)) for shape, result in pairs]
    types.append(jax.ShapeDtypeStruct((workspace,), jnp.uint8))
    names = [parameter.name for parameter in program.arguments]
    call = jax.ffi.ffi_call(_TARGET, types, vmap_method="sequential")
    *results, _ = call(*map(_as_bytes, names, arguments), key=_register(program))
    return vary_like(results, arguments)
