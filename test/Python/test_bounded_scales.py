"""MXFP4 weights whose scales `prepack` has found to be in the range that FP8 operands hold."""

import ml_dtypes
import numpy as np
import pytest

import oracle
import qgemm as qg
from oracle import BF16

E8M0 = ml_dtypes.float8_e8m0fnu
ROWS, K = 80, 256


def make_parts(least=110, most=136):
    """Every code meets every scale."""
    random = np.random.default_rng(0)
    data = random.integers(0, 256, (ROWS, K // 2), np.uint8)
    scale = np.resize(np.arange(least, most + 1, dtype=np.uint8), (ROWS, K // 32))
    return data, scale


def is_bounded(data, scale, target="sm_90a"):
    w = qg.QTensor(data, scale.view(E8M0), "mxfp4")
    return qg.prepack(w, target=f"simulate:{target}")._storage.has_bounded_scales


def multiply_identity(machine, data, scale, activations, schedule):
    """Return the weights as a product sees them, and as they are."""
    w = machine.prepack(machine.wrap(data, scale.view(E8M0), "mxfp4"))
    a = np.eye(K, dtype=np.float32)[::3]
    if isinstance(activations, str):
        grid = (len(a), 1 if activations == "fp8_row" else K // 128)
        a = machine.wrap(a.astype(ml_dtypes.float8_e4m3fn), np.ones(grid, np.float32), activations)
    else:
        a = a.astype(activations)
    found = machine.matmul(a, w, schedule=schedule)
    return found, qg.dequantize(qg.QTensor(data, scale.view(E8M0), "mxfp4")).T[::3]


@pytest.mark.parametrize(
    ("activations", "operands"),
    [("fp8_row", "fp8"), ("fp8_1x128", "fp8"), (BF16, "bf16"), (np.float16, "f16")],
)
def test_every_scale_of_the_range_is_exact(tensor_cores, activations, operands):
    if operands == "fp8" and tensor_cores.name not in ("sm_89", "sm_90a"):
        pytest.skip("it has no FP8 tensor cores, or takes MXFP4 as it is")
    data, scale = make_parts()
    data[3, 16:32], scale[3, 1] = 0x80, 0
    schedule = f"v1:tile=32x64,swap=yes,operands={operands},fold=yes"
    found, wanted = multiply_identity(tensor_cores, data, scale, activations, schedule)
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(("least", "most"), [(109, 136), (110, 137)])
def test_so_is_a_scale_outside_it(tensor_cores, least, most):
    parts = make_parts(least, most)
    found, wanted = multiply_identity(tensor_cores, *parts, "fp8_row", "v1:tile=32x64")
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("way", ["gated", "listed"])
def test_one_launch_takes_weights_of_both_kinds(tensor_cores, way):
    parts = [make_parts(), make_parts(137, 140)]
    machine, a = tensor_cores, np.eye(K, dtype=BF16)[::3].copy()
    weights = [machine.prepack(machine.wrap(d, s.view(E8M0), "mxfp4")) for d, s in parts]
    wanted = [qg.dequantize(qg.QTensor(d, s.view(E8M0), "mxfp4")).T[::3] for d, s in parts]
    options = {"target": machine.target, "schedule": "v1:tile=32x64", "out_dtype": "f32"}
    if way == "gated":
        found = [qg.matmul(machine.put(a), tuple(weights), epilogue=lambda g, u: g * u, **options)]
        wanted = [wanted[0] * wanted[1]]
    else:
        found = qg.grouped_matmul([machine.put(a)] * 2, weights, **options)
    np.testing.assert_array_equal([machine.get(each) for each in found], wanted)


def test_only_a_block_of_zeros_may_have_a_lesser_scale():
    data, scale = make_parts()
    assert is_bounded(data, scale)
    scale[70, 7] = 109
    assert not is_bounded(data, scale)
    data[70, -16:] = 0x88
    assert is_bounded(data, scale)
    assert not is_bounded(np.stack([data, data | 1]), np.stack([scale, scale]))
    scale[70, 7] = 255
    assert not is_bounded(data, scale)


def test_data_that_the_caller_can_change_gets_no_promise():
    assert not is_bounded(*make_parts(), target="sm_120a")


@pytest.mark.parametrize("activations", ["fp8_row", None])
def test_a_layer_takes_new_weights_outside_the_range(gpu_torch, activations):
    import qgemm.torch as qt

    torch = gpu_torch
    values = torch.from_numpy(oracle.gaussian(ROWS, K)).cuda()
    x = (torch.eye(K, device="cuda") * 448).bfloat16()
    for change in (lambda w: w.mul_(2.0**-30), lambda w: w.copy_(values * 2.0**20)):
        layer = qt.Linear(qg.quantize(values, "mxfp4"), activations=activations)
        layer(x)
        change(layer.weight)
        torch.testing.assert_close(layer(x), (448 * layer.weight.T).bfloat16(), rtol=0, atol=0)
