"""Products of unlike formats, prepacked or not, and what they leave to the schedule."""

import ml_dtypes
import numpy as np
import pytest

import oracle
import qgemm as qg
from oracle import F32

WIDE = {"bf16": ml_dtypes.bfloat16, "f16": np.float16, "f32": F32}
INT4_G32 = qg.Format("int4", (1, 32), "f16")
PAIRS = [
    ("bf16", "int4_g128"),
    ("bf16", "nvfp4"),
    ("bf16", "mxfp6_e2m3"),
    ("bf16", "mxfp8"),
    ("bf16", "int8_row"),
    ("f16", "mxfp4"),
    ("f16", qg.Format("e5m2", (1, 64), "bf16")),
    ("f32", "ternary"),
    ("fp8_row", "int4_g128"),
    ("fp8_1x128", qg.Format("e3m2", (1, 128), packing="byte")),
    ("int8_row", INT4_G32),
    ("mxfp6_e3m2", "mxfp4"),
    ("nvfp4", "bf16"),
]


def make_side(machine, rows, columns, format, seed):
    x = oracle.gaussian(rows, columns, seed)
    if format in WIDE:
        return machine.put(x.astype(WIDE[format])), x.astype(WIDE[format])
    tensor = machine.quantize(x, format)
    return tensor, machine.dequantize(tensor)


@pytest.mark.parametrize(("lhs", "rhs"), PAIRS, ids=str)
def test_a_pair_of_formats(gpu, lhs, rhs):
    w, w_values = make_side(gpu, 208, 704, rhs, 1)
    packed = w if rhs in WIDE else gpu.prepack(w)
    for rows in (3, 300):
        a, a_values = make_side(gpu, rows, 704, lhs, 2)
        # Only FP8 tensor cores may drop more than f32 does.
        is_fp8 = lhs.startswith("fp8")
        for each in (w, packed):
            oracle.assert_product(gpu.matmul(a, each), a_values, w_values, is_fp8)


@pytest.mark.parametrize("element", ["e2m1", "e2m3", "e3m2", "e4m3", "e5m2", "int8", "int4"])
@pytest.mark.parametrize("activations", ["bf16", "f16"])
def test_every_code_is_decoded_exactly(gpu, element, activations):
    """One code in each row, since a NaN or an infinity spreads along it."""
    format = qg.Format(element, "row")
    bits = {"e2m1": 4, "e2m3": 6, "e3m2": 6, "int4": 4}.get(element, 8)
    data = np.zeros((256, 8 * bits), np.uint8)
    data[:, 0] = np.arange(256) % 2**bits
    w = gpu.wrap(data, np.ones((256, 1), F32), format)
    found = gpu.matmul(
        np.eye(1, 64, dtype=WIDE[activations]), w, schedule="v1:tile=16x64x64,swap=yes"
    )
    np.testing.assert_array_equal(found[0], gpu.dequantize(w)[:, 0])


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
def test_every_scale_is_applied_exactly(gpu, format):
    # The code 1 is a half, which the least scale takes among the subnormals.
    data = np.full((256, 32), 0x11, np.uint8)
    scale = np.arange(256, dtype=np.uint8)[:, None].repeat(2 if format == "mxfp4" else 4, 1)
    w = gpu.wrap(data, scale, format, global_scale=1.0 if format == "nvfp4" else None)
    found = gpu.matmul(np.eye(1, 64, dtype=WIDE["bf16"]), gpu.prepack(w))
    np.testing.assert_array_equal(found[0], gpu.dequantize(w)[:, 0])


@pytest.mark.parametrize("format", ["int4_g128", "mxfp4", "nvfp4", "mxfp6_e3m2", "ternary"])
@pytest.mark.parametrize("shape", [(2880, 2880), (100, 200)])
def test_prepacking_keeps_the_values_and_the_size(gpu, format, shape):
    w, values = make_side(gpu, *shape, format, 0)
    packed = gpu.prepack(w)
    assert packed.data.nbytes <= 1.02 * w.data.nbytes
    np.testing.assert_array_equal(gpu.dequantize(packed), values)


@pytest.mark.parametrize("split", range(1, 9))
def test_a_split_may_cut_a_block(gpu, split):
    if gpu.name != "sm_90a":
        pytest.skip("K is split among the blocks of a cluster")
    a, w = (gpu.quantize(np.ones((rows, 12800), F32), "int8_row") for rows in (5, 70))
    found = gpu.matmul(a, w, schedule=f"v1:tile=8x64x128,swap=yes,split={split}")
    assert (found == F32(12800 * 127 * 127) * (F32(1 / 127) * F32(1 / 127))).all()


def test_f16_sums_on_request(compiling_machine):
    x, values = make_side(compiling_machine, 5, 256, "f16", 0)
    w, w_values = make_side(compiling_machine, 64, 256, "int4_g128", 1)
    found = compiling_machine.matmul(x, w, accumulate="f16")
    exact = values.astype(np.float64) @ w_values.T
    assert np.linalg.norm(found - exact) <= 2**-9 * np.linalg.norm(exact)
    with pytest.raises(qg.Error, match="accumulate"):
        compiling_machine.matmul(x, w, accumulate="bf16")
