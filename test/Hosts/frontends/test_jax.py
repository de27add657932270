import jax
import jax.numpy as jnp
import numpy as np
import pytest
from frontends import assert_close, call, raise_products, run
from jax import lax

F32, E4M3, E2M1, E8M0 = jnp.float32, jnp.float8_e4m3fn, jnp.float4_e2m1fn, jnp.float8_e8m0fnu
random = np.random.default_rng(0)


def floats(*shape, dtype=F32):
    return random.standard_normal(shape).astype(dtype)


def codes(dtype, *shape):
    limits = jnp.iinfo(dtype)
    return random.integers(limits.min, limits.max + 1, shape).astype(dtype)


def powers(*shape):
    return (2.0 ** random.integers(-3, 3, shape)).astype(E8M0)


def int8_activations(x, w, rows, columns):
    dot = lax.dot_general(x, w, (((2,), (1,)), ((), ())), preferred_element_type=jnp.int32)
    return dot.astype(F32).reshape(8, 48) * rows * columns


def fp8_blocks(x, w, rows, blocks):
    scales = jnp.repeat(jnp.repeat(blocks, 128, 0), 128, 1)[:136]
    return (x.astype(F32) * jnp.repeat(rows, 128, 1)) @ (w.astype(F32) * scales).T


def stacked_nibbles(x, w, s):
    q = jnp.stack([w & 15, w >> 4], -1).reshape(48, 256).astype(jnp.int8) - 8
    return x @ (q * jnp.repeat(s, 32, 1)).T


def concatenated_nibbles(x, w, s):
    return x @ (jnp.concatenate([(w << 4) >> 4, w >> 4], -1) * s).T


def nibbles_of_words(x, w, z, s):
    order = 4 * jnp.array([0, 4, 1, 5, 2, 6, 3, 7])
    q, zeros = (((each[..., None] >> order) & 15).reshape(-1, 48) for each in (w, z))
    return x @ ((q - jnp.repeat(zeros, 64, 0)) * jnp.repeat(s, 64, 0))


def bitcast_mxfp4(x, w, s):
    q = lax.bitcast_convert_type(w, E2M1).reshape(48, 256).astype(F32)
    return x @ (q * jnp.repeat(lax.bitcast_convert_type(s, E8M0).astype(F32), 32, 1)).T


def scaled_dot(x, w, xs, ws):
    batch = tuple(range(x.ndim - 2))
    numbers = (((x.ndim - 1,), (x.ndim - 1,)), (batch, batch))
    return lax.scaled_dot(
        x, w, lhs_scale=xs, rhs_scale=ws, dimension_numbers=numbers, preferred_element_type=F32
    )


X, INT4 = floats(8, 256), codes(jnp.int4, 256, 48)
CASES = {
    "int8": (
        lambda x, w, s: x @ (w * s),
        [floats(2, 4, 256), codes(jnp.int8, 256, 48), floats(48)],
        "48x256xi8> scale",
    ),
    "uint8": (
        lambda x, w, z, s: x @ ((w.astype(F32) - z) * s),
        [X, codes(jnp.uint8, 256, 48), codes(jnp.uint8, 48), floats(48)],
        "as unsigned zero %",
    ),
    "int4": (
        lambda x, w, s: x @ (w.astype(F32) * jnp.repeat(s, 32, 0)),
        [X, INT4, floats(8, 48)],
        "48x256xi4> scale",
    ),
    "constant_int4": (
        lambda x: jax.nn.gelu(x @ (jnp.asarray(INT4).astype(F32) / 64)),
        [X],
        "48x256xi4> scale",
    ),
    "int8_activations": (
        int8_activations,
        [codes(jnp.int8, 2, 4, 256), codes(jnp.int8, 48, 256), floats(8, 1), floats(48)],
        "8x256xi8> scale",
    ),
    "fp8_rows": (
        lambda x, w, s: (x @ w.astype(F32).T) * s,
        [X, floats(48, 256, dtype=E4M3), floats(48)],
        "48x256xf8E4M3FN> scale",
    ),
    "fp8_quantized_here": (
        lambda x, w: (x * 16).astype(E4M3).astype(F32) @ w.astype(F32).T,
        [X, floats(48, 256, dtype=E4M3)],
        "8x256xf8E4M3FN>",
    ),
    "fp8_blocks": (
        fp8_blocks,
        [X.astype(E4M3), floats(136, 256, dtype=E4M3), floats(8, 2), floats(2, 2)],
        "per 128x128",
    ),
    "stacked_nibbles": (
        stacked_nibbles,
        [X, codes(jnp.uint8, 48, 128), floats(48, 8)],
        "48x256xi4> as unsigned zero 8",
    ),
    "concatenated_nibbles": (
        concatenated_nibbles,
        [X, codes(jnp.int8, 48, 128), floats(48, 1)],
        "48x256xi4> scale",
    ),
    "nibbles_of_words": (
        nibbles_of_words,
        [X, codes(jnp.int32, 256, 6), codes(jnp.int32, 4, 6), floats(4, 48)],
        "48x4xi4> per 1x64",
    ),
    "bitcast_mxfp4": (
        bitcast_mxfp4,
        [X, codes(jnp.uint8, 48, 128), powers(48, 8).view(np.uint8)],
        "48x8xf8E8M0FNU> per 1x32",
    ),
    "scaled_dot": (
        scaled_dot,
        [X.astype(E4M3), floats(48, 256, dtype=E4M3), powers(8, 8), powers(48, 8)],
        "48x8xf8E8M0FNU> per 1x32",
    ),
    "batched_scaled_dot": (
        scaled_dot,
        [
            floats(2, 8, 256, dtype=E2M1),
            floats(2, 48, 256, dtype=E2M1),
            powers(2, 8, 8),
            powers(2, 48, 8),
        ],
        "?x256xf4E2M1FN> scale",
    ),
}
LOWERINGS = {
    "iree": ["iree-opt", "--iree-stablehlo-input-transformation-pipeline"],
    "torch-mlir": [
        "torch-mlir-opt",
        "--inline",
        "--stablehlo-legalize-to-linalg",
        "--canonicalize",
    ],
}


@pytest.mark.parametrize("lowering", LOWERINGS)
@pytest.mark.parametrize("case", CASES)
def test_gives_what_jax_gives(case, lowering, tmp_path):
    function, arguments, clause = CASES[case]
    if function is scaled_dot and lowering == "torch-mlir":
        pytest.skip("torch-mlir-opt has no pass for stablehlo.composite")
    ir = tmp_path / "model.mlir"
    call(*LOWERINGS[lowering], "-o", ir, text=jax.jit(function).lower(*arguments).as_text())
    [product] = raise_products(ir)
    assert clause in product
    found, _ = run(ir, arguments, "--check")
    assert_close(found, np.asarray(function(*map(jnp.asarray, arguments))))
