"""Small inputs of kinds that other quantized-GEMM libraries have got wrong.

Every operand ends at a guard page, and the output is poisoned.
"""

import mmap

import numpy as np
import pytest

import oracle
import qgemm as qg
from machine import GuardedMachine
from oracle import E4M3, F32


@pytest.fixture
def machine(machine):
    return GuardedMachine(machine.target)


def fp8_ones(machine, rows, columns, preset, scale=1, **options):
    grid = oracle.count_blocks((rows, columns), oracle.PRESETS[preset].block)
    scale = F32(scale) if np.ndim(scale) == 2 else np.full(grid, scale, F32)
    return machine.wrap(np.ones((rows, columns), E4M3), scale, preset, **options)


def multiply_ones(machine, m, n, k, w_scale=1, **options):
    w = fp8_ones(machine, n, k, "fp8_128x128", w_scale, **options)
    return machine.matmul(fp8_ones(machine, m, k, "fp8_1x128"), w)


def assert_rows(found, row):
    np.testing.assert_array_equal(found, np.broadcast_to(row, found.shape))


def ternary_forms(machine, values):
    data = oracle.pack((values + 2).astype(np.uint8), 2)
    plain = machine.wrap(data, np.ones(len(values), F32), "ternary", shape=values.shape)
    return [plain, machine.prepack(plain)]


def int8_rows(machine, values):
    return machine.wrap(values.astype(np.int8), np.ones(len(values), F32), "int8_row")


