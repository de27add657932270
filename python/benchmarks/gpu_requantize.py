"""Times quantizers that are fused with what comes before them, on a GPU.

RMSNorm with a quantizer is compared with a device copy, by the bytes that each reads and writes.
A grouped product whose epilogue gates and quantizes is compared with the same product in bf16,
followed by a quantizer. Contenders take turns for 3 rounds of 9 replays of a CUDA graph, and their
results are checked. The exit status is 1 if any case failed.
"""

import argparse
import functools
import sys
from typing import Any

import torch

import qgemm as qg
from gpu_common import (
    Tensor,
    Trial,
    apply_swiglu,
    check_fp8,
    count_copies,
    draw,
    multiply_exactly,
    start_worker,
    time_trials,
)
from gpu_quantize import check_bytes, parse_size

ROUNDS = 3
FORMAT = "fp8_1x128"
#: The rows of a result that are checked.
CHECKED = 256
#: Those of Qwen3-30B-A3B.
EXPERTS, SLOTS, WIDTH, HIDDEN = 128, 8, 2048, 768


@qg.jit
def normalize(x: Tensor, gain: Tensor) -> qg.QTensor:
    """Return a layer's quantized input."""
    return qg.quantize(qg.rms_norm(x, gain), FORMAT)


def measure_norm(rows: int, columns: int) -> list[str]:
    """Return the microseconds, the two rates in TB/s, and their ratio."""
    x, gain = draw(rows, columns), draw(1, columns)[0]
    inputs, out = [x.clone() for _ in range(count_copies(x.nbytes))], torch.empty_like(x)
    exact = torch.nn.functional.rms_norm(x[-CHECKED:].double(), (columns,), gain.double(), 1e-6)

    def check(y: qg.QTensor) -> None:
        check_fp8(y.data[-CHECKED:], y.scale[-CHECKED:], exact, 2**-7 * exact.abs())

    seconds, copy_seconds = time_trials(
        [
            Trial(lambda i: normalize(inputs[i], gain), len(inputs), check),
            Trial(lambda i: out.copy_(inputs[i]), len(inputs), lambda y: check_bytes("it", y, x)),
        ],
        ROUNDS,
    )
    rate, copy_rate = x.numel() * (3 + 4 / 128) / seconds, 2 * x.nbytes / copy_seconds
    cells = seconds * 1e6, rate / 1e12, copy_rate / 1e12
    return [*(f"{each:8.2f}" for each in cells), f"{rate / copy_rate:8.1%}"]


def gate(both: Any) -> Any:
    """Return SwiGLU of the halves."""
    return qg.silu(both[:, :HIDDEN]) * both[:, HIDDEN:]


@functools.cache
def get_experts() -> qg.QTensor:
    """Return gate and up, which are too large for L2."""
    values = draw(EXPERTS * 2 * HIDDEN, WIDTH).mul_(WIDTH**-0.5)
    return qg.quantize(values.view(EXPERTS, -1, WIDTH), "fp8_128x128")


def measure_experts(tokens: int) -> list[str]:
    """Return the microseconds with the quantizer fused and apart, and their ratio."""
    experts, a = get_experts(), qg.quantize(draw(tokens * SLOTS, WIDTH), FORMAT)

    def route() -> Tensor:
        ids = torch.rand(tokens, EXPERTS, device="cuda").topk(SLOTS).indices
        return ids.flatten().bincount(minlength=EXPERTS).cumsum(0).int()

    # Few tokens read few experts, so the calls take different ones.
    ends = [route() for _ in range(max(16 // tokens, 1))]
    first = int((ends[-1] > 0).nonzero()[0])
    count = int(ends[-1][first])
    sides = qg.dequantize(a)[:count].double(), qg.dequantize(experts[first]).double()
    exact, bound = apply_swiglu(*multiply_exactly(*sides))

    def check(y: qg.QTensor) -> None:
        check_fp8(y.data[:count], y.scale[:count], exact, bound + 2**-8 * exact.abs())

    def multiply(i: int, **options: Any) -> Any:
        return qg.grouped_matmul(a, experts, offsets=ends[i], epilogue=gate, **options)

    fused, apart = time_trials(
        [
            Trial(lambda i: multiply(i, out_format=FORMAT), len(ends), check, 8),
            Trial(
                lambda i: qg.quantize(multiply(i, out_dtype="bf16"), FORMAT), len(ends), check, 8
            ),
        ],
        ROUNDS,
    )
    return [f"{each:8.2f}" for each in (fused * 1e6, apart * 1e6, apart / fused)]


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    shapes = [(16384, columns) for columns in (2048, 4096, 7168)]
    parser.add_argument("--shape", type=parse_size, nargs="*", default=shapes, metavar="MxK")
    parser.add_argument("--tokens", type=int, nargs="*", default=[1, 4, 16, 128, 1024, 8192])
    flags, worker = start_worker(parser)

    print(worker.hardware)
    status = 0
    for titles, measure, cases in (
        (("norm", "us", "TB/s", "copy", "of copy"), measure_norm, flags.shape),
        (("tokens", "fused", "apart", "speed"), measure_experts, [(n,) for n in flags.tokens]),
    ):
        print(f"{titles[0]:12}", *(f"{each:>8}" for each in titles[1:]))
        for case in cases:
            outcome = worker.run(measure, *case)
            status |= isinstance(outcome, str)
            cells = f"FAILED: {outcome}" if isinstance(outcome, str) else " ".join(outcome)
            print(f"{'x'.join(map(str, case)):12} {cells}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
