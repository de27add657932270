"""Each way in which a CPU decodes weights, at the row counts where its kernels change."""

import numpy as np
import pytest

import oracle
import qgemm as qg
from machine import Machine
from oracle import BF16, F32, Recipe

# Every height of register tile, and both sides of each choice of schedule.
ROW_COUNTS = [1, 2, 7, 8, 9, 11, 33, 101]
BLOCKS = Recipe("int8", (1, 32), "f32", "plain")
INT8 = Recipe("int8", (1, 32), "f16", "plain")
INT4 = Recipe("int4", (1, 32), "f16", "plain")
TARGETS = [target for target in qg.targets() if target.startswith("avx")]


@pytest.fixture(params=sorted({*TARGETS[:1], *TARGETS[-1:]}) or ["generic"])
def x86(request):
    """The narrowest and the widest instruction set of this host."""
    return Machine(request.param)


def as_format(kind):
    return kind if isinstance(kind, str) else qg.Format(kind.element, kind.block, kind.scale)


def make(machine, kind, rows, columns):
    """An operand, and its values."""
    if not isinstance(kind, str | Recipe):
        values = oracle.gaussian(rows, columns, dtype=kind)
        return values, values
    quantized = oracle.quantize(oracle.gaussian(rows, columns), kind)
    return quantized.on(machine, as_format(kind)), quantized.values()


def check(machine, lhs, w, w_values):
    for rows in ROW_COUNTS:
        a, a_values = make(machine, lhs, rows, w.shape[1])
        oracle.assert_product(machine.matmul(a, w), a_values, w_values)


@pytest.mark.parametrize(
    ("lhs", "rhs", "n", "k"),
    [
        (BLOCKS, INT4, 128, 576),
        (BLOCKS, INT8, 70, 1072),
        (BLOCKS, "mxfp4", 70, 293),
        (BLOCKS, "ternary", 64, 320),
        ("int8_row", "nvfp4", 64, 208),
        ("int8_row", "int4_g128", 70, 576),
        (BF16, "mxfp4", 70, 1120),
        (F32, INT4, 64, 165),
        (F32, "int8_row", 64, 192),
        ("int8_row", "int8_row", 64, 1104),
        ("int8_row", "int4_g128", 5, 0),
        (F32, "mxfp6_e3m2", 70, 96),
        ("fp8_1x128", "fp8_128x128", 130, 320),
        ("nvfp4", "nvfp4", 64, 80),
    ],
)
def test_prepacked_weights(x86, lhs, rhs, n, k):
    w, values = make(x86, rhs, n, k)
    check(x86, lhs, x86.prepack(w), values)


@pytest.mark.parametrize(
    ("lhs", "rhs", "n", "k"),
    [(BLOCKS, INT4, 80, 352), (BLOCKS, INT8, 16, 100), ("int8_row", "nvfp4", 48, 208)],
)
def test_row_major_weights(x86, lhs, rhs, n, k):
    check(x86, lhs, *make(x86, rhs, n, k))


@pytest.mark.parametrize("schedule", [None, "v1:tile=1x8x128,registers=1x1,vector=1x4,copy=direct"])
def test_k_ends_within_a_run_of_words_while_activations_are_in_a_buffer(x86, schedule):
    (a, a_values), (w, w_values) = make(x86, BF16, 1, 112), make(x86, "nvfp4", 128, 112)
    oracle.assert_product(x86.matmul(a, w, schedule=schedule), a_values, w_values)


@pytest.mark.skipif("avx512-bf16" not in TARGETS, reason="other tests cover it on this host")
def test_fp8_on_avx512_without_the_bf16_dot():
    machine = Machine("avx512-vnni")
    check(machine, "fp8_1x128", *make(machine, "fp8_128x128", 130, 320))


@pytest.mark.parametrize("target", ["generic", *TARGETS[:1]])
def test_weights_that_were_prepacked_for_another_cpu(target):
    machine, best = Machine(target), Machine("cpu")
    w, values = make(machine, INT8, 70, 96)
    check(machine, BLOCKS, best.prepack(w), values)
    check(best, BLOCKS, machine.prepack(best.prepack(w)), values)


@pytest.mark.parametrize("is_prepacked", [False, True])
def test_zero_points(x86, is_prepacked):
    random = np.random.default_rng(0)
    codes = random.integers(0, 16, (70, 192), np.uint8)
    zero = random.integers(0, 16, (70, 3), np.uint8)
    scale = random.uniform(0.5, 2, zero.shape).astype(F32)
    w = x86.wrap(oracle.pack(codes, 4), scale, qg.Format("int4", (1, 64)), zero=zero)
    values = (codes - np.repeat(zero, 64, 1).astype(F32)) * np.repeat(scale, 64, 1).astype(float)
    check(x86, BLOCKS, x86.prepack(w) if is_prepacked else w, values)


