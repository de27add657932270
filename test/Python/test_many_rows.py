"""Kernels ahead of a product, which Hopper runs only in calls with many rows."""

import re

import ml_dtypes
import numpy as np
import pytest

import oracle
import qgemm as qg
from machine import Machine
from oracle import BF16
from qgemm import _native

N, K = 520, 1024


@pytest.fixture(params=["simulate:sm_90a", *{"sm_90a"} & {*qg.targets()}])
def hopper(request):
    return Machine(request.param)


def find_limits(call):
    """Return the most rows that go without each kernel ahead."""
    program, _ = _native.record_calls(call)[-1]
    found = re.findall(r"only_if: M > (\d+)", _native.explain(program.function))
    return sorted(set(map(int, found)))


def make(machine, format, rows, k, seed=0, **options):
    """Return an operand, and its values."""
    x = oracle.gaussian(rows, k, seed)
    if format is None:
        return machine.put(x.astype(BF16)), x.astype(BF16)
    quantized = machine.quantize(x, format, **options)
    return quantized, machine.dequantize(quantized)


def find_limit(machine, a_format, w):
    a, _ = make(machine, a_format, 1, w.shape[1])
    return find_limits(lambda: machine.matmul(a, w))


@pytest.mark.usefixtures("stale_memory")
def test_every_bounded_scale_is_decoded_exactly(hopper):
    data = np.random.default_rng(0).integers(0, 256, (N, K // 2), np.uint8)
    scale = np.resize(np.arange(110, 137, dtype=np.uint8), (N, K // 32))
    stored = hopper.wrap(data, scale.view(ml_dtypes.float8_e8m0fnu), "mxfp4")
    w, values = hopper.prepack(stored), hopper.dequantize(stored)
    [limit] = find_limit(hopper, "fp8_1x128", w)
    picked = np.arange(limit + 1) % K
    ones = np.eye(K, dtype=ml_dtypes.float8_e4m3fn)[picked]
    a = hopper.wrap(ones, np.full((limit + 1, K // 128), 4, np.float32), "fp8_1x128")
    # Sixteen times the largest is past f16's range.
    found = hopper.matmul(a, w, np.float16)
    np.testing.assert_array_equal(found, (4 * values.T[picked]).astype(np.float16))


def test_weights_keep_their_scales(hopper):
    stored, values = make(hopper, "int4_g128", 264, 2000)
    w = hopper.prepack(stored)
    [limit] = find_limit(hopper, "fp8_1x128", w)
    a, a_values = make(hopper, "fp8_1x128", limit + 1, 2000, seed=1)
    oracle.assert_product(hopper.matmul(a, w), a_values, values, on_tensor_cores=True)


@pytest.mark.usefixtures("stale_memory")
@pytest.mark.parametrize("layout", ["row_major", "m_major"])
def test_narrow_scales_of_a_gated_product(hopper, layout):
    formats = qg.Format("int8", (1, 128), "f16"), qg.Format("int4", (1, 128), "bf16")
    (gate, gate_values), (up, up_values) = (make(hopper, formats[1], 72, 300, i) for i in (1, 2))
    options = {"epilogue": lambda g, u: g + u, "out_dtype": "f32", "target": hopper.target}
    for rows in (32, 33, 201):
        a, a_values = make(hopper, formats[0], rows, 300, scale_layout=layout)
        found = hopper.get(qg.matmul(a, (gate, up), **options))
        both = np.hstack([gate_values, up_values])
        oracle.assert_product(found, np.hstack([a_values] * 2), both)
    assert find_limits(lambda: qg.matmul(a, (gate, up), **options)) == [32]


def test_products_of_one_launch_each_get_their_own_scales(hopper):
    format = qg.Format("int4", (1, 128), "f16")
    weights = [make(hopper, format, rows, 384, rows) for rows in (128, 64, 192)]
    x, values = make(hopper, None, 70, 384)

    @qg.jit(target=hopper.target)
    def project(x, q, k, v):
        return [qg.matmul(x, w, out_dtype="f32") for w in (q, k, v)]

    arguments = x, *(w for w, _ in weights)
    assert project.explain(*arguments).count("computes: extf") == 1
    for found, (_, w_values) in zip(project(*arguments), weights, strict=True):
        oracle.assert_product(hopper.get(found), values, w_values)
