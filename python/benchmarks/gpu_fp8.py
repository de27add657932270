"""Times block-scaled FP8 GEMM on a GPU, against cuBLASLt, and DeepGEMM if it can be imported.

Each time is the median of 9 replays of a CUDA graph, after a rest. The graph's calls rotate
through 200 MB of weights, so that L2 cannot hold them. The result of the last replay is checked
against f64. The exit status is 1 if any contender failed.
"""

import argparse
import importlib
import importlib.util
import sys
from typing import NamedTuple

import torch

import qgemm as qg
from common import Shape, Table, add_shape_flags, list_shapes
from gpu_common import (
    Call,
    Problem,
    Tensor,
    Trial,
    get_problem,
    start_worker,
    time_trials,
    to_m_major,
)

STANDARD_WEIGHTS = [
    (4096, 4096),
    (12288, 4096),
    (4096, 12288),
    (2048, 2048),
    (7168, 2048),
    (2112, 7168),
    (24576, 1536),
]
STANDARD_ROWS = [1, 16, 64, 128, 512, 4096]


class Contender(NamedTuple):
    """A peer's name, or one of our targets with its options."""

    name: str
    schedule: str | None = None
    scale_layout: str = "m_major"


def prepare_qgemm(problem: Problem, contender: Contender) -> Call:
    """Multiply with `qgemm.matmul`."""
    layout, target = contender.scale_layout, contender.name
    scale = to_m_major(problem.a_scale) if layout == "m_major" else problem.a_scale
    a, out = qg.QTensor(problem.a, scale, "fp8_1x128", layout=layout), problem.new_output()
    weights = [qg.prepack(qg.QTensor(*w, "fp8_128x128"), target=target) for w in problem.weights]
    return lambda i: qg.matmul(a, weights[i], out=out, target=target, schedule=contender.schedule)


def prepare_cublaslt(problem: Problem, _: Contender) -> Call:
    """Multiply with cuBLASLt, which needs the rows padded to a multiple of 4."""
    functional, rows = torch.nn.functional, problem.shape.m
    padding = (0, 0, 0, -rows % 4)
    a = functional.pad(problem.a.view(torch.uint8), padding).view(torch.float8_e4m3fn)
    a_scale = to_m_major(functional.pad(problem.a_scale, padding))
    weights = [(w.T, functional.pad(s, (0, -s.shape[1] % 4)).T) for w, s in problem.weights]

    def call(i: int) -> Tensor:
        w, w_scale = weights[i]
        if problem.shape.k % 512 == 0:
            return torch._scaled_mm(a, w, a_scale, w_scale, out_dtype=torch.bfloat16)[:rows]
        # There `_scaled_mm` is silently wrong: it takes no padded scales, but cuBLASLt reads them.
        kinds = functional.ScalingType
        scales = (a_scale, kinds.BlockWise1x128, w_scale, kinds.BlockWise128x128)
        return functional.scaled_mm(a, w, *scales, output_dtype=torch.bfloat16)[:rows]

    return call


def prepare_deepgemm(problem: Problem, _: Contender) -> Call:
    """Multiply with DeepGEMM."""
    deep_gemm = importlib.import_module("deep_gemm")
    a = (problem.a, deep_gemm.get_mn_major_tma_aligned_tensor(problem.a_scale))
    out = problem.new_output()

    def call(i: int) -> Tensor:
        deep_gemm.fp8_gemm_nt(a, problem.weights[i], out)
        return out

    return call


PEERS = {"cuBLASLt": prepare_cublaslt, "DeepGEMM": prepare_deepgemm}


def measure(shape: Shape, contender: Contender) -> float:
    """Return the seconds that one call takes."""
    problem = get_problem(shape)
    call = PEERS.get(contender.name, prepare_qgemm)(problem, contender)
    return time_trials([Trial(call, len(problem.weights), problem.check)])[0]


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_shape_flags(parser, STANDARD_ROWS)
    parser.add_argument("--target", nargs="+", default=["cuda"], help="default: the GPU's best")
    parser.add_argument(
        "--schedule",
        nargs="+",
        default=[""],
        help="to try on each target; '' is the default",
    )
    parser.add_argument(
        "--scales",
        nargs="+",
        choices=["row_major", "m_major"],
        default=["m_major"],
        help="the order of our activation scales (default: m_major, as for the peers)",
    )
    flags, worker = start_worker(parser)
    print(f"{worker.hardware}; bf16 out, {'/'.join(flags.scales)} scales")
    ours = {}
    for number, schedule in enumerate(flags.schedule):
        if schedule:
            print(f"#{number}: {schedule}")
        for target in flags.target:
            for layout in flags.scales:
                label = f"{target} #{number}" if schedule else target
                label += f" {layout}" if len(flags.scales) > 1 else ""
                ours[label] = Contender(target, schedule or None, layout)
    peers = list(PEERS) if importlib.util.find_spec("deep_gemm") else ["cuBLASLt"]
    contenders = {peer: Contender(peer) for peer in peers} | ours

    table = Table(list(ours), peers, "TFLOP/s", 1e12)
    for shape in list_shapes(flags, STANDARD_WEIGHTS):
        seconds = {name: worker.run(measure, shape, c) for name, c in contenders.items()}
        table.add(str(shape), shape.operations, seconds)
    return table.finish()


if __name__ == "__main__":
    sys.exit(main())
