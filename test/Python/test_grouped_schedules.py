"""Every scaling mode, with swapped operands, a column-major result and pre-shuffled weights.

K runs from one block to just past the pipeline's stages, and a warp has several strips of rows.
"""

import numpy as np
import pytest

import oracle
import qgemm as qg
from experts import assert_ragged, ends_of, quantized
from qgemm._qtensor.tensor import assemble

MODES = {
    "a": ("fp8_1x128", "fp8_tensor"),
    "b": ("fp8_tensor", "fp8_128x128"),
    "both": ("fp8_1x128", "fp8_128x128"),
    "row_by_column": ("fp8_row", "fp8_row"),
    "tensor": ("fp8_tensor", "fp8_tensor"),
}
SIZES, N = [130, 0, 5, 67], 144


def shuffle(machine, w):
    """The same weights in pieces of 16x32."""
    count, rows, columns = w.shape
    pieces = machine.get(w.data).view(np.uint8).reshape(count, rows // 16, 16, columns // 32, 32)
    data = machine.put(pieces.swapaxes(2, 3).reshape(count, rows // 16, -1))
    storage = w._storage._replace(
        layout="[r/16, c/32, r mod 16, c mod 32]",
        fixed_rows=(rows, rows // 16),
        stored_columns=data.shape[2],
    )
    return assemble(w.format, storage, rows, (data, *w._arrays[1:]), (data, *w._given[1:]))


def check(machine, mode, depth, is_shuffled, is_column_major, schedule=None):
    lhs, rhs = MODES[mode]
    a = quantized(machine, (sum(SIZES), depth), lhs, 9)
    w = quantized(machine, (len(SIZES), N, depth), rhs)
    shape = (N, sum(SIZES)) if is_column_major else (sum(SIZES), N)
    out = machine.put(np.full(shape, np.nan, oracle.F32))
    out = out.T if is_column_major else out
    experts = shuffle(machine, w.tensor) if is_shuffled else w.tensor
    options = {"offsets": ends_of(machine, SIZES), "out": out, "schedule": schedule}
    qg.grouped_matmul(a.tensor, experts, target=machine.target, **options)
    assert_ragged(machine, machine.get(out), a.values, w.values, SIZES)


@pytest.mark.parametrize("mode", ["a", "row_by_column"])
def test_shuffled_weights_and_column_major_results(compiling_machine, mode):
    check(compiling_machine, mode, 256, is_shuffled=True, is_column_major=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("instruction", ["wgmma", "mma.sync"])
@pytest.mark.parametrize("swap", ["no", "yes"])
def test_forced_schedules(gpu, mode, instruction, swap):
    if instruction == "wgmma" and gpu.name != "sm_90a":
        pytest.skip("only Hopper has wgmma")
    tile, warps = ("64x128", "1x4") if swap == "yes" else ("128x64", "4x1")
    schedule = f"v1:instruction={instruction},tile={tile}x128,warps={warps},swap={swap},stages=2"
    if gpu.name == "sm_80":
        # A whole block of FP8, decoded to bf16, would not fit in registers.
        schedule += ",step=32"
    for blocks in (1, 2, 3):
        check(gpu, mode, 128 * blocks, blocks != 2, blocks != 3, schedule)
