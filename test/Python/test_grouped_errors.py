"""Bad groups, and what only a GPU can show: replays, and bounds that nobody checks."""

import numpy as np
import pytest

import qgemm as qg
from experts import assert_ragged, ends_of, quantized
from qgemm import _native
from qgemm._runtime.cache import kernels

A, STACK = np.ones((8, 16), np.float32), np.ones((2, 8, 16), np.float32)
W, ENDS = np.ones((2, 4, 16), np.float32), np.int32([3, 8])


def swizzled(x):
    return qg.quantize(x, "mxfp4", scale_layout="128x4")


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("bounds", [[5, 3], [3, 9], [-1, 8]])
def test_bad_bounds_on_the_host_are_refused_before_any_write(target, bounds):
    out = np.full((8, 4), 7, np.float32)
    bad = max(bounds) if max(bounds) > 8 else min(bounds)
    with pytest.raises(qg.Error, match=f"'offsets'.* is {bad}, but must be"):
        qg.grouped_matmul(A, W, offsets=np.int32(bounds), out=out, target=target)
    assert (out == 7).all()
    if bad != 3:
        with pytest.raises(qg.Error, match=f"'counts'.* is {bad}, but must be"):
            qg.grouped_matmul(STACK, W, counts=np.int32(bounds), target=target)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qg.grouped_matmul(A, W), "exactly one of offsets and counts"),
        (lambda: qg.grouped_matmul(A, W, offsets=ENDS, counts=ENDS), "exactly one of"),
        (lambda: qg.grouped_matmul(A, W, offsets=[3, 8]), "offsets is of type list"),
        (lambda: qg.grouped_matmul(A, W, offsets=np.int64(ENDS)), "must be a vector of int32"),
        (lambda: qg.grouped_matmul(A, W, offsets=np.zeros(4097, np.int32)), "from 1 to 4096"),
        (lambda: qg.grouped_matmul(A, W, offsets=ENDS[:1]), r"\(rows, K\) and \(1, N, K\)"),
        (lambda: qg.grouped_matmul(A, W[0], offsets=ENDS), r"\(2, N, K\)"),
        (lambda: qg.grouped_matmul(A[:, :8], W, offsets=ENDS), r"\(2, N, K\)"),
        (lambda: qg.grouped_matmul(A, W, counts=ENDS), r"\(2, capacity, K\)"),
        (lambda: qg.grouped_matmul(A, W, offsets=ENDS, out=A.copy()), r"must have shape \(8, 4\)"),
        (lambda: qg.grouped_matmul(qg.quantize(A, "fp8_128x128"), W, offsets=ENDS), "spans 128"),
        (lambda: qg.grouped_matmul(A, W, offsets=ENDS, quantize="fp8_tensor"), "spans all rows"),
        (lambda: qg.grouped_matmul(A, W, offsets=ENDS, out_format="nvfp4"), "give a global_scale"),
        (
            lambda: qg.grouped_matmul(A, W, offsets=ENDS, epilogue=lambda d: d + W[:, :, 0]),
            r"\(2, 1, N\) for each expert",
        ),
        (
            lambda: qg.grouped_matmul(swizzled(STACK), W, counts=ENDS),
            "the scales of a have the layout 128x4",
        ),
        (
            lambda: qg.grouped_matmul(STACK, W, counts=ENDS, epilogue=swizzled),
            "the scales of the result have the layout 128x4",
        ),
        (lambda: qg.grouped_matmul([A, A], [W[0]]), "a is a list of 2, so experts must be one too"),
        (lambda: qg.grouped_matmul([A, A], [W[0], A.T]), "in problem 1, a has shape"),
        (lambda: qg.grouped_matmul([A, np.float16(A)], [A, A]), r"a\[1\] has another format"),
        (lambda: qg.grouped_matmul([A], [A], offsets=ENDS), "a list of problems takes none"),
        (lambda: qg.matmul(A, qg.quantize(W, "fp8_row")), "must have 2 axes"),
        (lambda: qg.QTensor(np.uint8(W), A[:3, :4], "fp8_row"), "data holds 2 matrices"),
        (lambda: qg.quantize(W[:0], "fp8_row"), "at least one matrix"),
        (lambda: qg.quantize(A, "fp8_row")[0], "is not a stack"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(qg.Error, match=message):
        call()


def test_workspace_does_not_grow_with_capacity(compiling_machine):
    machine = compiling_machine
    a, w = (quantized(machine, (4, n, 256), "fp8_1x128").tensor for n in (300, 16))
    counts = machine.put(np.int32([1, 2, 3, 4]))
    kernels.clear()
    qg.grouped_matmul(a, w, counts=counts)
    (plan,) = kernels.values()
    assert _native.measure_workspace(plan.launch, (counts, *a._arrays, *w._arrays)) == 0


def test_bad_bounds_on_a_gpu_stay_inside_the_buffers(gpu, gpu_torch):
    a, w = quantized(gpu, (4, 100, 256), "fp8_1x128"), quantized(gpu, (4, 64, 256), "fp8_128x128")
    top, on = np.iinfo(np.int32).max, {"target": gpu.target}
    for bounds in ([90, 10, 100, 0], [50, 101, 4000, top], [-top - 1, top, -1, top]):
        canvas, bounds = gpu_torch.full((6, 500, 64), 7.0, device="cuda"), gpu.put(np.int32(bounds))
        qg.grouped_matmul(a.tensor[0], w.tensor, offsets=bounds, out=canvas[1, 200:300], **on)
        qg.grouped_matmul(a.tensor, w.tensor, counts=bounds, out=canvas[1:5, 200:300], **on)
        assert qg.grouped_matmul(a.tensor, w.tensor, counts=bounds, **on).isfinite().all()
        canvas[1:5, 200:300] = 7
        assert (canvas == 7).all()


def test_a_graph_follows_the_routing(gpu, gpu_torch):
    a, w = quantized(gpu, (8, 256), "fp8_1x128"), quantized(gpu, (4, 64, 256), "fp8_128x128")
    ends, graph = ends_of(gpu, [4, 4, 0, 0]), gpu_torch.cuda.CUDAGraph()

    def run():
        return qg.grouped_matmul(a.tensor, w.tensor, offsets=ends, target=gpu.target)

    run()
    with gpu_torch.cuda.graph(graph):
        found = run()
    for sizes in ([0, 1, 7, 0], [0, 0, 0, 2]):
        ends.copy_(ends_of(gpu, sizes))
        graph.replay()
        assert gpu_torch.equal(found, run())
        assert_ragged(gpu, gpu.get(found), a.values, w.values, sizes)


def test_persistent_or_not_gives_the_same_bytes(gpu, gpu_torch):
    sizes = [700, 0, 3, 1500, 129]
    a = quantized(gpu, (sum(sizes), 640), "fp8_1x128", 9)
    w = quantized(gpu, (5, 1024, 640), "fp8_128x128")
    options = {"offsets": ends_of(gpu, sizes), "target": gpu.target}
    yes, no = (
        qg.grouped_matmul(a.tensor, w.tensor, schedule=schedule, **options)
        for schedule in ("v1:tile=128x64x128,persistent=yes", "v1:tile=128x64x128,persistent=no")
    )
    assert gpu_torch.equal(yes, no)
    assert_ragged(gpu, gpu.get(yes), a.values, w.values, sizes)
