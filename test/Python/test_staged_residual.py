"""Residuals that TMA loads into the result's buffers, on the simulator and on any Hopper GPU."""

import numpy as np
import pytest

import fusion
import oracle
import qgemm as qg
from machine import Machine
from oracle import BF16, F32, gaussian


@pytest.fixture(params=["simulate:sm_90a", *{"sm_90a"}.intersection(qg.targets())])
def hopper(request):
    return Machine(request.param)


def assert_adds(machine, residual, given, schedule, depth=200, dtype=BF16):
    a, w = fusion.exact_fp8(machine, *residual.shape, depth)
    options = {"schedule": f"v1:{schedule},store=tma", "epilogue": lambda d: d + given}
    found = machine.matmul(a.tensor, w.tensor, dtype, **options)
    oracle.assert_same_floats(found, (a.times(w) + residual.astype(F32)).astype(dtype))


# Each block takes several tiles, and those at the edges are not whole.
@pytest.mark.parametrize(
    ("schedule", "residual_dtype", "dtype"),
    [
        pytest.param("tile=64x32x32", BF16, BF16, id="ldmatrix"),
        pytest.param("tile=128x48x32,warps=4x1,cluster=2", np.float16, BF16, id="strips and boxes"),
        pytest.param("tile=32x64x32,swap=yes", BF16, BF16, id="transposed"),
        pytest.param("tile=64x32x32,ping_pong=yes", BF16, F32, id="narrower than the result"),
        pytest.param("tile=64x32x32,split=2", BF16, BF16, id="split-K"),
        pytest.param("tile=64x24x128", F32, F32, id="f32"),
    ],
)
def test_tiles_and_types(hopper, schedule, residual_dtype, dtype):
    residual = gaussian(270, 104, dtype=residual_dtype)
    assert_adds(hopper, residual, hopper.put(residual), schedule, dtype=dtype)


def test_stream_k(hopper):
    residual = gaussian(130, 40, dtype=BF16)
    assert_adds(hopper, residual, hopper.put(residual), "tile=64x16x32,stream_k=7", depth=1536)


def test_rows_that_tma_refuses(hopper):
    whole = gaussian(200, 52, dtype=BF16)
    given = hopper.put(whole)
    for cut in (np.s_[:, :40], np.s_[::2, 1:41], np.s_[:1, 8:48]):
        assert_adds(hopper, whole[cut], given[cut], "tile=64x32x32")
    row = given[0, :40]
    repeated = row.expand(200, 40) if hopper.is_gpu else np.broadcast_to(row, (200, 40))
    assert_adds(hopper, np.broadcast_to(whole[0, :40], (200, 40)), repeated, "tile=64x32x32")


def test_two_residuals_and_a_gate(hopper):
    a, w = fusion.exact_fp8(hopper, 200, 256)
    first, second = (gaussian(200, 128, seed=seed, dtype=BF16) for seed in (1, 2))
    x, y = hopper.put(first), hopper.put(second)
    found = qg.matmul(
        a.tensor,
        w.tensor,
        epilogue=lambda d: (d[:, :128] + x) * d[:, 128:] - y,
        target=hopper.target,
        schedule="v1:tile=64x64x128,store=tma",
    )
    gate, up = np.split(a.times(w), 2, axis=1)
    wanted = (gate + first.astype(F32)) * up - second.astype(F32)
    oracle.assert_same_floats(hopper.get(found), wanted)


def test_gelu_and_silu_of_extreme_values(hopper):
    a, w = fusion.ones(hopper, 1, 32, "fp8_1x128"), fusion.ones(hopper, 12, 32, "fp8_128x128")
    x = F32([[np.inf, np.nan, 3e38, -3e38, 100, -100, 5, -5, 1e-30, -1e-30, 0, 0.75]])
    given = hopper.put(x / 32)
    for function, meaning, error in [
        (qg.gelu, fusion.gelu, fusion.GELU_ERROR),
        (qg.silu, fusion.silu, fusion.SIGMOID_ERROR),
    ]:
        found = hopper.matmul(a, w, epilogue=lambda d, function=function: function(d * given))
        np.testing.assert_array_equal(found[:, :2], x[:, :2])
        fusion.assert_within(found[:, 2:], meaning(x[:, 2:]), error * np.abs(x[:, 2:]))
