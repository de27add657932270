"""What CUDA's and PTX's own rules ask of a kernel and of its launch."""

import numpy as np
import pytest

import oracle
import qgemm as qg
from oracle import BF16, F32


def quantized(gpu, rows, columns, format, seed=0):
    values = oracle.quantize(oracle.gaussian(rows, columns, seed=seed), format)
    return values.on(gpu, format), values.values()


@pytest.mark.parametrize(("columns", "dtype"), [(67, F32), (67, BF16), (72, BF16)])
def test_tma_stores_nothing_past_a_row(gpu, columns, dtype):
    if gpu.name != "sm_90a":
        pytest.skip("there is no TMA")
    a, a_values = quantized(gpu, 70, 256, "fp8_1x128")
    w, w_values = quantized(gpu, columns, 256, "fp8_128x128")
    canvas = gpu.put(np.full((70, 128), np.nan, dtype))
    qg.matmul(
        a, w, out=canvas[:, :columns], target=gpu.target, schedule="v1:tile=64x64x128,store=tma"
    )
    found = gpu.get(canvas)
    oracle.assert_product(found[:, :columns], a_values, w_values, True)
    assert np.isnan(found[:, columns:]).all()


def test_a_first_call_inside_a_capture(gpu, gpu_torch):
    x = gpu.put(np.zeros((5, 272), F32))
    graph = gpu_torch.cuda.CUDAGraph()
    with gpu_torch.cuda.graph(graph):
        found = qg.quantize(x, "int8_row")
    x.fill_(3)
    graph.replay()
    assert (gpu.get(found.data) == 127).all()


def test_early_launches_that_share_memory(gpu, gpu_torch):
    """Each call reads the last one's result, and reuses its workspace and an older result."""
    w = qg.quantize(gpu.put(oracle.gaussian(1024, 1024) / 32), "fp8_128x128")
    start = gpu.put(oracle.gaussian(16, 1024, seed=1))

    def run(between):
        x, y = start.clone(), gpu_torch.empty_like(start)
        for _ in range(40):
            x, y = qg.matmul(x, w, quantize="fp8_1x128", out=y), x
            between()
        return x

    wanted = run(gpu_torch.cuda.synchronize)
    graph = gpu_torch.cuda.CUDAGraph()
    with gpu_torch.cuda.graph(graph):
        found = run(lambda: None)
    for _ in range(20):
        graph.replay()
        assert found.equal(wanted)


def test_a_call_is_ordered_on_the_current_stream(gpu, gpu_torch):
    x = gpu.put(np.zeros((5, 272), F32))
    qg.quantize(x, "int8_row")
    gpu_torch.cuda.synchronize()
    with gpu_torch.cuda.stream(gpu_torch.cuda.Stream()):
        gpu_torch.cuda._sleep(20_000_000)
        x.fill_(3)
        assert (gpu.get(qg.quantize(x, "int8_row").data) == 127).all()
