"""Products against float64, and to the bit where they are of integers."""

import numpy as np
import pytest

import oracle
import qgemm as qg
from oracle import BF16, F32
from qgemm import _native
from qgemm._ops import matmul
from qgemm._runtime import programs

ROW_COUNTS = [0, 1, 2, 3, 7, 17, 50, 133]


def check_fp8(machine, rows, w, dtype=F32, formats=("fp8_1x128", "fp8_128x128"), order="C"):
    a = oracle.quantize(oracle.gaussian(rows, w.shape[1], seed=1), formats[0])
    a = a._replace(scale=np.array(a.scale, order=order))
    w = oracle.quantize(w, formats[1])
    found = machine.matmul(a.on(machine, formats[0]), w.on(machine, formats[1]), dtype)
    oracle.assert_product(found, a.values(), w.values(), machine.is_gpu)


@pytest.mark.parametrize(
    ("n", "k"), [(256, 512), (200, 576), (131, 133), (1, 1), (0, 128), (5, 0), (136, 2048)]
)
def test_block_fp8(machine, n, k):
    for rows in [*ROW_COUNTS, 300]:
        check_fp8(machine, rows, oracle.gaussian(n, k))


@pytest.mark.parametrize("dtype", [BF16, np.float16])
def test_block_fp8_to_16_bits_with_m_major_scales(machine, dtype):
    for rows in [3, 132, 133]:
        check_fp8(machine, rows, oracle.gaussian(264, 400), dtype, order="F")


@pytest.mark.parametrize("formats", [("fp8_row", "fp8_row"), ("fp8_tensor", "fp8_tensor")])
def test_fp8_with_scales_that_are_constant_along_k(machine, formats):
    for rows in [1, 133]:
        check_fp8(machine, rows, oracle.gaussian(200, 400), formats=formats)


def test_fp8_quantized_on_the_way_in_with_prepacked_weights(machine):
    w = oracle.quantize(oracle.gaussian(200, 576), "fp8_128x128")
    packed = machine.prepack(w.on(machine, "fp8_128x128"))
    for rows in ROW_COUNTS:
        x = oracle.gaussian(rows, 576, dtype=BF16)
        found = machine.matmul(x, packed, quantize="fp8_1x128")
        a = oracle.quantize(x, "fp8_1x128")
        oracle.assert_product(found, a.values(), w.values(), machine.is_gpu)


@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [
        (BF16, "mxfp4"),
        (F32, "fp8_128x128"),
        (np.float16, "int4_g128"),
        (F32, "ternary"),
        ("mxfp6_e2m3", "mxfp6_e3m2"),
        ("nvfp4", "nvfp4"),
        ("int8_row", "int4_g128"),
        ("mxfp8", BF16),
        (F32, np.float16),
    ],
)
def test_other_pairs(cpu, lhs, rhs):
    def make(kind, rows):
        if not isinstance(kind, str):
            values = oracle.gaussian(rows, 165, dtype=kind)
            return values, values
        quantized = oracle.quantize(oracle.gaussian(rows, 165), kind)
        return quantized.on(cpu, kind), quantized.values()

    w, w_values = make(rhs, 37)
    for rows in [1, 19]:
        a, a_values = make(lhs, rows)
        oracle.assert_product(cpu.matmul(a, w), a_values, w_values)


def ternary_weights(n, k, scale_dtype=F32):
    """All four codes, with a scale for each row."""
    random = np.random.default_rng([n, k])
    recipe = oracle.PRESETS["ternary"]._replace(block=(1, None))
    scale = random.uniform(0.01, 2, (n, 1)).astype(scale_dtype)
    return oracle.Quantized(recipe, random.integers(0, 4, (n, k), np.uint8), scale)


def integer_product(a, w, dtype=F32):
    a_codes, w_codes = (oracle.decode(q.codes, q.recipe.element).astype(np.int64) for q in (a, w))
    scale = a.scale.astype(F32) * w.scale.astype(F32).T
    return ((a_codes @ w_codes.T).astype(F32) * scale).astype(dtype)


