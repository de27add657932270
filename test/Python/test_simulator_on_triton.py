"""The simulator gives NumPy's results for kernels that another compiler made.

So a misreading of the PTX manual cannot hide behind the same one in our back end. The values are
small enough for every sum to be exact, and so the results must be equal.
"""

import ml_dtypes
import numpy as np
import pytest

import oracle

pytest.importorskip("triton")
import triton_kernels as kernels

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


@pytest.fixture(autouse=True)
def _own_triton_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")


def draw(rows, columns, dtype, seed):
    return (
        np.random.default_rng(seed)
        .integers(-4, 5, (rows, columns))
        .astype(np.float32)
        .astype(dtype)
    )


def multiply(a, w):
    return a.astype(np.float64) @ w.astype(np.float64).T


@pytest.mark.parametrize(
    ("capability", "dtype", "depth", "is_k_major", "instruction"),
    [
        (80, np.float16, 32, False, "ldmatrix.sync.aligned.m8n8.x4.trans"),
        (80, np.int8, 64, True, "m16n8k32.row.col.satfinite.s32.s8.s8.s32"),
        (89, E5M2, 64, True, "m16n8k32.row.col.f32.e5m2.e5m2.f32"),
        (90, ml_dtypes.bfloat16, 16, False, "m64n32k16.f32.bf16.bf16"),
        (90, np.int8, 64, True, "m64n32k32.s32.s8.s8"),
        (100, np.float16, 64, False, "tcgen05.mma.cta_group::1.kind::f16"),
        (100, np.int8, 64, True, "tcgen05.mma.cta_group::1.kind::i8"),
    ],
)
def test_products_by_pointers(capability, dtype, depth, is_k_major, instruction, tmp_path):
    m, n, k = 150, 48, 304
    a, w = draw(m, k, dtype, 0), draw(n, k, dtype, 1)
    c = np.empty((m, n), np.int32 if dtype == np.int8 else np.float32)
    arguments = {"a": a, "b": w if is_k_major else w.T, "c": c, "m": m, "n": n, "k": k}
    constants = {"block": (128, 32, depth), "is_k_major": is_k_major}
    ptx, found = kernels.simulate(kernels.by_pointers, capability, tmp_path, arguments, **constants)
    assert instruction in ptx
    np.testing.assert_array_equal(found, multiply(a, w))


@pytest.mark.parametrize(
    ("capability", "instruction"), [(90, "m64n32k32.f32.e4m3.e5m2"), (100, "kind::f8f6f4")]
)
def test_products_by_tma(capability, instruction, tmp_path):
    a, w = draw(150, 592, E4M3, 0), draw(40, 592, E5M2, 1)
    arguments = {"a": a, "b": w, "c": np.empty((150, 40), np.float32), "k": 592}
    boxes = {"a": (128, 128), "b": (32, 128), "c": (128, 32)}
    ptx, found = kernels.simulate(
        kernels.by_tma, capability, tmp_path, arguments, boxes, block=(128, 32, 128)
    )
    assert instruction in ptx
    np.testing.assert_array_equal(found, multiply(a, w))


def draw_scaled(rows, k, element, size, seed):
    """Return the codes, the scales and the values."""
    codes = draw(rows, k, oracle.FLOATS[element], seed)
    factors = np.random.default_rng(seed).choice(
        [0.5, 1, 2, 3 if size == 16 else 4], (rows, k // size)
    )
    values = codes.astype(np.float64) * factors.repeat(size, 1)
    scales = factors.astype(E4M3) if size == 16 else (np.log2(factors) + 127).astype(np.uint8)
    if element == "e2m1":
        codes = oracle.pack(codes.view(np.uint8), 4)
    return codes, oracle.swizzle(scales).view(scales.dtype), values


@pytest.mark.parametrize(
    ("capability", "elements", "size", "instruction"),
    [
        (120, ("e2m1", "e2m1"), 16, "kind::mxf4nvf4.block_scale.scale_vec::4X"),
        (120, ("e2m1", "e2m1"), 32, "scale_vec::2X"),
        (120, ("e4m3", "e4m3"), 32, "kind::mxf8f6f4.block_scale"),
        (100, ("e2m1", "e2m1"), 16, "kind::mxf4nvf4.block_scale.block16"),
        (100, ("e2m1", "e2m1"), 32, "kind::mxf4.block_scale"),
        (100, ("e4m3", "e2m1"), 32, "kind::mxf8f6f4.block_scale"),
    ],
)
def test_block_scales(capability, elements, size, instruction, tmp_path):
    m, n, k = 128, 256, 512
    (a, sa, a_values), (w, sw, w_values) = (
        draw_scaled(rows, k, element, size, rows)
        for rows, element in zip((m, n), elements, strict=True)
    )
    arguments = {
        "a": a,
        "b": w,
        "sa": sa,
        "sb": sw,
        "c": np.empty((m, n), np.float32),
        "n": n,
        "k": k,
    }
    constants = {"block": (128, 128, 128), "elements": elements, "size": size}
    ptx, found = kernels.simulate(kernels.with_scales, capability, tmp_path, arguments, **constants)
    assert instruction in ptx
    np.testing.assert_array_equal(found, multiply(a_values, w_values))
