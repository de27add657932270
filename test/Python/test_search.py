"""The rules that search for the least error."""

import numpy as np
import pytest

import qgemm as qg
from oracle import assert_product, assert_same_floats, gaussian

Q4_0 = qg.Format("int4", (1, 32), "f16")


def values_of(tensor):
    return qg.dequantize(tensor, target="reference")


def measure(x, *arguments, **options):
    """The error's share of the matrix, in the Frobenius norm."""
    error = values_of(qg.quantize(x, *arguments, **options)).astype(np.float64) - x
    return np.linalg.norm(error) / np.linalg.norm(x.astype(np.float64))


@pytest.mark.parametrize(
    ("format", "rule", "most"),
    [
        (Q4_0, "search", 0.87),
        ("int4_g128", "search", 0.9),
        ("int4_g128", "search_zero", 0.86),
        ("mxfp4", "search", 0.99),
        ("nvfp4", "search_nvfp4", 0.9),
        ("int8_row", "search", 1),
    ],
)
def test_it_beats_the_usual_rule(format, rule, most):
    x = np.random.default_rng(0).standard_normal((37, 515), np.float32)
    assert measure(x, format, rule=rule) <= most * measure(x, format, target="reference")


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q5_0", "Q5_1"])
def test_it_beats_ggufs_quantizer(name):
    gguf = pytest.importorskip("gguf")
    x, kind = gaussian(32, 256), gguf.GGMLQuantizationType[name]
    theirs = np.linalg.norm(gguf.dequantize(gguf.quantize(x, kind), kind) - x) / np.linalg.norm(x)
    assert measure(x, Q4_0 if name == "Q4_0" else name.lower(), rule="search") < 0.97 * theirs


# The best uniform quantizer of a normal distribution, with one scale, has errors of 0.345, 0.193,
# 0.107, 0.059 and 0.032 at 2 to 6 bits. A scale for each block can only do better.
@pytest.mark.parametrize(
    ("format", "most"),
    [
        ("q2_k", 0.345),
        ("q3_k", 0.193),
        ("q4_k", 0.107),
        ("iq4_nl", 0.107),
        ("iq4_xs", 0.107),
        ("nf4", 0.107),
        ("q5_k", 0.059),
        ("q6_k", 0.032),
    ],
)
@pytest.mark.parametrize("size", [1e-2, 1e3])
def test_each_preset_is_as_close_as_its_bits_allow(format, most, size):
    x = np.random.default_rng(0).standard_normal((9, 300), np.float32) * np.float32(size)
    assert measure(x, format) < most


@pytest.mark.parametrize("format", ["q4_k", "q5_0", "nf4", qg.Format("int2", "row", minimum=True)])
def test_odd_sizes_multiply(format):
    w, x = qg.quantize(gaussian(35, 301), format), gaussian(5, 301)
    assert_product(qg.matmul(x, qg.prepack(w)), x, values_of(w))
    a = qg.quantize(x, qg.Format("int8", (1, 256)))
    assert_product(qg.matmul(a, qg.prepack(w)), values_of(a), values_of(w))


@pytest.mark.parametrize("format", [qg.Format("int4", (1, 32), rule="search_zero"), "q5_1", "q2_k"])
def test_special_blocks(format):
    x = gaussian(6, 512)
    x[0], x[1], x[2, 3], x[3, 300] = 0, -3, np.nan, np.inf
    values = values_of(qg.quantize(x, format))
    assert not values[0].any()
    np.testing.assert_allclose(values[1], -3, rtol=2e-3)
    assert np.isnan(values[2, :32]).all()
    assert np.isnan(values[3, 288:320]).all()
    assert np.isfinite(values[[2, 2, 3, 4], [256, 511, 0, 0]]).all()


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_f32_scales_reach_any_size(size):
    assert measure(gaussian(8, 128) * np.float32(size), "nf4") < 0.1


@pytest.mark.parametrize("shape", [(0, 64), (3, 0)])
def test_an_empty_matrix(shape):
    assert qg.quantize(np.zeros(shape, np.float32), "q5_k").shape == shape


def test_rows_do_not_depend_on_their_neighbours_or_their_library():
    torch = pytest.importorskip("torch")
    x = gaussian(26, 256)
    whole = values_of(qg.quantize(x, "q4_k"))
    assert_same_floats(values_of(qg.quantize(x[11:14], "q4_k")), whole[11:14])
    stack = qg.quantize(torch.from_numpy(x).reshape(2, 13, 256), "q4_k")
    assert_same_floats(values_of(stack).reshape(26, 256).numpy(), whole)


def test_what_it_refuses():
    x = gaussian(4, 64)
    for call, message in [
        (lambda: qg.quantize(x, "fp8_row", rule="search"), "needs integers or e2m1"),
        (lambda: qg.quantize(x, "q4_k", rule="plain"), "only search finds the scales"),
        (lambda: qg.matmul(x, x, quantize="q4_1"), "cannot run inside a product"),
        (lambda: qg.Format("int4", (1, 32), table=[1, 2]), "needs 16 numbers"),
        (lambda: qg.Format("int4", (1, 48), sub_block=32), "must divide"),
        (lambda: qg.Format("e4m3", (1, 32), minimum=True), "take no minimum"),
    ]:
        with pytest.raises(qg.Error, match=message):
            call()


_RULES = [
    ("int4_g128", "search_zero"),
    (Q4_0, "search"),
    ("mxfp4", "search"),
    ("nvfp4", "search_nvfp4"),
    ("int8_row", "search"),
    *((name, None) for name in ("q2_k", "q3_k", "q4_k", "q6_k", "q5_1", "iq4_xs", "nf4")),
]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(("format", "rule"), _RULES, ids=str)
def test_pytorch_gives_the_bytes_of_numpy(format, rule, device, monkeypatch):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("it needs a GPU")
    x = np.random.default_rng(0).standard_normal((43, 777), np.float32)
    x[0], x[1], x[2, 3], x[3, 300] = 0, -3, np.nan, np.inf
    x[4:8] *= np.float32([[1e-30], [1e-41], [1e-5], [1e3 if format == "nvfp4" else 1e30]])
    wanted = qg.quantize(x, format, rule=rule)
    for name in ("_CHUNK", "_GPU_CHUNK"):
        monkeypatch.setattr(f"qgemm._ops.search.{name}", 1)
    found = qg.quantize(torch.from_numpy(x.T.copy()).to(device).T, format, rule=rule)
    for theirs, ours in zip(wanted._arrays, found._arrays, strict=True):
        assert ours.device.type == device
        np.testing.assert_array_equal(ours.view(torch.uint8).cpu(), theirs.view(np.uint8))
