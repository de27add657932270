"""Strides, `out=`, and the arrays of each library."""

import copy
import gc
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oracle
import qgemm as qg
from machine import Machine, from_torch, to_torch
from oracle import BF16, F32

M, N, K = 6, 40, 144
X = oracle.gaussian(M, K)
A = oracle.quantize(X, "fp8_1x128")
W = oracle.quantize(oracle.gaussian(N, K, seed=1), "fp8_128x128")


def weights():
    return qg.QTensor(W.data.copy(), W.scale.copy(), "fp8_128x128")


def misaligned(x):
    result = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    result[...] = x
    return result


ARRANGEMENTS = {
    "padded": lambda x: np.pad(x, ((0, 0), (1, 2)))[:, 1:-2],
    "every other row": lambda x: np.repeat(x, 2, axis=0)[::2],
    "every other column": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "column-major": np.asfortranarray,
    "upside down": lambda x: x[::-1].copy()[::-1],
    "mirrored": lambda x: x[:, ::-1].copy()[:, ::-1],
    "misaligned": misaligned,
}


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_any_strides(name):
    arrange = ARRANGEMENTS[name]
    w = qg.QTensor(arrange(W.data), arrange(W.scale), "fp8_128x128")
    out = arrange(np.full((M, N), np.nan, F32))
    assert qg.matmul(arrange(X), w, out=out) is out
    np.testing.assert_array_equal(out, qg.matmul(X, weights()))
    oracle.assert_product(out, X, W.values())


def test_read_only_and_broadcast_inputs():
    x = np.broadcast_to(X[:1], (M, K))
    oracle.assert_product(qg.matmul(x, weights()), x, W.values())


@pytest.mark.parametrize("name", ["padded", "every other column"])
def test_writes_to_wrapped_arrays_are_seen(name):
    data = ARRANGEMENTS[name](W.data)
    w = qg.QTensor(data, W.scale, "fp8_128x128")
    assert w.data is data
    assert qg.matmul(X, w).any()
    data[...] = 0
    assert not qg.matmul(X, w).any()


@pytest.mark.parametrize("stack", [(), (2,)])
@pytest.mark.parametrize("layout", ["row_major", "m_major"])
def test_prepacked_scales_and_zero_points_are_read_only(stack, layout):
    values = np.broadcast_to(oracle.gaussian(N, K), (*stack, N, K))
    plain = qg.quantize(values, "int4_g128", scale_layout=layout)
    zero = np.arange(plain.scale.size, dtype=np.uint8).reshape(plain.scale.shape) % 16
    w = qg.prepack(qg.QTensor(plain.data, plain.scale, "int4_g128", zero=zero))
    for found, wanted in [(w.scale, plain.scale), (w.zero, zero)]:
        np.testing.assert_array_equal(found, wanted, strict=True)
        with pytest.raises(ValueError, match="read-only"):
            found[...] = 0


def test_scales_that_could_only_be_copied_are_refused():
    w = qg.quantize(X, "nvfp4", global_scale=1.0, scale_layout="128x4")
    with pytest.raises(qg.Error, match="scale must be contiguous"):
        qg.QTensor(
            w.data, np.asfortranarray(w.scale.reshape(3, 32, 4, 4, 1)), "nvfp4", layout="128x4"
        )


def test_out_beside_an_input_in_one_buffer():
    buffer = np.zeros((M, K + N), F32)
    buffer[:, :K] = X
    qg.matmul(buffer[:, :K], weights(), out=buffer[:, K:])
    oracle.assert_product(buffer[:, K:], X, W.values())
    with pytest.raises(qg.Error, match="out overlaps the input a"):
        qg.matmul(buffer[:, :K], weights(), out=buffer[:, K - 1 : -1])


@pytest.mark.parametrize("dtype", ["bf16", "bfloat16", BF16, np.dtype(BF16)])
def test_ways_to_name_a_dtype(dtype):
    assert qg.matmul(X, weights(), out_dtype=dtype, target="reference").dtype == BF16


def test_copies_and_pickles():
    w = qg.prepack(weights())
    wanted = qg.matmul(X, w)
    for other in [copy.deepcopy(w), pickle.loads(pickle.dumps(w))]:
        np.testing.assert_array_equal(qg.matmul(X, other), wanted)


def test_calls_keep_no_references():
    x, w, out = X.copy(), weights(), np.empty((M, N), F32)
    bad_out = out[1:]
    qg.matmul(x, w, out=out)
    before = [sys.getrefcount(array) for array in (x, w.data, out, bad_out)]
    for _ in range(10):
        qg.matmul(x, w, out=out)
        with pytest.raises(qg.Error):
            qg.matmul(x, w, out=bad_out)
    gc.collect()
    assert [sys.getrefcount(array) for array in (x, w.data, out, bad_out)] == before


def test_calls_from_several_threads():
    w, inputs = weights(), [oracle.gaussian(rows, K) for rows in range(1, 65)]
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(inputs, pool.map(lambda x: qg.matmul(x, w), inputs), strict=True):
            oracle.assert_product(found, x, W.values())


