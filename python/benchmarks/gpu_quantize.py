"""Times quantizers of bf16 on a GPU, as a fraction of the bandwidth of a device copy.

Rates count the bytes read and written. Each quantizer takes turns with the copy, for 3 rounds of
9 replays of a CUDA graph, and its time is the median. The graph's calls rotate through 200 MB of
input. Every byte of the last replay's result is compared with PyTorch's. The exit status is 1 if
any case failed.
"""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

import torch

import qgemm as qg
from common import WrongResultError
from gpu_common import BLOCK, Tensor, Trial, count_copies, start_worker, time_trials

ROUNDS = 3
GLOBAL_SCALE = 0.03


def split_blocks(x: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Return the blocks in f32, and each one's largest magnitude."""
    blocks = x.float().reshape(len(x), -1, width)
    return blocks, blocks.abs().amax(dim=2, keepdim=True)


def divide(x: Tensor, divisor: float) -> Tensor:
    """Divide exactly. Given a number, PyTorch would multiply by its reciprocal."""
    return x / torch.full_like(x, divisor)


def pack_e2m1(blocks: Tensor) -> Tensor:
    """Return the nearest codes, ties to even, two in a byte."""
    size, codes = blocks.abs(), blocks.signbit().to(torch.uint8) * 8
    for code, midpoint in enumerate([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0]):
        codes += size >= midpoint if code % 2 else size > midpoint
    return codes[..., ::2] + codes[..., 1::2] * 16


def expect_fp8(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the data and scales of ``fp8_1x128``."""
    blocks, amax = split_blocks(x, 128)
    scale = divide(amax, 448).clamp(min=1e-12)
    return (blocks * scale.reciprocal()).clamp(-448, 448).to(torch.float8_e4m3fn), scale


def expect_nvfp4(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the data and 128x4 scales of ``nvfp4``."""
    blocks, amax = split_blocks(x, 16)
    scale = divide(divide(amax, 6), GLOBAL_SCALE).clamp(2**-9, 448).to(torch.float8_e4m3fn)
    data = pack_e2m1(blocks * (scale.float() * GLOBAL_SCALE).reciprocal())
    grid = torch.nn.functional.pad(scale.view(torch.uint8)[..., 0], (0, 0, 0, -len(x) % 128))
    return data, grid.reshape(len(grid) // 128, 4, 32, -1, 4).transpose(1, 3)


def expect_mxfp4(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the data and scales of ``mxfp4``, where no block is tiny."""
    blocks, amax = split_blocks(x, 32)
    # 6, the largest element, has the exponent 2.
    exponent = (amax.view(torch.int32) >> 23) - 2
    return pack_e2m1(blocks / (exponent << 23).view(torch.float32)), exponent.to(torch.uint8)


class Case(NamedTuple):
    """How a format is asked for, and what must come back."""

    scale_layout: str
    has_global_scale: bool
    expect: Callable[[Tensor], tuple[Tensor, Tensor]]


CASES = {
    "fp8_1x128": Case("row_major", False, expect_fp8),
    "nvfp4": Case("128x4", True, expect_nvfp4),
    "mxfp4": Case("row_major", False, expect_mxfp4),
}


def check_bytes(what: str, found: Tensor, wanted: Tensor) -> None:
    """Compare two tensors' bytes in row-major order."""
    found, wanted = (each.reshape(-1).view(torch.uint8) for each in (found, wanted))
    if wrong := int((found != wanted).sum()):
        raise WrongResultError(f"{wrong} bytes of {what} are wrong")


def measure(rows: int, columns: int, format: str, target: str) -> tuple[float, float, float]:
    """Return the quantizer's seconds and bytes per second, and the copy's bytes per second."""
    torch.manual_seed(0)
    # Rows of unequal size, so that a misplaced scale shows.
    x = torch.randn(rows, columns, device="cuda") * (0.25 + 4 * torch.rand(rows, 1, device="cuda"))
    x, case = x.bfloat16(), CASES[format]
    inputs, out = [x.clone() for _ in range(count_copies(x.nbytes))], torch.empty_like(x)
    given = torch.tensor(GLOBAL_SCALE, device="cuda") if case.has_global_scale else None
    data, scale = case.expect(x)

    def call(i: int) -> qg.QTensor:
        layout = case.scale_layout
        return qg.quantize(
            inputs[i], format, global_scale=given, scale_layout=layout, target=target
        )

    def check(result: qg.QTensor) -> None:
        check_bytes("the scales", result.scale, scale)
        check_bytes("the data", result.data, data)

    copy = Trial(lambda i: out.copy_(inputs[i]), len(inputs), lambda y: check_bytes("a copy", y, x))
    seconds, copy_seconds = time_trials([Trial(call, len(inputs), check), copy], ROUNDS)
    return seconds, (x.nbytes + data.nbytes + scale.nbytes) / seconds, 2 * x.nbytes / copy_seconds


def parse_size(text: str) -> tuple[int, int]:
    """Read ``MxK``."""
    rows, columns = map(int, text.split("x"))
    if min(rows, columns) < 1 or columns % BLOCK:
        raise argparse.ArgumentTypeError(f"{text!r} needs rows, and a multiple of {BLOCK} columns")
    return rows, columns


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shape", type=parse_size, nargs="+", default=[(16384, 8192)], metavar="MxK"
    )
    parser.add_argument("--format", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--target", nargs="+", default=["cuda"], help="default: the GPU's best")
    flags, worker = start_worker(parser)

    print(f"{worker.hardware}; bf16 in")
    print(f"{'case':32} {'us':>8} {'TB/s':>8} {'copy':>8} {'of copy':>8}")
    status = 0
    for rows, columns in flags.shape:
        for format in flags.format:
            for target in flags.target:
                outcome = worker.run(measure, rows, columns, format, target)
                if isinstance(outcome, str):
                    status, cells = 1, f"FAILED: {outcome}"
                else:
                    seconds, rate, copy_rate = outcome
                    cells = f"{seconds * 1e6:8.1f} {rate / 1e12:8.2f} {copy_rate / 1e12:8.2f}"
                    cells += f" {rate / copy_rate:8.1%}"
                print(f"{f'{rows}x{columns} {format} {target}':32} {cells}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
