"""qgemm under `jax.jit`, `vmap` and `grad`."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import checkpoints
import oracle
import qgemm as qg

# PyTorch shares the GPU in these tests.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
jnp = jax.numpy

X, WEIGHT = oracle.gaussian(6, 160, 0), oracle.gaussian(40, 160, 1)


@pytest.fixture
def x():
    return jnp.asarray(X)


@pytest.fixture
def w():
    return qg.prepack(qg.quantize(jnp.asarray(WEIGHT), "int4_g128"))


def assert_equal(found, wanted):
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    for first, second in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        assert (first.shape, first.dtype) == (second.shape, second.dtype)
        assert np.asarray(first).tobytes() == np.asarray(second).tobytes()


def assert_product(found, a, w):
    oracle.assert_product(np.asarray(found), np.asarray(a), np.asarray(w), False)


FUNCTIONS = {
    "matmul": lambda x, w: qg.matmul(x, w, quantize="int8_row"),
    "dequantize": lambda x, w: qg.dequantize(w, "bf16"),
    "nvfp4": lambda x, w: qg.quantize(x, "nvfp4", scale_layout="128x4"),
    "prepack": lambda x, w: qg.prepack(qg.quantize(x, "fp8_1x128", scale_layout="m_major")),
    "epilogue": lambda x, w: qg.matmul(
        x, w, epilogue=lambda d: qg.silu(d) * x[0, :40] + 0.5, out_format="mxfp8"
    ),
    "grouped": lambda x, w: qg.grouped_matmul(
        x, qg.quantize(x.reshape(2, 3, 160), "mxfp4"), offsets=jnp.array([1, 5])
    ),
    "wrapped": lambda x, w: qg.matmul(x, qg.QTensor(x.astype(jnp.int8), x[:, 0], "int8_row")),
    "empty": lambda x, w: qg.matmul(x[:0], w),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_jit_gives_the_same_bits_with_no_callback(name, x, w):
    jitted = jax.jit(FUNCTIONS[name])
    assert_equal(jitted(x, w), FUNCTIONS[name](x, w))
    text = jitted.lower(x, w).as_text()
    assert "custom_call @qgemm" in text or name == "empty"
    assert "callback" not in text


def test_constants_of_either_library(x, w):
    host = qg.quantize(WEIGHT, "int4_g128")
    # NumPy's arrays are refused beside a GPU's.
    is_cpu = jax.default_backend() == "cpu"
    for weight in (w, host) if is_cpu else (w,):
        assert_product(jax.jit(lambda x, w=weight: qg.matmul(x, w))(x), X, qg.dequantize(host))
    assert_product(jax.jit(lambda: qg.matmul(x, w))(), X, qg.dequantize(host))
    cause = "first operand must be one of JAX" if is_cpu else "a is in NumPy on the host"
    with pytest.raises(qg.Error, match=cause):
        jax.jit(lambda w: qg.matmul(X, w))(w)
    with pytest.raises(qg.Error, match=r"must be \(M, K\) and \(N, K\)"):
        jax.jit(lambda x: qg.matmul(x[:, 1:], w))(x)


def test_elements_that_xla_packs(x):
    codes = np.clip(4 * WEIGHT, -8, 7).astype(np.int8)
    w = qg.QTensor(codes.astype(ml_dtypes.int4), np.ones((40, 2), np.float32), "int4_g128")
    assert_product(jax.jit(qg.matmul)(x, w), X, codes.astype(np.float32))


def test_a_checkpoints_weights(x, tmp_path):
    tensors, values, config = checkpoints.gptq(is_permuted=True)
    weights = jax.device_put(dict(qg.load(checkpoints.write(tmp_path, tensors, config))))
    y, backward = jax.vjp(lambda x: jax.jit(qg.matmul)(x, weights["l.weight"]), x)
    assert_product(y, X, values)
    assert_product(*backward(y), y, values.T)


def test_trees_of_other_leaves(x):
    shapes = jax.eval_shape(lambda x: qg.quantize(x, "nvfp4"), x)
    assert [each.shape for each in jax.tree.leaves(shapes)] == [(6, 80), (6, 10), (1, 1)]
    assert "nvfp4" in repr(shapes)


def test_scan_over_a_stack(x):
    stack = qg.quantize(jnp.asarray(oracle.gaussian(320, 160, 2)).reshape(2, 160, 160), "nvfp4")
    found, _ = jax.lax.scan(lambda x, w: (qg.matmul(x, w), None), x, stack)
    assert_equal(found, qg.matmul(qg.matmul(x, stack[0]), stack[1]))


@pytest.mark.parametrize("format", ["int8_row", "fp8_tensor"])
def test_vmap_equals_a_loop(x, w, format):
    def run(x):
        return qg.matmul(x, w, quantize=format, batch_invariant=True)

    batch = x.reshape(3, 2, 160) * jnp.array([1, 7, 100])[:, None, None]
    assert_equal(jax.vmap(run)(batch), jnp.stack([run(each) for each in batch]))
    # Rows that share a scale cannot be joined with those of the next entry.
    assert ("scan" in str(jax.make_jaxpr(jax.vmap(run))(batch))) == (format == "fp8_tensor")


def test_vmap_over_rows_and_weights(x, w):
    assert_product(jax.vmap(lambda row: qg.matmul(row[None], w)[0])(x), X, qg.dequantize(w))
    stack = jax.vmap(lambda each: qg.quantize(each, "mxfp4"))(x.reshape(2, 3, 160))
    assert stack.shape == (2, 3, 160)
    found = jax.vmap(qg.matmul, (None, 0))(x, stack)
    assert_equal(found, jnp.stack([qg.matmul(x, stack[index]) for index in range(2)]))


def test_grad(x, w):
    g, values = oracle.gaussian(6, 40, 3), qg.dequantize(w)

    def loss(x, w, g):
        return (qg.matmul(x, w, quantize="int8_row") * g).sum()

    assert_product(jax.jit(jax.grad(loss))(x, w, g), g, values.T)
    assert_product(jax.grad(jax.checkpoint(loss))(x, w, g), g, values.T)
    each = jax.vmap(jax.grad(loss), (0, None, 0))(x[:, None], w, g[:, None])
    assert_product(each[:, 0], g, values.T)
    whole = jax.grad(lambda x: jax.vmap(loss, (0, None, 0))(x, w, g[:, None]).sum())(x[:, None])
    assert_product(whole[:, 0], g, values.T)
    assert jax.grad(loss)(x.astype(jnp.bfloat16), w, g).dtype == jnp.bfloat16


#: Each takes qgemm's functions or JAX's, two products, a bias, a residual and a number.
EPILOGUES = {
    "swiglu": lambda f, g, u, bias, residual, n: f.silu(g + bias) * u * n + residual,
    "slices": lambda f, g, u, bias, residual, n: f.tanh(g[:, 1::2]) * f.sigmoid(u + bias)[:, :20],
    "where": lambda f, g, u, bias, residual, n: (jnp if f is jax.nn else f).where(
        ~(g > u) | (g < residual), abs(g) / (2 + bias * bias), -f.relu(u - n)
    ),
}


@pytest.mark.parametrize("name", EPILOGUES)
def test_grad_through_an_epilogue(name, x, w):
    up, values = jnp.asarray(WEIGHT[::-1]), qg.dequantize(w)
    residual, factors = (jnp.asarray(oracle.gaussian(6, 40, seed)) for seed in (2, 3))
    # The last row is large enough for `exp` to overflow.
    arguments = x * jnp.array([0.1] * 5 + [20])[:, None], residual[0], residual

    def fused(n, x, *arrays):
        y = qg.matmul(x, (w, up), epilogue=lambda g, u: EPILOGUES[name](qg, g, u, *arrays, n))
        return (y * factors[:, : y.shape[1]]).sum()

    def plain(n, x, *arrays):
        products = (jnp.matmul(x, each.T, precision="highest") for each in (values, up))
        y = EPILOGUES[name](jax.nn, *products, *arrays, n)
        return (y * factors[:, : y.shape[1]]).sum()

    grad = jax.grad(fused, (1, 2, 3))
    for n, run in [(0.5, grad), (1.5, jax.jit(grad, static_argnums=0))]:
        wanted = jax.grad(plain, (1, 2, 3))(n, *arguments)
        for ours, theirs in zip(run(n, *arguments), wanted, strict=True):
            errors, sizes = (np.linalg.norm(each, axis=-1) for each in (ours - theirs, theirs))
            assert (errors <= 1e-4 * sizes + 1e-6).all()


def test_grad_through_an_epilogue_in_bf16_under_vmap(x, w):
    def loss(x):
        y = qg.matmul(x, w, epilogue=lambda d: d * 3, out_dtype="bf16")
        return y.astype(jnp.float32).sum()

    found = jax.vmap(jax.grad(loss))(x.reshape(2, 3, 160).astype(jnp.bfloat16))
    assert found.dtype == jnp.bfloat16
    wanted = np.broadcast_to(3 * qg.dequantize(w).sum(0), found.shape)
    np.testing.assert_allclose(found.astype(jnp.float32), wanted, rtol=2**-8, atol=1e-4)


def test_grad_of_groups(x):
    experts = qg.quantize(jnp.asarray(WEIGHT).reshape(2, 20, 160), "mxfp4")
    y, backward = jax.vjp(lambda x: qg.grouped_matmul(x, experts, offsets=jnp.array([1, 5])), x)
    (found,), values = backward(y + 1), qg.dequantize(experts)
    assert_product(found[:1], y[:1] + 1, values[0].T)
    assert_product(found[1:5], y[1:5] + 1, values[1].T)
    assert not found[5].any()


def test_no_gradient_is_dropped(x, w):
    for run in [
        lambda x: qg.matmul(x, x),
        lambda x: qg.matmul(x, x, epilogue=qg.silu),
        lambda x: qg.dequantize(qg.matmul(x, w, epilogue=qg.silu, out_format="int8_row")),
        lambda x: qg.grouped_matmul(
            x, jnp.ones((2, 3, 160)), offsets=jnp.array([1, 5]), epilogue=qg.silu
        ),
        lambda x: qg.dequantize(qg.quantize(x, "int8_row")),
    ]:
        with pytest.raises(qg.Error, match="no gradient"):
            jax.grad(lambda x, run=run: run(x).sum() + x.sum())(x)


def test_an_error_in_a_running_kernel(x):
    if jax.default_backend() != "cpu":
        pytest.skip("only a CPU checks the offsets")
    run = jax.jit(lambda x, ends: qg.grouped_matmul(x, x.reshape(2, 3, 160), offsets=ends))
    with pytest.raises(Exception, match=r"qgemm: .*must be"):
        run(x, jnp.array([5, 1])).block_until_ready()


SHARDED = """
import qgemm as qg, jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
jax.config.update("jax_num_cpu_devices", 2)
mesh = Mesh(np.array(jax.devices("cpu")), "n")
# With scales of 1, the sums are exact in any order.
x = (jax.numpy.arange(256.0).reshape(4, 64) % 101).at[:, 0].set(127)
w = qg.quantize(x, "int8_row")
wanted = qg.matmul(x, w)
w = jax.device_put(w, NamedSharding(mesh, P("n")))
local = jax.shard_map(qg.matmul, mesh=mesh, in_specs=(P(), P("n")), out_specs=P(None, "n"))
for run in (qg.matmul, jax.jit(qg.matmul), jax.jit(local)):
    np.testing.assert_array_equal(run(x, w), wanted)
g = jax.jit(jax.grad(lambda x: local(x, w).sum()))(x)
np.testing.assert_allclose(g, np.ones((4, 4)) @ qg.dequantize(w), rtol=1e-6)
"""


def test_two_devices_with_jax_imported_last():
    subprocess.run(
        [sys.executable, "-c", SHARDED], env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True
    )
