"""The bytes of every preset, rule and layout."""

import ml_dtypes
import numpy as np
import pytest

import oracle
import qgemm as qg
from oracle import BF16, F32, PRESETS, Recipe, assert_quantized

ROWS, COLUMNS = 133, 165


@np.errstate(over="ignore")
def hard_inputs(element, dtype=F32):
    """Matrices with partial blocks on both axes. They share a kernel."""
    x = oracle.gaussian(ROWS, COLUMNS)
    # Ties: the first value of each run of 16 makes the scale a power of two.
    steps = oracle.magnitudes(element)
    ties = np.resize((steps[:-1] + steps[1:])[: len(steps) - 2] / 2, (4, COLUMNS))
    ties[:, ::16] = oracle.largest_of(element)
    x[:4] = ties * F32([[1], [-1], [2**-7], [-(2**-3)]])
    x[4], x[5, :128], x[128:, 128:] = 0, -0.0, 0
    x[6:12] *= F32([[1e-5], [1e-7], [1e-11], [1e-23], [1e-38], [1e-44]])
    # Maxima at and around the points where the MX rules part ways.
    x[12:28] = np.arange(16, 32)[:, None] / 4
    x[28], x[29] = np.nextafter(F32(4), F32(0)), np.nextafter(F32(4), F32(8))

    extreme = x[:40].copy()
    extreme[30:32] *= F32([[1e30], [1e10]])
    extreme[32, 7] = 3e38
    broken = x.copy()
    broken[40, 3], broken[41, 130], broken[42, 127] = np.nan, np.inf, -np.inf
    matrices = [x, extreme, broken, x[9:12], x[4:5], x[:0], np.full_like(x[:3], 1e-30)]
    return [matrix.astype(dtype) for matrix in matrices]


@pytest.mark.parametrize("preset", PRESETS)
def test_presets(machine, preset):
    for x in hard_inputs(PRESETS[preset].element):
        found, wanted = machine.quantize(x, preset), oracle.quantize(x, preset)
        assert found.format == preset
        assert_quantized(machine, found, wanted)
        oracle.assert_same_floats(machine.dequantize(found), wanted.values(F32))


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe("e4m3", (1, 128), "f32", "deepseek"),
        Recipe("e4m3", (128, 128), "f32", "deepgemm"),
        Recipe("e4m3", (1, 128), "f32", "deepseek_pow2"),
        Recipe("e2m1", (1, 32), "e8m0", "rceil"),
        Recipe("e5m2", (1, 32), "e8m0", "rceil"),
        Recipe("e2m3", (1, 32), "e8m0", "ceil"),
        Recipe("e2m1", (1, 32), "e8m0", "even"),
        Recipe("e3m2", (1, 64), "e4m3", "plain"),
        Recipe("int4", (1, 32), "f16", "plain"),
        Recipe("e5m2", (1, None), "f32", "plain"),
        Recipe("int8", (1, None), "bf16", "bitnet"),
        Recipe("int4", (1, 128), "bf16", "absmax"),
        Recipe("ternary", (None, None), "bf16", "mean"),
    ],
    ids=lambda recipe: f"{recipe.rule}-{recipe.element}-{recipe.scale}",
)
@pytest.mark.parametrize("dtype", [F32, BF16, np.float16])
def test_rules(machine, recipe, dtype):
    format = qg.Format(recipe.element, recipe.block, recipe.scale, rule=recipe.rule)
    for x in hard_inputs(recipe.element, dtype):
        assert_quantized(machine, machine.quantize(x, format), oracle.quantize(x, recipe))


def test_rule_argument():
    x = np.full((1, 32), 6.5, F32)
    for rule, byte in [(None, 127), ("rceil", 128)]:
        assert qg.quantize(x, "mxfp4", rule=rule, target="reference").scale.view(np.uint8) == byte


@pytest.mark.parametrize("dtype", [BF16, np.float16])
@pytest.mark.parametrize("preset", PRESETS)
def test_16_bit_types(machine, preset, dtype):
    for x in hard_inputs(PRESETS[preset].element, dtype):
        found, wanted = machine.quantize(x, preset), oracle.quantize(x, preset)
        assert_quantized(machine, found, wanted)
        with np.errstate(over="ignore"):
            values = wanted.values(F32).astype(dtype)
        oracle.assert_same_floats(machine.dequantize(found, dtype), values)


@pytest.mark.parametrize(
    ("preset", "dtype"),
    [
        ("fp8_1x128", BF16),
        ("mxfp8", F32),
        ("mxfp6_e2m3", np.float16),
        ("mxfp6_e3m2", BF16),
        ("mxfp4", BF16),
        ("int8_row", np.float16),
        ("int4_g128", F32),
    ],
)
def test_ties_toward_zero(machine, preset, dtype):
    for x in hard_inputs(PRESETS[preset].element, dtype):
        found = machine.quantize(x, preset, rounding="nearest_toward_zero")
        assert_quantized(machine, found, oracle.quantize(x, preset, "nearest_toward_zero"))


def test_given_global_scale_with_ties_toward_zero(machine):
    for x in hard_inputs("e2m1"):
        for value, given in [(1.0, 1.0), (0.03, machine.put(F32([0.03])))]:
            found = machine.quantize(x, "nvfp4", rounding="nearest_toward_zero", global_scale=given)
            wanted = oracle.quantize(x, "nvfp4", "nearest_toward_zero", value)
            assert_quantized(machine, found, wanted)


