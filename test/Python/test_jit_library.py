"""`rms_norm`, `hadamard`, `top_k` and `moe`."""

import numpy as np
import pytest

import qgemm as qg
from oracle import BF16, F32
from test_jit import gaussian, measure_error

EXPERTS, K, HIDDEN = 4, 256, 128


def on(machine, function):
    """Return it for a target, from NumPy's arrays to NumPy's."""
    fused = qg.jit(function, target=machine.target)

    def call(*arguments, **named):
        results = fused(*map(machine.put, arguments), **named)
        return [*map(machine.get, results)] if isinstance(results, tuple) else machine.get(results)

    return call


@pytest.mark.parametrize(("dtype", "bound"), [(F32, 2e-5), (BF16, 2**-8)])
def test_rms_norm(main_machine, dtype, bound):
    x, gain = gaussian(2, 3, 200, dtype=dtype), gaussian(200, dtype=dtype)
    y, wide = on(main_machine, qg.rms_norm)(x, gain, eps=0.5), np.float64(x)
    wanted = wide / np.sqrt((wide**2).mean(-1, keepdims=True) + 0.5) * np.float64(gain)
    assert y.dtype == dtype
    np.testing.assert_allclose(np.float64(y), wanted, rtol=bound)


def test_hadamard(main_machine):
    matrix, x = np.ones((1, 1)), gaussian(3, 96)
    while len(matrix) < 32:
        matrix = np.kron([[1, 1], [1, -1]], matrix)
    wanted = (x.reshape(-1, 32) @ matrix).reshape(x.shape) / np.sqrt(32)
    np.testing.assert_allclose(on(main_machine, qg.hadamard)(x, 32), wanted, atol=1e-5)


def test_top_k(main_machine):
    x = gaussian(2, 3, 40)
    values, columns = on(main_machine, qg.top_k)(x, 5)
    assert np.array_equal(columns, np.argsort(-x)[..., :5])
    assert np.array_equal(values, -np.sort(-x)[..., :5])


def test_rotary_embedding_is_an_epilogue(compiling_machine):
    def function(x, w, angles):
        q = qg.matmul(x, w)
        turned = np.concatenate([-q[..., 32:], q[..., :32]], axis=-1)
        return (q * np.cos(angles) + turned * np.sin(angles)).astype(BF16)

    machine, arrays = compiling_machine, (gaussian(5, K), gaussian(64, K), gaussian(5, 64) * 50)
    assert measure_error(on(machine, function)(*arrays), function(*arrays)) < 2**-8
    report = qg.jit(function, target=machine.target).explain(*map(machine.put, arrays))
    assert {line.split()[1] for line in report.splitlines() if "computes:" in line} == {"matmul"}


def make_experts(machine, format):
    shapes = (EXPERTS, 2 * HIDDEN, K), (EXPERTS, K, HIDDEN)
    return [machine.prepack(machine.quantize(gaussian(*shape) / 16, format)) for shape in shapes]


def mix(x, gate_up, down, index, weights):
    y = np.zeros(x.shape)
    for *token, slot in zip(*np.nonzero(index >= 0), strict=True):
        expert, row = index[(*token, slot)], np.float64(x[tuple(token)])
        gate, up = np.split(gate_up[expert] @ row, 2)
        y[tuple(token)] += weights[(*token, slot)] * (
            down[expert] @ (gate / (1 + np.exp(-gate)) * up)
        )
    return y


@pytest.mark.parametrize(
    ("format", "quantize", "dtype", "integer", "bound"),
    [("int4_g128", None, F32, np.int32, 1e-4), ("fp8_128x128", "fp8_1x128", BF16, np.int64, 0.06)],
)
def test_moe(main_machine, format, quantize, dtype, integer, bound):
    machine, experts = main_machine, make_experts(main_machine, format)
    for shape in [(1,), (2, 9), (0,)]:
        x, weights = gaussian(*shape, K, dtype=dtype), gaussian(*shape, 3)
        index = np.random.default_rng(1).integers(-1, EXPERTS, (*shape, 3)).astype(integer)
        weights[index < 0] = np.nan
        y = on(machine, qg.moe)(x, *experts, index, weights, quantize=quantize)
        wanted = mix(x, *map(machine.dequantize, experts), index, weights)
        assert (y.shape, y.dtype) == (x.shape, dtype)
        assert not y.size or measure_error(y, wanted) < bound


def test_bad_arguments():
    x, weights = gaussian(2, K), gaussian(2, 1)
    experts = [qg.quantize(gaussian(EXPERTS, *s), "int8_row") for s in [(64, K), (K, 32)]]
    take = qg.jit(lambda x, rows: x[rows])
    for match, call in [
        ("index|expert", lambda: qg.moe(x, *experts, np.int32([[0], [EXPERTS]]), weights)),
        ("index|expert", lambda: qg.moe(x, *experts, np.int64([[0], [2**32]]), weights)),
        ("index|row", lambda: take(x, np.int32([2]))),
        ("index|row", lambda: take(x, np.int64([-1]))),
        ("int32 or int64", lambda: qg.moe(x, *experts, weights, weights)),
        ("twice", lambda: qg.moe(x, *experts, np.int32([[0, 1]]), weights)),
        ("2I", lambda: qg.moe(x, *experts[::-1], np.int32([[0], [1]]), weights)),
        ("divide the columns", lambda: qg.hadamard(x[:, :48], 32)),
        ("must be 16, 32", lambda: qg.hadamard(x, 8)),
        ("eps is -1", lambda: qg.rms_norm(x, eps=-1)),
        ("256 and 255 columns", lambda: qg.rms_norm(x, x[0, 1:])),
    ]:
        with pytest.raises(qg.Error, match=match):
            call()