def test_dlpack_strides_offsets_and_deleters():
    """JAX's way in, with NumPy as the producer."""
    source = "func.func @f(%x: tensor<?x?xf32>) -> tensor<?x?xf32> { return %x : tensor<?x?xf32> }"
    launch = qg._runtime.programs.make_launcher(source, qg._arrays.devices.NUMPY, "reference")
    x = X.copy()[1::2, 3:]
    before = sys.getrefcount(x)
    view = qg._native.view_dlpack(x.__dlpack__())
    assert sys.getrefcount(x) == before + 1
    np.testing.assert_array_equal(launch((view,)), x)
    del view
    assert sys.getrefcount(x) == before


def check_library(convert, convert_back, is_gpu, out_dtype="f32"):
    x = convert(X)
    w = qg.prepack(qg.QTensor(convert(W.data), convert(W.scale), "fp8_128x128"))
    for layout in ["row_major", "m_major"]:
        a = qg.quantize(x, "fp8_1x128", scale_layout=layout)
        found = qg.matmul(a, w, out_dtype=out_dtype)
        for result in [a.data, a.scale, found]:
            assert (type(result), result.device) == (type(x), x.device)
        oracle.assert_product(convert_back(found), A.values(), W.values(), is_gpu)
    transposed = qg.quantize(convert(X.T.copy()).T, "nvfp4", global_scale=0.5)
    wanted = oracle.quantize(X, "nvfp4", global_scale=0.5).values(F32)
    np.testing.assert_array_equal(convert_back(qg.dequantize(transposed)), wanted)
    assert qg.matmul(x[:0], w, quantize="fp8_1x128").shape == (0, N)


def test_torch_on_the_host():
    torch = pytest.importorskip("torch")
    check_library(to_torch, from_torch, False, torch.bfloat16)
    out = torch.empty(N, M).T
    assert qg.matmul(torch.nn.Parameter(to_torch(X)), weights(), out=out) is out
    oracle.assert_product(out.detach().numpy(), X, W.values())
    for tensor in [to_torch(X).to_sparse(), to_torch(X).to("meta"), torch._neg_view(to_torch(X))]:
        with pytest.raises(qg.Error, match="a tensor is"):
            qg.matmul(tensor, weights())


def test_torch_fp4_pairs():
    torch = pytest.importorskip("torch")
    w = oracle.quantize(X, "mxfp4")
    tensor = qg.QTensor(to_torch(w.data).view(torch.float4_e2m1fn_x2), to_torch(w.scale), "mxfp4")
    np.testing.assert_array_equal(qg.dequantize(tensor).numpy(), w.values(F32))


def test_torch_on_the_gpu(gpu_torch):
    check_library(lambda array: to_torch(array, "cuda"), from_torch, True, gpu_torch.bfloat16)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_jax(platform, request, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if platform == "gpu":
        request.getfixturevalue("gpu_torch")
    device = jax.devices(platform)[0]
    check_library(
        lambda x: jax.device_put(x, device), np.asarray, platform == "gpu", jax.numpy.bfloat16
    )
    x = jax.device_put(X, device)
    with pytest.raises(qg.Error, match="read-only"):
        qg.matmul(x, x, out=x[:, :M])


@pytest.mark.usefixtures("gpu_torch")
def test_cupy():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        check_library(cupy.asarray, cupy.asnumpy, True)
    plain = qg.quantize(cupy.ones((64, 256), F32), "int4_g128")
    scale = qg.prepack(plain).scale
    assert (scale == plain.scale).all()
    for write in (scale.__imul__, scale[1:].fill, lambda value: scale.__setitem__(0, value)):
        with pytest.raises(qg.Error, match="read-only"):
            write(2)


def test_a_cuda_graph_replays_on_new_data(gpu_torch):
    gpu = Machine(qg.targets()[-1])
    x, w = gpu.put(np.zeros_like(X)), W.on(gpu, "fp8_128x128")

    def run():
        return qg.matmul(x, w, quantize="fp8_1x128"), qg.matmul(qg.quantize(x, "fp8_1x128"), w)

    run()
    graph = gpu_torch.cuda.CUDAGraph()
    with gpu_torch.cuda.graph(graph):
        results = run()
    x.copy_(gpu.put(X))
    graph.replay()
    for found in results:
        oracle.assert_product(gpu.get(found), A.values(), W.values(), True)


def test_a_gpu_call_from_a_new_thread(gpu_torch):
    gpu = Machine(qg.targets()[-1])
    a, w = A.on(gpu, "fp8_1x128"), W.on(gpu, "fp8_128x128")
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(qg.matmul, a, w).result()
    oracle.assert_product(gpu.get(found), A.values(), W.values(), True)


def test_host_and_gpu_do_not_mix(gpu_torch):
    gpu = Machine(qg.targets()[-1])
    x = gpu.put(X)
    for match, call in [
        ("runs on a GPU", lambda: qg.quantize(X, "fp8_1x128", target="cuda")),
        ("runs on the host", lambda: qg.quantize(x, "fp8_1x128", target="cpu")),
        ("runs on the host", lambda: qg.quantize(x, "fp8_1x128", target="reference")),
        ("w is in NumPy on the host", lambda: qg.matmul(x, weights())),
        ("scale is in NumPy", lambda: qg.QTensor(gpu.put(W.data), W.scale, "fp8_128x128")),
        ("out is in NumPy", lambda: qg.matmul(x, x, out=np.empty((M, M), F32))),
    ]:
        with pytest.raises(qg.Error, match=match):
            call()
