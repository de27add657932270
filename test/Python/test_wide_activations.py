"""Activations near the top of f32's range, against weights whose scales bring them back."""

import numpy as np
import pytest

import qgemm as qg

K, N = 256, 64
FORMATS = ["fp8_128x128", "fp8_row", "int8_row", "int4_g128", "mxfp4", "nvfp4"]


def make_operands(preset, rows, target):
    """Only the last element of the last row needs to be looked at to see that it is huge."""
    random = np.random.default_rng(0)
    w = qg.quantize(np.float32(random.uniform(0.5e-6, 1e-6, (N, K))), preset, target=target)
    x = np.float32(random.uniform(0.5, 1, (rows, K)))
    x[-1, -1] = 3e38
    return x, w, np.float64(x) @ np.float64(qg.dequantize(w, target=target)).T


def assert_close(found, wanted):
    """All terms are positive, so this is the bound for a sum in f32."""
    np.testing.assert_allclose(found, wanted, rtol=2**-18)


def test_the_sum_of_huge_activations_is_finite(cpu):
    w = qg.quantize(np.full((N, 128), 1e-6, np.float32), "fp8_128x128", target=cpu.target)
    assert_close(qg.matmul(np.full((1, 128), 1e35, np.float32), w, target=cpu.target), 1.28e31)


@pytest.mark.parametrize("preset", FORMATS)
def test_no_unscaled_product_overflows(preset):
    for rows in (1, 3, 40):
        x, w, wanted = make_operands(preset, rows, "cpu")
        for form in (w, qg.prepack(w, target="cpu")):
            assert_close(qg.matmul(x, form, target="cpu"), wanted)


@pytest.mark.parametrize("options", [{"batch_invariant": True}, {"schedule": "v1:copy=direct"}])
def test_nor_with_a_fixed_order(options):
    x, w, wanted = make_operands("fp8_128x128", 2, "cpu")
    assert_close(qg.matmul(x, qg.prepack(w, target="cpu"), target="cpu", **options), wanted)


def test_nor_in_bf16(torch):
    x, w, _ = make_operands("int4_g128", 2, "cpu")
    x = torch.from_numpy(x).bfloat16()
    weight = qg.prepack(qg.quantize(torch.from_numpy(qg.dequantize(w)), "int4_g128"))
    wanted = (x.double() @ qg.dequantize(weight).double().T).numpy()
    assert_close(qg.matmul(x, weight, out_dtype=torch.float32).numpy(), wanted)


def test_nor_in_groups():
    x, w, wanted = make_operands("fp8_row", 2, "cpu")
    experts = qg.quantize(np.stack([qg.dequantize(w)] * 2), "fp8_row", target="cpu")
    found = qg.grouped_matmul(x, experts, offsets=np.int32([1, 2]), target="cpu")
    assert_close(found, wanted)


def test_nor_with_huge_weights():
    w, x, wanted = make_operands("fp8_row", 3, "cpu")
    assert_close(qg.matmul(x, w, target="cpu"), wanted.T)


def test_an_infinity_leaves_other_rows_alone():
    x, w, _ = make_operands("fp8_128x128", 2, "cpu")
    w, x[-1, -1] = qg.prepack(w, target="cpu"), 1
    wanted = qg.matmul(x, w, target="cpu")[0]
    x[-1, -1] = np.inf
    np.testing.assert_array_equal(qg.matmul(x, w, target="cpu")[0], wanted)
