"""Stream-K and ping-pong, on the simulator and on any Hopper GPU."""

import numpy as np
import pytest

import fusion
import oracle
import qgemm as qg
from experts import assert_ragged, ends_of, quantized
from machine import Machine
from oracle import BF16, gaussian

MODEL = Machine("reference:sm_90a")
HAS_CARD = "sm_90a" in qg.targets()
needs_card = pytest.mark.skipif(not HAS_CARD, reason="there is no Hopper GPU")


@pytest.fixture(params=["simulate:sm_90a", *["sm_90a"] * HAS_CARD])
def hopper(request):
    return Machine(request.param)


def multiply_fp8(machine, m, n, k, schedule):
    a = machine.quantize(gaussian(m, k), "fp8_1x128")
    w = machine.quantize(gaussian(n, k, seed=1), "fp8_128x128")
    return machine.matmul(a, w, schedule=f"v1:{schedule}")


# The simulator runs the even tasks and then the odd ones, so each part comes last in some tile.
@pytest.mark.parametrize(
    ("m", "n", "tile", "blocks"),
    [
        pytest.param(60, 48, "64x16x32", 5, id="two rounds of tails"),
        pytest.param(60, 40, "64x16x32", 12, id="four parts"),
        pytest.param(130, 40, "64x16x32,band=2", 7, id="after a whole wave"),
        pytest.param(70, 48, "64x16x32,cluster=2", 6, id="clusters"),
        pytest.param(20, 130, "16x64x32,swap=yes", 4, id="swapped"),
    ],
)
def test_stream_k_gives_the_models_bits(hopper, m, n, tile, blocks):
    k, schedule = 2320, f"tile={tile},stream_k={blocks}"
    found = multiply_fp8(hopper, m, n, k, schedule)
    np.testing.assert_array_equal(found, multiply_fp8(MODEL, m, n, k, schedule))
    assert not np.array_equal(found, multiply_fp8(MODEL, m, n, k, f"tile={tile}"))


def test_stream_k_takes_workspace_only_to_cut(hopper, compiled):
    w = fusion.exact(hopper, 16, 768, "fp8_128x128")
    sizes = []
    for rows in (64, 128):
        a = fusion.exact(hopper, rows, 768, "fp8_1x128")
        schedule = "v1:tile=64x16x32,stream_k=2"
        found = hopper.matmul(a.tensor, w.tensor, schedule=schedule, epilogue=lambda d: d + 1)
        np.testing.assert_array_equal(found, a.values @ w.values.T + 1)
        sizes.append(compiled[-1].workspace)
    assert sizes == [256 + 2 * 64 * 16 * 4, 0]


@pytest.mark.parametrize("feature", ["stream_k=10", "ping_pong=yes"])
@pytest.mark.parametrize("formats", [("int8_row", "int8_row"), ("fp8_row", "int4_g128")])
def test_other_formats_with_a_residual(hopper, feature, formats):
    a, w = fusion.exact(hopper, 40, 1536, formats[0]), fusion.exact(hopper, 64, 1536, formats[1])
    residual = np.arange(40 * 64, dtype=np.float32).reshape(40, 64)
    term, schedule = hopper.put(residual), f"v1:tile=8x64x64,swap=yes,{feature}"
    found = hopper.matmul(a.tensor, w.tensor, schedule=schedule, epilogue=lambda d: d + term)
    np.testing.assert_array_equal(found, a.values @ w.values.T + residual)


@pytest.mark.parametrize("feature", ["stream_k=8", "ping_pong=yes"])
def test_two_products_in_one_loop(hopper, feature):
    a, w = fusion.exact_fp8(hopper, 70, 64, depth=768)
    schedule = f"v1:tile=64x16x32,{feature}"
    options = {"schedule": schedule, "target": hopper.target, "out_dtype": "f32"}
    found = qg.matmul(a.tensor, w.tensor, epilogue=lambda d: d[:, :32] - d[:, 32:], **options)
    product = a.values @ w.values.T
    np.testing.assert_array_equal(hopper.get(found), product[:, :32] - product[:, 32:])


@pytest.mark.parametrize("fields", ["stages=2", "stages=5,cluster=2,store=tma", "copy=cp.async"])
def test_ping_pong_keeps_the_order_of_the_sum(hopper, fields):
    # A block gets one tile, and then an odd and an even number.
    for m in (3, 130, 200):
        found = multiply_fp8(hopper, m, 32, 384, f"tile=64x16x128,ping_pong=yes,{fields}")
        np.testing.assert_array_equal(found, multiply_fp8(MODEL, m, 32, 384, "tile=64x16x128"))


def test_ping_pong_with_groups(hopper):
    sizes = [70, 0, 5, 130]
    a = quantized(hopper, (sum(sizes), 256), "fp8_1x128")
    w = quantized(hopper, (4, 32, 256), "fp8_128x128")
    options = {"offsets": ends_of(hopper, sizes), "target": hopper.target}
    found = qg.grouped_matmul(a.tensor, w.tensor, schedule="v1:tile=64x16,ping_pong=yes", **options)
    assert_ragged(hopper, hopper.get(found), a.values, w.values, sizes)


def test_stream_k_is_not_batch_invariant():
    x, w = gaussian(8, 128, dtype=BF16), gaussian(64, 128, dtype=BF16)
    with pytest.raises(qg.Error, match="a batch-invariant product needs stream_k=0"):
        qg.matmul(x, w, target="simulate:sm_90a", schedule="v1:stream_k=4", batch_invariant=True)


@needs_card
def test_stream_k_in_graphs_on_two_streams(gpu_torch):
    """Each stream's kernel fills the GPU, so neither has all its blocks resident."""
    torch, card = gpu_torch, Machine("sm_90a")
    x, w = gaussian(1280, 4096), gaussian(2048, 4096, seed=1)
    a, w = card.quantize(x, "fp8_1x128"), card.quantize(w, "fp8_128x128")

    def call():
        return qg.matmul(a, w, out_dtype="f32", schedule="v1:tile=128x128x128,stream_k=132")

    wanted = call()
    oracle.assert_product(card.get(wanted), card.dequantize(a), card.dequantize(w), True)
    runs = []
    for _ in range(2):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            runs.append((graph, torch.cuda.Stream(), [call() for _ in range(4)]))
    for _ in range(20):
        for graph, stream, results in runs:
            with torch.cuda.stream(stream):
                for result in results:
                    result.zero_()
                graph.replay()
        torch.cuda.synchronize()
        assert all(torch.equal(each, wanted) for _, _, results in runs for each in results)


@needs_card
def test_default_schedules_cut_the_last_wave_of_one_launch():
    card = Machine("sm_90a")
    x = card.put(gaussian(512, 5120))
    weights = [card.prepack(card.quantize(gaussian(n, 5120), "int4_g128")) for n in (4096, 2048)]

    def multiply(x, first, second, schedule=None):
        a = qg.quantize(x, "fp8_row")
        return [qg.matmul(a, w, out_dtype="f32", schedule=schedule) for w in (first, second)]

    found = np.hstack([card.get(each) for each in qg.jit(multiply)(x, *weights)])
    in_order = np.hstack([card.get(each) for each in multiply(x, *weights, "v1:tile=128x128")])
    np.testing.assert_allclose(found, in_order, atol=2**-18 * np.abs(in_order).max())
    assert 0 < (found != in_order).mean() < 0.5