@pytest.mark.parametrize(
    ("recipe", "codes"),
    [
        (INT8, [0x80, 0x7F]),
        (INT4, [8, 7]),
        (Recipe("e2m1", (1, 32), "f16", "plain"), [15, 7]),
        (Recipe("int4", (1, None), "f16", "plain"), [8, 7]),
        (Recipe("ternary", (1, None), "f16", "mean"), [1, 3]),
    ],
)
def test_no_sum_saturates(x86, recipe, codes):
    k = 4096
    rows = np.repeat(np.resize(np.uint8(codes), 64)[:, None], k, 1)
    w = oracle.Quantized(recipe, rows, np.ones(oracle.count_blocks((64, k), recipe.block), "f2"))
    packed = x86.prepack(w.on(x86, as_format(recipe)))
    for count in [1, 2, 33]:
        a = np.repeat(np.resize(np.int8([-128, 127]), count)[:, None], k, 1)
        found = x86.matmul(x86.wrap(a, np.ones((count, 1), F32), "int8_row"), packed)
        np.testing.assert_array_equal(found, a @ w.values().T)


@pytest.mark.parametrize("element", ["e4m3", "e5m2"])
def test_every_fp8_code_is_multiplied_exactly(x86, element):
    recipe = Recipe(element, (None, None), "f32", "plain")
    codes = np.zeros((256, 16), np.uint8)
    codes[:, 3] = np.arange(256)
    w = oracle.Quantized(recipe, codes, np.ones((1, 1), F32))
    packed = x86.prepack(w.on(x86, as_format(recipe)))
    for rows in [1, 9]:
        a = w._replace(codes=oracle.encode(np.ones((rows, 16), F32), element))
        found = x86.matmul(a.on(x86, as_format(recipe)), packed)
        np.testing.assert_array_equal(found, np.tile(w.values(F32)[:, 3], (rows, 1)))


@pytest.mark.parametrize("step", [1, 2])
def test_gate_and_up_in_one_prepacked_weight(x86, step):
    w, values = make(x86, INT4, 192, 96)
    gate, up = (np.s_[:, :96], np.s_[:, 96:]) if step == 1 else (np.s_[:, ::2], np.s_[:, 1::2])
    packed = x86.prepack(w)
    for rows in [1, 11]:
        a, a_values = make(x86, BLOCKS, rows, 96)
        found = qg.matmul(a, packed, epilogue=lambda d: d[gate] + d[up], target=x86.target)
        both = np.hstack([values.T[gate].T, values.T[up].T])
        oracle.assert_product(found, np.hstack([a_values, a_values]), both)


@pytest.mark.skipif(not TARGETS, reason="the schedule needs 256-bit vectors")
@pytest.mark.parametrize(("k", "is_prepacked"), [(400, True), (256, False), (133, False)])
def test_tables_are_exact(k, is_prepacked):
    machine, random = Machine(TARGETS[0]), np.random.default_rng(k)
    codes = random.integers(0, 4, (75, k), np.uint8)
    codes[:2] = [[1], [3]]
    w = machine.wrap(oracle.pack(codes, 2), np.ones((1, 1), F32), "ternary", shape=codes.shape)
    if is_prepacked:
        w = machine.prepack(w)
        # Prepacked codes are unsigned, so a kernel must take a 3 as well.
        w.data[1, :200] = 0xFF
    values = qg.dequantize(w, target="reference")
    for rows in [1, 32, 45]:
        a = random.integers(-128, 128, (rows, k), np.int8)
        a[0] = -128
        lhs = machine.wrap(a, np.ones((rows, 1), F32), "int8_row")
        found = machine.matmul(lhs, w, schedule="v1:instruction=table")
        np.testing.assert_array_equal(found, a @ values.T)


def test_many_rows_of_gated_ternary_weights(x86):
    weights = [oracle.quantize(oracle.gaussian(1030, 64, seed), "ternary") for seed in (1, 2)]
    packed = tuple(x86.prepack(w.on(x86, "ternary")) for w in weights)
    a, values = make(x86, "int8_row", 770, 64)
    found = qg.matmul(a, packed, epilogue=lambda gate, up: gate + up, target=x86.target)
    oracle.assert_product(found, np.hstack([values] * 2), np.hstack([w.values() for w in weights]))


@pytest.mark.parametrize(("lhs", "rhs"), [(BLOCKS, INT4), (F32, "mxfp4"), ("mxfp8", "mxfp8")])
def test_batch_invariance(x86, lhs, rhs):
    w, x = x86.prepack(make(x86, rhs, 64, 256)[0]), oracle.gaussian(33, 256)
    options = {"quantize": None if lhs is F32 else as_format(lhs), "batch_invariant": True}
    whole = x86.matmul(x, w, **options)
    for rows in [1, 2, 9]:
        np.testing.assert_array_equal(x86.matmul(x[:rows], w, **options), whole[:rows])
