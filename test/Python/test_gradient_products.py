"""`input_gradient` and `weight_gradient`."""

import numpy as np
import pytest

import checkpoints
import oracle
import qgemm as qg
from experts import assert_masked, assert_ragged, ends_of, quantized, spans_of
from machine import Machine
from qgemm._runtime.cache import kernels

SIMULATED = "simulate:sm_90a"
FORMATS = ["fp8_128x128", "mxfp6_e3m2", "nvfp4", "int4_g128", "ternary", "nf4", "q4_k", "q5_0"]


def check_input_gradient(machine, w):
    values = qg.dequantize(w, target="auto" if machine.is_gpu else "reference")
    for rows in (0, 1, 37):
        g = oracle.gaussian(rows, w.shape[0], rows)
        found = qg.input_gradient(machine.put(g), w, target=machine.target)
        oracle.assert_product(machine.get(found), g, machine.get(values).T, machine.is_gpu)


@pytest.mark.parametrize("format", FORMATS)
def test_the_input_gradient_of_prepacked_weights(compiling_machine, format):
    w = qg.quantize(compiling_machine.put(oracle.gaussian(137, 333, 1)), format)
    check_input_gradient(compiling_machine, compiling_machine.prepack(w))


def test_other_layouts(compiling_machine):
    machine, values = compiling_machine, oracle.gaussian(200, 160, 2)
    w = machine.quantize(values, "fp8_128x128")
    check_input_gradient(machine, qg.QTensor(w.data[70:, 16:], w.scale, w.format, origin=(70, 16)))
    check_input_gradient(machine, machine.quantize(values, "mxfp4", scale_layout="128x4"))


def test_zero_points_and_permuted_columns(tmp_path):
    for tensors, values, config in [checkpoints.awq(), checkpoints.gptq(is_permuted=True)]:
        w = qg.load(checkpoints.write(tmp_path, tensors, config), copy=True)["l.weight"]
        g = oracle.gaussian(5, len(values), 3)
        oracle.assert_product(qg.input_gradient(g, w), g, values.T, False)


@pytest.mark.parametrize("format", ["fp8_128x128", "int4_g128"])
def test_the_input_gradient_in_the_simulator(format):
    w = qg.prepack(qg.quantize(oracle.gaussian(144, 256, 1), format), target=SIMULATED)
    g = oracle.gaussian(9, 144, 2).astype(checkpoints.BF16)
    found = qg.input_gradient(g, w, target=SIMULATED)
    oracle.assert_product(found, g.astype(np.float32), qg.dequantize(w).T, False)


def test_the_input_gradient_of_experts(compiling_machine):
    machine, sizes = compiling_machine, [0, 5, 0, 34]
    w, values = quantized(machine, (4, 40, 96), "mxfp4")
    w, values, options = machine.prepack(w), values.swapaxes(1, 2), {"target": machine.target}
    g = oracle.gaussian(160, 40, 4)
    found = qg.input_gradient(machine.put(g), w, offsets=ends_of(machine, sizes), **options)
    assert_ragged(machine, machine.get(found), g, values, sizes)
    g, counts = g.reshape(4, 40, 40), machine.put(np.array(sizes, np.int32))
    found = qg.input_gradient(machine.put(g), w, counts=counts, **options)
    assert_masked(machine, machine.get(found), g, values, sizes)


def transpose(x, format):
    x = np.ascontiguousarray(x.T)
    return x if format is None or not x.size else oracle.quantize(x, format).values()


@pytest.mark.parametrize("format", [None, "fp8_1x128"])
def test_the_weight_gradient(main_machine, format):
    machine, sizes = main_machine, [130, 0, 1, 200]
    g, a = oracle.gaussian(340, 40, 5), oracle.gaussian(340, 70, 6)
    options = {"quantize": format, "target": machine.target}
    dense = qg.weight_gradient(machine.put(g), machine.put(a), **options)
    others = ends_of(machine, [5, 5, 0, 5])
    qg.weight_gradient(machine.put(g[:20]), machine.put(a[:20]), offsets=others, **options)
    count, offsets = len(kernels), ends_of(machine, sizes)
    grouped = qg.weight_gradient(machine.put(g), machine.put(a), offsets=offsets, **options)
    assert len(kernels) == count
    for found, span in zip([dense, *grouped], [slice(None), *spans_of(sizes)], strict=True):
        sides = transpose(g[span], format), transpose(a[span], format)
        oracle.assert_product(machine.get(found), *sides, machine.is_gpu)


def test_the_weight_gradient_in_the_simulator():
    g, a = oracle.gaussian(200, 40, 5), oracle.gaussian(200, 70, 6)
    found = qg.weight_gradient(g, a, quantize="fp8_1x128", target=SIMULATED)
    oracle.assert_product(found, transpose(g, "fp8_1x128"), transpose(a, "fp8_1x128"), True)


def test_more_groups_than_one_launch_takes(compiling_machine):
    machine, sizes = compiling_machine, [3, 0, 2] * 11
    g, a = oracle.gaussian(60, 8, 5), oracle.gaussian(60, 24, 6)
    offsets = np.cumsum(sizes, dtype=np.int32)
    found = qg.weight_gradient(
        machine.put(g), machine.put(a), offsets=offsets, target=machine.target
    )
    for each, span in zip(machine.get(found), spans_of(sizes), strict=True):
        oracle.assert_product(each, g[span].T, a[span].T, machine.is_gpu)


@pytest.mark.parametrize("format", [None, "fp8_1x128"])
def test_groups_in_the_simulator(format):
    sizes = [130, 0, 61]
    g, a = (oracle.gaussian(200, n, n).astype(checkpoints.BF16) for n in (40, 72))
    offsets = np.cumsum(sizes, dtype=np.int32)
    found = qg.weight_gradient(g, a, offsets=offsets, quantize=format, target=SIMULATED)
    for each, span in zip(found, spans_of(sizes), strict=True):
        sides = [transpose(side[span].astype(np.float32), format) for side in (g, a)]
        oracle.assert_product(each, *sides, True)


def test_bad_operands():
    x, machine = np.ones((4, 8), np.float32), Machine("cpu")
    with pytest.raises(qg.Error, match=r"must be \(M, N\) and \(N, K\)"):
        qg.input_gradient(x, qg.quantize(x, "int8_row"))
    with pytest.raises(qg.Error, match=r"must be \(M, N\) and \(2, N, K\)"):
        qg.input_gradient(x, x.T, offsets=ends_of(machine, [1, 1]))
    with pytest.raises(qg.Error, match=r"must be \(M, N\) and \(M, K\)"):
        qg.weight_gradient(x, x.T)
    for sizes in ([3, -1], [2, 3]):
        with pytest.raises(qg.Error, match="must not fall"):
            qg.weight_gradient(x, x, offsets=ends_of(machine, sizes))
