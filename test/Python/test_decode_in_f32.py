"""Weights that 16 bits do not hold, which a GPU decodes in f32, and then splits or rounds."""

import ml_dtypes
import numpy as np
import pytest

import oracle
import qgemm as qg
from oracle import BF16, F32
from qgemm._qtensor.transfer import move_to_torch

FORMATS = ["q4_k", "q6_k", "nf4", "iq4_xs"]


def make_weights(machine, format, rows=72, k=256):
    w = qg.quantize(oracle.gaussian(rows, k), format)
    placed = move_to_torch(w, "cuda") if machine.is_gpu else w
    return machine.prepack(placed), qg.dequantize(w)


def choose_tile(machine):
    """One kernel compiles sooner than all."""
    return None if machine.is_gpu else "v1:tile=32x64"


@pytest.mark.parametrize("format", FORMATS)
def test_terms_keep_every_bit(tensor_cores, format):
    w, values = make_weights(tensor_cores, format)
    a = np.eye(256, dtype=BF16)[::7]
    found = tensor_cores.matmul(a, w, schedule=choose_tile(tensor_cores))
    np.testing.assert_array_equal(found, values.T[::7])


@pytest.mark.parametrize(
    ("activations", "format"),
    [
        (np.float16, "q4_k"),
        (BF16, "q5_k"),
        ("int8_row", "q4_k"),
        ("fp8_1x128", qg.Format("int4", (1, 64), "f16", minimum=True)),
    ],
)
def test_minimums_multiply_row_sums(tensor_cores, activations, format):
    w, values = make_weights(tensor_cores, format)
    a = np.random.default_rng(0).integers(-1, 2, (19, 256)).astype(F32)
    exact = np.float64(a) @ values.T
    if isinstance(activations, str):
        codes = a.astype(np.int8 if activations == "int8_row" else ml_dtypes.float8_e4m3fn)
        grid = (len(a), 1 if activations == "int8_row" else 2)
        a = tensor_cores.wrap(codes, np.ones(grid, F32), activations)
    else:
        a = a.astype(activations)
    found = tensor_cores.matmul(a, w, schedule=choose_tile(tensor_cores))
    np.testing.assert_allclose(found, exact, atol=2**-18 * np.abs(values).sum(1).min(), rtol=0)


@pytest.mark.parametrize(("format", "dtype"), [*((f, BF16) for f in FORMATS), ("q4_k", np.float16)])
def test_inexact_decoding_rounds_each_weight_once(tensor_cores, format, dtype):
    w, values = make_weights(tensor_cores, format)
    a = np.eye(256, dtype=dtype)[::7]
    # With few rows, the default would not round where that is no faster.
    schedule = choose_tile(tensor_cores) or "v1:fold=yes"
    found = tensor_cores.matmul(a, w, exact_decode=False, schedule=schedule)
    np.testing.assert_array_equal(found, values.T[::7].astype(dtype).astype(F32))


@pytest.mark.parametrize("dtype", [BF16, F32])
def test_a_term_of_zero_makes_no_nan_of_an_infinity(tensor_cores, dtype):
    w = oracle.gaussian(16, 64)
    w[:5, 0] = [1, -1.5, 0, np.inf, 1 + 2**-20]
    w[5, 1] = np.nan
    a = np.zeros((4, 64), dtype)
    a[:, 0] = [np.inf, -np.inf, 1, 0]
    with np.errstate(invalid="ignore"):
        wanted = (a[:, None].astype(np.float64) * w).sum(-1).astype(F32)
    found = tensor_cores.matmul(a, w, schedule=choose_tile(tensor_cores))
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(("columns", "schedule"), [(131, "128x64,swap=no"), (74, "96x64,swap=yes")])
def test_rows_of_a_result_that_are_not_aligned(tensor_cores, columns, schedule):
    a, w = oracle.gaussian(150, 64, 1, BF16), oracle.gaussian(columns, 64, 2, BF16)
    operands = map(tensor_cores.put, (a, w))
    options = {"target": tensor_cores.target, "schedule": f"v1:tile={schedule},store=plain"}
    found = tensor_cores.get(qg.matmul(*operands, out_dtype="bf16", **options))
    wanted = a.astype(np.float64) @ w.astype(np.float64).T
    np.testing.assert_allclose(found.astype(F32), wanted, rtol=2**-8, atol=1e-4)


@pytest.mark.parametrize(
    ("format", "dtype", "rounds"),
    [("q4_k", "bfloat16", True), ("q4_k", "float32", False), ("int4_g128", "bfloat16", False)],
)
def test_layers_round_only_weights_that_are_slow_otherwise(torch, format, dtype, rounds):
    import qgemm.torch as qt

    layer = qt.Linear(qg.quantize(torch.randn(16, 256), format), activations=None)
    x = torch.randn(2, 256, dtype=getattr(torch, dtype))
    [(program, _)] = qg._native.record_calls(lambda: layer(x))
    assert ("qgemm.inexact_decode" in program.request.source) == rounds


def test_many_rows_of_a_gradient_share_dequantized_weights(torch, device, monkeypatch):
    import qgemm.torch as qt

    monkeypatch.setattr("qgemm.torch._gradients._pays_to_dequantize", lambda _: True)
    w = qg.quantize(torch.randn(48, 128, device=device), "int4_g128")
    x = torch.zeros(48, 128, dtype=torch.bfloat16, device=device, requires_grad=True)
    qt.Linear(w)(x).backward(torch.eye(48, dtype=x.dtype, device=device))
    assert torch.equal(x.grad, qg.dequantize(w, "bf16"))