@pytest.mark.parametrize("packing", ["byte", "word"])
@pytest.mark.parametrize(
    ("preset", "dtype"), [("mxfp6_e3m2", F32), ("mxfp6_e2m3", BF16), ("mxfp6_e3m2", np.float16)]
)
def test_fp6_packings(machine, packing, preset, dtype):
    format = qg.Format.preset(preset, packing=packing)
    x = oracle.gaussian(5, 67, dtype=dtype)
    found, wanted = machine.quantize(x, format), oracle.quantize(x, preset)
    assert_quantized(machine, found, wanted, packing)
    again = qg.QTensor(found.data, found.scale, format, shape=x.shape)
    oracle.assert_same_floats(machine.dequantize(again), wanted.values(F32))


def test_m_major_scales(machine):
    x = oracle.gaussian(7, 300)
    found = machine.quantize(x, "fp8_1x128", scale_layout="m_major")
    wanted = oracle.quantize(x, "fp8_1x128")
    assert_quantized(machine, found, wanted)
    again = qg.QTensor(found.data, found.scale, "fp8_1x128")
    assert found.layout == again.layout == "m_major"
    oracle.assert_same_floats(machine.dequantize(again), wanted.values(F32))


@pytest.mark.parametrize("preset", ["nvfp4", "mxfp8"])
def test_128x4_scales(machine, preset):
    for rows in [130, 1, 0]:
        x = oracle.gaussian(rows, 150)
        found, wanted = (
            machine.quantize(x, preset, scale_layout="128x4"),
            oracle.quantize(x, preset),
        )
        stored = machine.get(found.scale).view(np.uint8)
        np.testing.assert_array_equal(stored, oracle.swizzle(wanted.scale))
        poisoned = machine.put(oracle.swizzle(wanted.scale, padding=0xFF))
        again = qg.QTensor(
            found.data, poisoned, preset, global_scale=found.global_scale, layout="128x4"
        )
        oracle.assert_same_floats(machine.dequantize(again), wanted.values(F32))


def test_the_oracle_swizzles_as_cutlass_does():
    grid = np.zeros((130, 5), np.uint8)
    grid[[1, 32, 0, 128, 129], [0, 0, 4, 0, 4]] = [1, 2, 3, 4, 5]
    stored = oracle.swizzle(grid)
    assert stored.size == 2048
    assert stored[[16, 4, 512, 1024, 1552]].tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("columns", [0, 1])
@pytest.mark.parametrize("preset", ["int8_row", "nvfp4"])
def test_few_columns(machine, preset, columns):
    x = oracle.gaussian(3, columns)
    assert_quantized(machine, machine.quantize(x, preset), oracle.quantize(x, preset))


@pytest.mark.parametrize("form", ["constant", "bytes", "nibbles"])
def test_int4_zero_points(machine, form):
    random = np.random.default_rng(0)
    codes, zeros = (
        random.integers(0, 16, (5, 301), np.uint8),
        random.integers(0, 16, (5, 3), np.uint8),
    )
    if form == "constant":
        zeros[...] = 8
    zero = {"constant": 8, "bytes": zeros, "nibbles": oracle.pack(zeros, 4)}[form]
    scale = random.uniform(1, 2, (5, 3)).astype(np.float16)
    tensor = machine.wrap(oracle.pack(codes, 4), scale, "int4_g128", shape=(5, 301), zero=zero)
    zeros, scale = (oracle.expand(g.astype(F32), (1, 128), codes.shape) for g in (zeros, scale))
    np.testing.assert_array_equal(machine.dequantize(tensor), (codes - zeros) * scale)


@pytest.mark.parametrize(
    ("preset", "dtype"),
    [
        ("mxfp4", ml_dtypes.float4_e2m1fn),
        ("mxfp6_e2m3", ml_dtypes.float6_e2m3fn),
        ("int4_g128", ml_dtypes.int4),
    ],
)
def test_sub_byte_data_in_its_own_dtype(preset, dtype):
    wanted = oracle.quantize(oracle.gaussian(3, 41), preset)
    data = oracle.decode(wanted.codes, wanted.recipe.element).astype(dtype)
    found = qg.dequantize(qg.QTensor(data, wanted.scale, preset))
    oracle.assert_same_floats(found, wanted.values(F32))


def test_dtypes_of_results():
    x = oracle.gaussian(2, 64)
    for preset, data, scale in [
        ("fp8_1x128", oracle.E4M3, F32),
        ("mxfp4", np.uint8, oracle.E8M0),
        ("nvfp4", np.uint8, oracle.E4M3),
        ("int8_row", np.int8, F32),
        ("ternary", np.uint8, F32),
    ]:
        tensor = qg.quantize(x, preset, target="reference")
        assert (tensor.data.dtype, tensor.scale.dtype) == (data, scale)


def test_a_format_equals_its_presets_name():
    assert qg.Format("e2m1", (1, 32), "e8m0") == "mxfp4"
    assert qg.Format("e2m1", (1, 64), "e8m0") != "mxfp4"
    assert {qg.Format.preset("ternary"): 1}["ternary"] == 1
    assert qg.Format.preset("int8_row", scale="bf16") == qg.Format(
        "int8", "row", "bf16", rule="bitnet"
    )
