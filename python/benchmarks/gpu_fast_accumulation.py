"""Times FP8 GEMM with row or tensor scales on a GPU, against cuBLASLt's two kinds of accumulation.

qgemm promotes its accumulators to f32 after each 128 of K. cuBLASLt's fast accumulation never does,
so only its Frobenius error is checked. The method is that of gpu_fp8.py, and a ratio is our speed
over the peer's. The exit status is 1 if a result is wrong.
"""

import argparse
import functools
import itertools
import sys

import torch

import qgemm as qg
from common import Shape, WrongResultError, add_shape_flags, list_shapes
from gpu_common import (
    Tensor,
    Trial,
    check_bf16,
    count_calls,
    count_copies,
    draw,
    multiply_exactly,
    time_trials,
)
from gpu_workers import start_worker

STANDARD_WEIGHTS = [(4096, 4096), (6144, 5120), (12288, 4096), (4096, 12288)]
ROUNDS = 3
FAST_ERROR = 2**-6


def measure(shape: Shape, format: str) -> list[float]:
    """Return the seconds of qgemm, of fast accumulation, and of cuBLASLt's default."""
    torch.manual_seed(0)
    a, values = qg.quantize(draw(shape.m, shape.k), format), draw(shape.n, shape.k)
    weights = [qg.quantize(values, format) for _ in range(count_copies(shape.n * shape.k))]
    exact, bound = multiply_exactly(qg.dequantize(a).double(), qg.dequantize(weights[0]).double())

    def call_peer(is_fast: bool, i: int) -> Tensor:
        w = weights[i]
        options = {"out_dtype": torch.bfloat16, "use_fast_accum": is_fast}
        return torch._scaled_mm(a.data, w.data.T, a.scale, w.scale.view(1, -1), **options)

    def check_loosely(result: Tensor) -> None:
        if not (result.double() - exact).norm() <= FAST_ERROR * exact.norm():
            raise WrongResultError("fast accumulation is too far off")

    check = functools.partial(check_bf16, exact=exact, bound=bound)
    copies, calls = len(weights), count_calls(shape.operations)
    trials = [
        Trial(lambda i: qg.matmul(a, weights[i], out_dtype="bf16"), copies, check, calls),
        Trial(functools.partial(call_peer, True), copies, check_loosely, calls),
        Trial(functools.partial(call_peer, False), copies, check, calls),
    ]
    return time_trials(trials, ROUNDS)


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_shape_flags(parser, [4096])
    flags, worker = start_worker(parser)
    print(f"{worker.hardware}\n{'microseconds':30} {'qgemm':>8} {'fast':>16} {'default':>16}")
    status, shapes = 0, list_shapes(flags, STANDARD_WEIGHTS)
    for shape, format in itertools.product(shapes, ("fp8_row", "fp8_tensor")):
        outcome = worker.run(measure, shape, format)
        if isinstance(outcome, str):
            status, cells = 1, f"FAILED: {outcome}"
        else:
            ours, *peers = outcome
            cells = f"{ours * 1e6:8.1f}" + "".join(
                f" {t * 1e6:8.1f} {t / ours:6.3f}x" for t in peers
            )
        print(f"{f'{shape} {format}':30} {cells}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