def test_n_is_not_a_multiple_of_the_block(machine):
    scale = np.repeat(np.arange(1, 6)[:, None], 8, axis=1)
    found = multiply_ones(machine, 32, 576, 1024, scale)
    assert_rows(found, 1024 * (np.arange(576) // 128 + 1))


def test_k_is_not_a_multiple_of_the_block(machine):
    assert_rows(multiply_ones(machine, 1, 128, 576, [[1, 1, 1, 1, 2]]), 640)


def test_the_scale_stride_is_odd(machine):
    found = multiply_ones(machine, 4, 256, 384, [[1, 2, 4], [8, 16, 32]])
    assert_rows(found, np.repeat([896, 7168], 128))


def test_any_m(machine):
    for rows in [0, 1, 3, 50, 133, 65_537]:
        found = multiply_ones(machine, rows, 128 if rows < 1000 else 8, 128)
        assert len(found) == rows
        assert_rows(found, 128)


def test_a_scale_is_not_a_power_of_two(machine):
    assert_rows(multiply_ones(machine, 2, 128, 128, 1.5), 192)


def test_a_shard_starts_inside_a_block(machine):
    scale = np.repeat([[1], [2], [4]], 2, axis=1)
    for grid, origin in [(scale, (192, 0)), (scale[1:], (64, 0))]:
        found = multiply_ones(machine, 2, 192, 256, grid, origin=origin)
        assert_rows(found, np.repeat([512, 1024], [64, 128]))


def test_a_shard_starts_inside_a_block_of_k(machine):
    a = fp8_ones(machine, 3, 192, "fp8_1x128", np.tile([1, 2], (3, 1)), origin=(0, 64))
    w = fp8_ones(machine, 5, 192, "fp8_128x128", [[3, 5]], origin=(0, 64))
    assert_rows(machine.matmul(a, w), 64 * 3 + 128 * 10)


def test_a_long_k(machine):
    for rows in [1, 8]:
        assert_rows(multiply_ones(machine, rows, 16, 12800), 12800)


@pytest.mark.parametrize("split", range(2, 9))
def test_k_is_split_inside_a_block(gpu, split):
    if gpu.name in ("sm_80", "sm_89"):
        pytest.skip("K is split among the blocks of a cluster")
    w = fp8_ones(gpu, 70, 12800, "fp8_128x128")
    for rows in [1, 8]:
        a, schedule = fp8_ones(gpu, rows, 12800, "fp8_1x128"), "v1:tile=8x64x64,swap=yes"
        assert_rows(gpu.matmul(a, w, schedule=f"{schedule},split={split}"), 12800)


@pytest.mark.parametrize("k", [128, 256])
@pytest.mark.parametrize("tile", ["64x64x128", "128x64x128,warps=4x1", "64x112x128,step=64"])
def test_sums_that_take_turns_in_the_same_registers(gpu, tile, k):
    """With so short a K, the first additions to them look alike to ptxas."""
    a, w = (np.random.default_rng(k + n).integers(-3, 4, (n, k)) for n in (128, 98))
    lhs, rhs = (gpu.wrap(x.astype(E4M3), np.ones((1, 1), F32), "fp8_tensor") for x in (a, w))
    options = {"schedule": f"v1:tile={tile}", "target": gpu.target, "out_dtype": "f32"}
    if gpu.name != "sm_90a":
        del options["schedule"]
    found = qg.matmul(lhs, rhs, epilogue=lambda d: d[:, :49] - d[:, 49:], **options)
    np.testing.assert_array_equal(gpu.get(found), a @ (w[:49] - w[49:]).T)


def test_fp8_sums_are_promoted(machine):
    data = np.ones((1, 4096), E4M3)
    data[0, 0] = 256
    a, w = (machine.wrap(data, np.ones(32, F32), f) for f in ("fp8_1x128", "fp8_128x128"))
    # Tensor cores may drop the 127 ones that share a block with the large product, and no more.
    assert (69504 if machine.is_gpu else 69631) <= machine.matmul(a, w)[0, 0] <= 69631


def test_a_nan_stays_in_its_row_of_a_product(machine):
    x = np.ones((3, 128), F32)
    x[1, 77] = np.nan
    w = fp8_ones(machine, 128, 128, "fp8_128x128")
    found = machine.matmul(machine.quantize(x, "fp8_1x128"), w)
    assert_rows(np.isnan(found).T, [False, True, False])


def test_results_do_not_change_between_calls(machine):
    a = oracle.quantize(oracle.gaussian(4, 8192), "fp8_1x128").on(machine, "fp8_1x128")
    w = oracle.quantize(oracle.gaussian(256, 8192), "fp8_128x128").on(machine, "fp8_128x128")
    assert_same_with_any_threads(lambda: machine.matmul(a, w))


@pytest.mark.parametrize("epilogue", [None, lambda d: d * 3], ids=["plain", "fused"])
def test_a_row_does_not_change_with_the_batch(machine, epilogue):
    x = oracle.gaussian(257, 4096)
    w = machine.prepack(machine.quantize(oracle.gaussian(136, 4096), "fp8_128x128"))

    def multiply(rows):
        a = machine.quantize(rows, "fp8_1x128")
        return machine.matmul(a, w, epilogue=epilogue, batch_invariant=True).view(np.uint32)

    whole = multiply(x)
    for m in (1, 2, 17, 32, 33):
        np.testing.assert_array_equal(multiply(x[-m:]), whole[-m:])


@pytest.mark.parametrize("format", ["int4_g128", "int8_row", "mxfp4", "ternary"])
@pytest.mark.parametrize("quantize", [None, "int8_row"])
def test_a_row_of_a_narrow_product_does_not_change_with_the_batch(
    compiling_machine, format, quantize
):
    machine, x = compiling_machine, oracle.gaussian(257, 640)
    w = machine.prepack(machine.quantize(oracle.gaussian(72, 640), format))
    whole = machine.matmul(x, w, quantize=quantize, batch_invariant=True).view(np.uint32)
    for m in (1, 2, 17, 32, 33):
        found = machine.matmul(x[-m:], w, quantize=quantize, batch_invariant=True)
        np.testing.assert_array_equal(found.view(np.uint32), whole[-m:])


def test_ternary_results_do_not_change_between_calls(machine):
    x, w = oracle.gaussian(37, 579), oracle.gaussian(1000, 579)

    def run():
        weights = machine.quantize(w, "ternary")
        return machine.matmul(x, machine.prepack(weights), quantize="int8_row")

    assert_same_with_any_threads(run)


def assert_same_with_any_threads(run):
    results = set()
    try:
        for threads in [1, 2, 3, 7, 0] * 4:
            qg.set_num_threads(threads)
            results.add(run().tobytes())
    finally:
        qg.set_num_threads(0)
    assert len(results) == 1


@pytest.mark.parametrize(
    ("k", "weight", "activations"),
    [(3200, 1, [1]), (33, 1, [1]), (4096, 1, [127, -128]), (32, -1, [-128])],
    ids=["long", "ragged", "int16-overflow", "negated-128"],
)
def test_constant_ternary(machine, k, weight, activations):
    for w in ternary_forms(machine, np.full((35, k), weight)):
        for activation in activations:
            for rows in [1, 40]:
                a = int8_rows(machine, np.full((rows, k), activation))
                assert_rows(machine.matmul(a, w), k * weight * activation)


def test_int8_does_not_saturate(machine):
    for weight, activation in [(127, 127), (-128, -128), (127, -128)]:
        a, w = (int8_rows(machine, np.full((3, 4096), value)) for value in (activation, weight))
        for tensor in [w, machine.prepack(w)]:
            assert_rows(machine.matmul(a, tensor), 4096 * weight * activation)


def test_one_hot_activations_pick_each_weight(machine):
    values = np.random.default_rng(0).integers(-1, 2, (70, 256))
    for w in ternary_forms(machine, values):
        np.testing.assert_array_equal(machine.matmul(int8_rows(machine, np.eye(256)), w), values.T)


def test_nothing_is_read_past_the_end(machine):
    w = machine.wrap(np.full((3, 1440), 0x22, np.uint8), np.full((3, 90), 127, np.uint8), "mxfp4")
    assert_rows(machine.matmul(np.ones((2, 2880), oracle.BF16), w), 2880)


def test_the_ends_of_e8m0(machine):
    scale = np.repeat(np.uint8([[120], [0], [255]]), 4, axis=1)
    w = machine.wrap(np.ones((3, 128), E4M3), scale, "mxfp8")
    assert_rows(machine.matmul(np.ones((1, 128), F32), w), F32([1, 2**-120, np.nan]))


def test_padding_of_scales_does_not_reach_a_product(machine):
    scale = oracle.swizzle(np.ones((1, 1), E4M3), padding=0x7F)
    a = machine.wrap(
        np.full((1, 8), 0x22, np.uint8), scale, "nvfp4", layout="128x4", global_scale=2.0
    )
    assert_rows(machine.matmul(a, a), 64)


@pytest.mark.usefixtures("stale_memory")
def test_stale_padding_is_overwritten(machine):
    scale = machine.quantize(np.ones((1, 16), F32), "nvfp4", scale_layout="128x4").scale
    assert machine.get(scale).view(np.uint8).tolist() == [0x7E] + [0] * 511


@pytest.mark.parametrize(("format", "block"), [("mxfp4", 32), ("fp8_1x128", 128)])
def test_a_nan_spoils_only_its_block(machine, format, block):
    x = np.full((block, 165), 6 if format == "mxfp4" else 448, F32)
    wanted = np.where(np.arange(165) < block, np.nan, x)
    np.fill_diagonal(x, np.nan)
    np.testing.assert_array_equal(machine.dequantize(machine.quantize(x, format)), wanted)


@pytest.mark.parametrize("format", oracle.PRESETS)
def test_zeros_come_back_as_zeros(machine, format):
    tensor = machine.quantize(np.zeros((3, 165), F32), format)
    assert np.isfinite(machine.get(tensor.scale).astype(F32)).all()
    assert_rows(machine.dequantize(tensor), 0)


def far_apart(machine, row, dtype):
    """Two rows, the second of them past element 2^31."""
    stride, width = 2**31 + 64, np.dtype(dtype).itemsize
    size = (stride + row) * width
    if machine.is_gpu:
        torch = pytest.importorskip("torch")
        memory = torch.empty(size, dtype=torch.uint8, device="cuda")
        return memory.view(getattr(torch, np.dtype(dtype).name)).as_strided((2, row), (stride, 1))
    # Only the pages that are touched take memory.
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    return np.ndarray((2, row), dtype, memory, strides=(stride * width, width))


def test_a_row_starts_past_element_2_to_the_31(machine):
    data, out = far_apart(machine, 128, np.uint8), far_apart(machine, 2, np.float16)
    data[...] = machine.put(np.repeat([[1], [2]], 128, axis=1).astype(E4M3).view(np.uint8))
    a = qg.QTensor(data, machine.put(np.ones(2, F32)), "fp8_1x128")
    w = qg.QTensor(data, machine.put(np.ones(1, F32)), "fp8_128x128")
    qg.matmul(a, w, out=out, target=machine.target)
    assert out.tolist() == [[128, 256], [256, 512]]


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_global_scale_ignores_blocks_that_are_not_finite(main_machine, bad):
    x, w = oracle.gaussian(3, 64), np.ones((2, 64), F32)
    x[0, 5], x[0, 40] = 0, 1000
    spoiled = x.copy()
    spoiled[0, 5] = bad
    found, wanted = (main_machine.matmul(each, w, quantize="nvfp4") for each in (spoiled, x))
    assert np.isnan(found[0]).all()
    np.testing.assert_array_equal(found[1:], wanted[1:])
    values, wanted = (
        main_machine.dequantize(main_machine.quantize(each, "nvfp4")) for each in (spoiled, x)
    )
    wanted[0, :16] = np.nan
    np.testing.assert_array_equal(values, wanted)


@pytest.mark.parametrize(("scale", "value"), [("e4m3", 0.02), ("f16", 1e-5), ("f16", 8e6)])
def test_codes_suit_a_scale_that_its_type_has_moved(main_machine, scale, value):
    format = qg.Format.preset("int8_row", scale=scale)
    tensor = main_machine.quantize(np.full((2, 16), value, F32), format)
    step = main_machine.get(tensor.scale).astype(F32)
    # Half a step, unless the scale has rounded down and the codes saturate.
    bound = np.maximum(step / 2, value - 127 * step)
    assert (np.abs(main_machine.dequantize(tensor) - value) <= bound).all()


def test_unsigned_bytes_are_not_taken_for_int8_codes():
    for zero in (128, np.int8([[0]])):
        with pytest.raises(qg.Error, match="subtract 128"):
            qg.QTensor(np.uint8([[200]]), 1.0, "int8_row", zero=zero)
    assert qg.dequantize(qg.QTensor(np.int8([[200 - 128]]), 1.0, "int8_row", zero=0)) == 72
