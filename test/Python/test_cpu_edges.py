"""Products that do not fill a CPU's register tiles: few columns, ragged sizes, transposed views."""

import ml_dtypes
import numpy as np
import pytest

import memory
import oracle
import qgemm as qg
from machine import Machine
from oracle import BF16, F32, Recipe
from qgemm._arrays.devices import NUMPY
from test_cpu_products import BLOCKS, INT4, TARGETS, check, make

LONG_BLOCKS = Recipe("int8", (1, 256), "f32", "plain")


@pytest.fixture(params=sorted({*TARGETS[:1], *TARGETS[-1:]}) or ["generic"])
def cpu(request):
    """The narrowest and the widest instruction set of this host."""
    return Machine(request.param)


def end_at_a_page(array):
    """Return a copy, past whose end a read faults."""
    bytes_ = np.ascontiguousarray(array).view(np.uint8)
    copy = memory.allocate(bytes_.size, is_gpu=False)
    copy[:] = bytes_.ravel()
    return copy.view(array.dtype).reshape(array.shape)


@pytest.mark.parametrize(
    ("lhs", "rhs", "n", "k"),
    [
        (F32, "fp8_128x128", 1, 1300),
        (BF16, "mxfp4", 7, 83),
        ("mxfp8", "mxfp6_e3m2", 3, 304),
        (BF16, "fp8_row", 8, 336),
        ("int8_row", "ternary", 2, 1101),
        (BLOCKS, INT4, 5, 330),
        (F32, INT4, 19, 900),
    ],
)
def test_few_columns(cpu, lhs, rhs, n, k):
    w, values = make(cpu, rhs, n, k)
    check(cpu, lhs, cpu.prepack(w), values)


@pytest.mark.parametrize(
    ("lhs", "rhs", "n", "k"),
    [
        (F32, "fp8_row", 139, 503),
        (BLOCKS, INT4, 41, 802),
        (F32, "mxfp4", 233, 300),
        (F32, "mxfp6_e2m3", 33, 150),
    ],
)
def test_ragged_row_major_weights_are_not_read_past_their_end(cpu, lhs, rhs, n, k):
    w, values = make(cpu, rhs, n, k)
    w = qg.QTensor(end_at_a_page(w.data), end_at_a_page(w.scale), w.format, shape=w.shape)
    check(cpu, lhs, w, values)


@pytest.mark.parametrize(
    ("format", "n", "k", "is_prepacked"),
    [
        ("q6_k", 19, 491, True),
        ("q4_k", 41, 86, False),
        ("q5_k", 32, 320, False),
        ("q3_k", 32, 256, False),
        ("q6_k", 32, 128, False),
    ],
)
def test_sub_blocks_and_high_bits(cpu, format, n, k, is_prepacked):
    w = qg.quantize(oracle.gaussian(n, k), format)
    values = qg.dequantize(w, target="reference")
    parts = ("high_bits", "minimum", "sub_scale", "sub_minimum")
    extras = {name: end_at_a_page(a) for name in parts if (a := getattr(w, name)) is not None}
    w = qg.QTensor(end_at_a_page(w.data), end_at_a_page(w.scale), format, shape=w.shape, **extras)
    check(cpu, LONG_BLOCKS, cpu.prepack(w) if is_prepacked else w, values)


@pytest.mark.parametrize("block", [16, 64, 256])
def test_the_largest_of_each_block_is_found_wherever_it_is(cpu, block):
    columns = 11 * block - 5
    x = oracle.gaussian(block, columns)
    x[np.arange(columns) % block, np.arange(columns)] *= 100
    format = qg.Format("int8", (1, block))
    found = qg.quantize(end_at_a_page(x), format, target=cpu.target)
    wanted = qg.quantize(x, format, target="reference")
    np.testing.assert_array_equal(found.scale, wanted.scale)
    np.testing.assert_array_equal(found.data, wanted.data)


def test_a_narrow_register_tile_is_batch_invariant(cpu):
    w, x = cpu.prepack(make(cpu, "fp8_row", 16, 256)[0]), oracle.gaussian(7, 256, dtype=np.float16)
    schedule = "v1:instruction=fma,copy=direct,tile=8x16x128,vector=1x8,registers=4x2"
    if cpu.target == "generic":
        schedule = schedule.replace("1x8", "1x4").replace("x16x", "x8x")
    options = {"batch_invariant": True, "schedule": schedule}
    rows = [cpu.matmul(row[None], w, **options)[0] for row in x]
    np.testing.assert_array_equal(cpu.matmul(x, w, **options), rows)


@pytest.mark.parametrize("is_prepacked", [False, True])
@pytest.mark.parametrize("format", ["nf4", "mxfp4"])
def test_every_4_bit_code_in_every_place_of_a_word(cpu, format, is_prepacked):
    codes = np.add.outer(np.arange(32), 3 * np.arange(64) + np.arange(64) // 8) % 16
    scale = qg.quantize(np.ones((32, 64), F32), format).scale
    w = qg.QTensor(oracle.pack(codes.astype(np.uint8), 4), scale, format)
    values = qg.dequantize(w, target="reference")
    w = cpu.prepack(w) if is_prepacked else w
    found = [cpu.matmul(row[None], w)[0] for row in np.eye(64, dtype=F32)]
    np.testing.assert_array_equal(np.transpose(found), values)


def test_two_narrow_products_with_a_ragged_k(cpu):
    gate, up = (qg.quantize(oracle.gaussian(3, 833, seed), "int8_row") for seed in (1, 2))
    gate_values, up_values = (qg.dequantize(w, target="reference") for w in (gate, up))
    for rows in (1, 70):
        x = oracle.gaussian(rows, 833)
        found = qg.matmul(x, (gate, up), epilogue=lambda g, u: g - u, target=cpu.target)
        both = np.hstack([gate_values, -up_values])
        oracle.assert_product(found, np.hstack([x, x]), both)


@pytest.mark.parametrize("n", [3, 64])
def test_the_factor_of_fp8_does_not_overflow_large_activations(cpu, n):
    codes = np.full((n, 64), 2.0**-9, ml_dtypes.float8_e4m3fn)
    w = cpu.prepack(qg.QTensor(codes, np.ones((n, 1), F32), "fp8_row"))
    for exponent in (-120, 79, 127):
        found = cpu.matmul(np.full((1, 64), 2.0**exponent, F32), w)
        assert (found == 2.0 ** (exponent - 3)).all()


@pytest.mark.parametrize(
    ("lhs", "rhs"), [(F32, F32), (F32, BF16), ("int8_row", "int8_row"), (F32, "fp8_128x128")]
)
def test_transposed_weights_are_read_in_place(cpu, monkeypatch, lhs, rhs):
    w, values = make(cpu, rhs, 70, 150)
    data = end_at_a_page((w.data if isinstance(w, qg.QTensor) else w).T).T
    transposed = qg.QTensor(data, w.scale, w.format) if isinstance(w, qg.QTensor) else data
    monkeypatch.setattr(type(NUMPY), "copy", None)
    check(cpu, lhs, transposed, values)
    data[:] = 0
    assert not cpu.matmul(make(cpu, lhs, 2, 150)[0], transposed).any()
