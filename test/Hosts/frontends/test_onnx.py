import numpy as np
import pytest
from frontends import assert_close, import_onnx, make_onnx, open_session, raise_products, run
from onnx import TensorProto, helper

N, K = 48, 1024
FLOAT, UINT8, INT32 = TensorProto.FLOAT, TensorProto.UINT8, TensorProto.INT32
random = np.random.default_rng(0)
WEIGHTS = random.integers(-128, 128, (K, N), np.int8)
SCALES = random.random(N, np.float32) / 64
node = helper.make_node


def compare(folder, nodes, x, result_type, **constants):
    """Our result and ONNX Runtime's, with all sizes but K dynamic, and the raised products."""
    outer = ["batch", "sequence"][: x.ndim - 1]
    model = make_onnx(
        folder / "model.onnx",
        nodes,
        [("x", helper.np_dtype_to_tensor_dtype(x.dtype), [*outer, K])],
        [("y", result_type, [*outer, N])],
        **constants,
    )
    ir = import_onnx(model, folder)
    [wanted] = open_session(model, optimizes=False).run(None, {"x": x})
    return run(ir, [x], "--check")[0], wanted, raise_products(ir)


@pytest.mark.parametrize("has_zero_points", [False, True])
def test_matmul_nbits(has_zero_points, tmp_path):
    constants = {
        "w": random.integers(0, 256, (N, K // 32, 16), np.uint8),
        "s": random.random((N, K // 32), np.float32),
    }
    if has_zero_points:
        constants["z"] = random.integers(0, 256, (N, K // 64), np.uint8)
    options = {"domain": "com.microsoft", "K": K, "N": N, "bits": 4, "block_size": 32}
    nodes = [node("MatMulNBits", ["x", *constants], ["y"], **options)]
    x = random.standard_normal((2, 3, K), np.float32)
    found, wanted, [product] = compare(tmp_path, nodes, x, FLOAT, **constants)
    assert f"{N}x{K}xi4> as unsigned zero" in product
    assert_close(found, wanted)


def test_dequantize_and_matmul(tmp_path):
    nodes = [node("DequantizeLinear", ["w", "s", "z"], ["d"]), node("MatMul", ["x", "d"], ["y"])]
    x = random.standard_normal((2, 3, K), np.float32)
    found, wanted, [product] = compare(tmp_path, nodes, x, FLOAT, w=WEIGHTS, s=SCALES, z=WEIGHTS[0])
    assert f"{N}x{K}xi8> zero %" in product
    assert_close(found, wanted)


def test_quantize_and_gemm(tmp_path):
    nodes = [
        node("QuantizeLinear", ["x", "s", "xz"], ["q"]),
        node("DequantizeLinear", ["q", "s", "xz"], ["a"]),
        node("DequantizeLinear", ["w", "s"], ["d"]),
        node("Gemm", ["a", "d", "bias"], ["y"], transB=1),
    ]
    x = random.standard_normal((5, K), np.float32)
    constants = {"w": WEIGHTS.T, "s": np.float32(1 / 32), "xz": np.uint8(120), "bias": SCALES}
    found, wanted, [product] = compare(tmp_path, nodes, x, FLOAT, **constants)
    assert "as unsigned zero 120" in product
    assert_close(found, wanted)


def test_matmul_integer_is_exact(tmp_path):
    # The sums are past 2^24, and some are odd.
    x = random.integers(200, 256, (2, 3, K), np.uint8)
    w = random.integers(100, 128, (K, N), np.int8)
    nodes = [node("MatMulInteger", ["x", "w", "z"], ["y"])]
    found, _, products = compare(tmp_path, nodes, x, INT32, w=w, z=np.uint8(3))
    assert products
    # Without VNNI, ONNX Runtime's own sums of such numbers saturate.
    np.testing.assert_array_equal(found, (x.astype(np.int32) - 3) @ w)
    assert found.min() > 2**24


def test_qlinear_matmul(tmp_path):
    nodes = [node("QLinearMatMul", ["x", "xs", "xz", "w", "s", "z", "ys", "xz"], ["y"])]
    x = random.integers(0, 256, (5, K), np.uint8)
    constants = {"xs": np.float32(0.02), "xz": np.uint8(120), "ys": np.float32(0.5)}
    # Weights of 7 bits keep ONNX Runtime from saturating.
    constants |= {"w": WEIGHTS // 2, "s": SCALES, "z": WEIGHTS[0] // 32}
    found, wanted, [product] = compare(tmp_path, nodes, x, UINT8, **constants)
    assert "as unsigned zero 120" in product
    np.testing.assert_array_equal(found.view(np.uint8), wanted)
