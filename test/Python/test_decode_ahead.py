"""Activations that no tensor core takes as they are, which a GPU decodes ahead of the product."""

import numpy as np
import pytest

import oracle
import qgemm as qg
from machine import Machine
from oracle import BF16, F32


def make(machine, format, rows, k, seed=0):
    """Return an operand, and its values."""
    x = oracle.gaussian(rows, k, seed, F32 if isinstance(format, str) else format)
    if not isinstance(format, str):
        return machine.put(x), x
    quantized = oracle.quantize(x, format)
    return quantized.on(machine, format), quantized.values()


PAIRS = [
    ("mxfp4", "mxfp4"),
    ("nvfp4", "nvfp4"),
    ("mxfp8", "mxfp6_e3m2"),
    ("fp8_1x128", "mxfp4"),
    ("int4_g128", "int8_row"),
    ("int4_g128", "fp8_row"),
    (np.float16, BF16),
    (F32, "int4_g128"),
]


@pytest.mark.parametrize(("lhs", "rhs"), PAIRS)
def test_products(gpu, lhs, rhs):
    w, w_values = make(gpu, rhs, 200, 421)
    for rows in [0, 1, 19, 300]:
        a, a_values = make(gpu, lhs, rows, 421, seed=1)
        oracle.assert_product(gpu.matmul(a, w), a_values, w_values, "fp8_row" in (lhs, rhs))


@pytest.mark.parametrize("lhs", ["mxfp4", F32])
def test_groups(gpu, lhs):
    a, a_values = make(gpu, lhs, 70, 256, seed=1)
    w = gpu.quantize(oracle.gaussian(3 * 64, 256).reshape(3, 64, 256), "mxfp4")
    ends = np.int32([5, 5, 70])
    options = {"offsets": gpu.put(ends), "out_dtype": "f32", "target": gpu.target}
    found = gpu.get(qg.grouped_matmul(a, w, **options))
    for rows, values in zip(np.split(np.arange(70), ends), gpu.dequantize(w), strict=False):
        oracle.assert_product(found[rows], a_values[rows], values)


@pytest.fixture(params=["simulate:sm_89", *qg.targets()[-1:]])
def tensor_cores(request):
    return Machine(request.param)


def test_terms_keep_every_bit_and_what_is_not_finite(tensor_cores):
    top = np.finfo(F32).max
    x = oracle.gaussian(40, 64)
    x[:6, 0] = [top, -top, np.inf, np.nan, 1, 1 - 2**-10]
    x[6] *= F32(1e-37)
    x[7] *= F32(1e-42)
    w = np.eye(64, dtype=BF16)
    w[63, 0] = np.inf
    with np.errstate(all="ignore"):
        wanted = (x[:, None].astype(np.float64) * w.astype(np.float64)).sum(-1).astype(F32)
    oracle.assert_same_floats(tensor_cores.matmul(x, w), wanted)


def test_huge_f32_activations_do_not_overflow_before_the_scale(tensor_cores):
    w = oracle.quantize(np.full((64, 128), 1e-6, F32), "fp8_128x128")
    found = tensor_cores.matmul(np.full((2, 128), 1e35, F32), w.on(tensor_cores, "fp8_128x128"))
    np.testing.assert_allclose(found, 1.28e31, rtol=2**-18)
