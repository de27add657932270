"""Work beside a product that its own kernel does, where that costs less than another kernel."""

import numpy as np
import pytest

import qgemm as qg
from oracle import BF16
from test_jit import gaussian, measure_error
from test_jit_library import on

K = 256
#: Enough for the lhs's trips through memory to take longer than a launch.
MANY_ROWS = 8200
COMPUTED = "lhs: computed in its main loop"


def explain(machine, function, *arguments):
    if machine.name != "sm_90a":
        pytest.skip("the costs are Hopper's")
    return qg.jit(function, target=machine.target).explain(*map(machine.put, arguments))


def test_a_product_scales_a_few_rows_itself(tensor_cores):
    def function(x, gain, factor, w):
        return qg.matmul((x * gain * factor).astype(BF16), w)

    w = tensor_cores.prepack(tensor_cores.quantize(gaussian(128, K), "int4_g128"))
    arrays = gaussian(3, K).astype(BF16), gaussian(K), gaussian(1, 1)
    assert COMPUTED in explain(tensor_cores, function, *arrays, w)
    found = on(tensor_cores, function)(*arrays, w)
    assert measure_error(found, function(*arrays, tensor_cores.dequantize(w))) < 2**-16


@pytest.mark.parametrize(
    ("activations", "weights"),
    [
        (qg.Format("e4m3", (1, 128), "e8m0"), "fp8_128x128"),
        (qg.Format("int8", (1, 64), "f32"), "int8_row"),
    ],
)
def test_a_narrow_product_quantizes_as_a_kernel_ahead_does(tensor_cores, activations, weights):
    def function(x, w):
        return qg.matmul(x, w, quantize=activations)

    x, w = gaussian(MANY_ROWS, K).astype(BF16), tensor_cores.quantize(gaussian(24, K), weights)
    x[5, 7], x[6] = np.inf, 0
    assert COMPUTED in explain(tensor_cores, function, x, w)
    found = on(tensor_cores, function)(x, w)
    for rows in np.s_[:40], np.s_[-40:]:
        wanted = tensor_cores.matmul(tensor_cores.quantize(x[rows], activations), w)
        np.testing.assert_array_equal(found[rows], wanted)


def test_the_end_of_a_ragged_k_stays_out_of_the_producer(tensor_cores):
    """Past it a load gives zeros, whose reciprocals would spoil every sum."""

    def function(x, w):
        return qg.matmul(1 / x, w)

    x, w = np.full((2, K + 8), 2, BF16), np.ones((64, K + 8), BF16)
    assert COMPUTED not in explain(tensor_cores, function, x, w)
    assert COMPUTED in explain(tensor_cores, function, x[:, :K], w[:, :K])


@pytest.mark.parametrize("is_captured", [False, True])
def test_products_of_one_qtensor_are_one_launch(tensor_cores, is_captured):
    given = tensor_cores.quantize(gaussian(5, K), "fp8_1x128")
    weights = [tensor_cores.quantize(gaussian(n, K), "fp8_128x128") for n in (256, 128)]

    def function(a, q, k):
        a = given if is_captured else a
        return qg.matmul(a, q), qg.matmul(a, k)

    assert qg.jit(function).mlir(given, *weights).splitlines()[0].count("<?x256xf8") == 1
    for found, w in zip(on(tensor_cores, function)(given, *weights), weights, strict=True):
        assert measure_error(found, tensor_cores.matmul(given, w)) < 2**-20
    report = explain(tensor_cores, function, given, *weights)
    assert report.count("copy=plain") == 1