@pytest.mark.parametrize("is_prepacked", [False, True])
@pytest.mark.parametrize(
    ("n", "k", "dtype"),
    [
        (96, 1024, F32),
        (40, 256, F32),
        (77, 579, F32),
        (77, 579, BF16),
        (1, 1, F32),
        (0, 16, F32),
        (5, 0, F32),
    ],
)
def test_ternary_is_exact(cpu, n, k, dtype, is_prepacked):
    w = ternary_weights(n, k, dtype)
    tensor = cpu.prepack(w.on(cpu, "ternary")) if is_prepacked else w.on(cpu, "ternary")
    scale = "bf16" if dtype == BF16 else "f32"
    for rows in ROW_COUNTS:
        x = oracle.gaussian(rows, k, dtype=dtype)
        found = cpu.matmul(x, tensor, dtype, quantize=qg.Format.preset("int8_row", scale=scale))
        a = oracle.quantize(x, oracle.PRESETS["int8_row"]._replace(scale=scale))
        np.testing.assert_array_equal(found, integer_product(a, w, dtype))


@pytest.mark.parametrize("is_prepacked", [False, True])
@pytest.mark.parametrize("preset", ["ternary", "int8_row"])
def test_int8_activations_over_their_whole_range(cpu, preset, is_prepacked):
    random = np.random.default_rng(0)
    w = oracle.quantize(oracle.gaussian(45, 777), preset)
    tensor = cpu.prepack(w.on(cpu, preset)) if is_prepacked else w.on(cpu, preset)
    for rows in [1, 21]:
        codes = random.integers(0, 256, (rows, 777), np.uint8)
        codes[0, :400] = 0x80
        scale = random.uniform(0.01, 2, (rows, 1)).astype(F32)
        a = oracle.Quantized(oracle.PRESETS["int8_row"], codes, scale)
        np.testing.assert_array_equal(
            cpu.matmul(a.on(cpu, "int8_row"), tensor), integer_product(a, w)
        )


def test_prepacked_weights_work_on_every_cpu(cpu):
    w, x = ternary_weights(77, 579), oracle.gaussian(5, 579)
    packed = qg.prepack(w.on(cpu, "ternary"))
    assert (packed.shape, packed.format) == ((77, 579), "ternary")
    wanted = integer_product(oracle.quantize(x, "int8_row"), w)
    for tensor in [packed, cpu.prepack(packed)]:
        np.testing.assert_array_equal(cpu.dequantize(tensor), w.values(F32))
        np.testing.assert_array_equal(cpu.matmul(x, tensor, quantize="int8_row"), wanted)


@pytest.mark.parametrize("preset", ["fp8_128x128", "nvfp4", "mxfp6_e2m3", "int4_g128"])
def test_prepacking_keeps_the_values(preset):
    w = oracle.quantize(oracle.gaussian(37, 165), preset)
    tensor = qg.QTensor(w.data, w.scale, preset, shape=(37, 165), global_scale=w.global_scale)
    oracle.assert_same_floats(qg.dequantize(qg.prepack(tensor)), w.values(F32))


def test_a_new_row_count_does_not_compile():
    w = qg.quantize(oracle.gaussian(8, 40), "fp8_128x128", target="reference")

    def run(rows):
        a = qg.quantize(oracle.gaussian(rows, 40), "fp8_1x128", target="reference")
        qg.dequantize(a, target="reference")
        qg.matmul(a, w, target="reference")
        return set(programs.compiler.programs.values())

    assert run(5) == run(1) == run(0) == run(300)


def measure_workspace(x, w, target, quantize):
    launcher = matmul._make_launcher(x, w, None, matmul.Options(None, target, None, quantize))
    return _native.measure_workspace(launcher, (x, *w._make_arguments()))


def test_workspace_holds_no_copy_of_fp8_weights(machine):
    rows, n, k = 64, 4096, 1024
    w = machine.wrap(np.zeros((n, k), np.uint8), np.ones((32, 8), F32), "fp8_128x128")
    x = machine.put(np.zeros((rows, k), F32))
    # Room for a float for each activation, which is far less than the weights' bytes.
    assert measure_workspace(x, w, machine.target, "fp8_1x128") <= 5 * rows * k


def test_workspace_holds_no_copy_of_ternary_weights(cpu):
    rows, n, k = 64, 4096, 1024
    w, x = ternary_weights(n, k).on(cpu, "ternary"), np.zeros((rows, k), F32)
    for tensor in [w, cpu.prepack(w)]:
        assert measure_workspace(x, tensor, cpu.target, "int8_row") <= 2 * rows * k
