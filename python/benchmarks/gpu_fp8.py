"""Times block-scaled FP8 GEMM on a GPU, against cuBLASLt, and DeepGEMM if it can be imported.

Each time is the median of 9 replays of a CUDA graph, after a rest. The graph's calls rotate
through 200 MB of weights, so that L2 cannot hold them. The result of the last replay is checked
against f64. The exit status is 1 if any contender failed.
"""

import argparse
import functools
import importlib
import importlib.util
import math
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch

import qgemm as qg
from common import Shape, Table, WrongResultError, add_shape_flags, check_product, list_shapes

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
ROTATED_BYTES = 200_000_000
LEAST_CALLS, MOST_CALLS = 12, 1000
REPLAYS = 9
REST_SECONDS = 0.04
BLOCK = 128

Tensor = Any
#: Multiplies by the copy of the weights with this number, and returns the result.
Call = Callable[[int], Tensor]


class Contender(NamedTuple):
    """A peer's name, or one of our targets with its options."""

    name: str
    schedule: str | None = None
    scale_layout: str = "m_major"


def quantize(rows: int, columns: int, block_rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return random FP8 data, its scales and its values, with no help from a contender."""
    down, across = math.ceil(rows / block_rows), math.ceil(columns / BLOCK)
    blocks = torch.randn(down, block_rows, across, BLOCK, device="cuda")
    scale = blocks.abs().amax(dim=(1, 3), keepdim=True) / 448
    data = (blocks / scale).clamp(-448, 448).to(torch.float8_e4m3fn)
    # Unequal scales, so that a misplaced one shows.
    scale *= 0.5 + torch.rand_like(scale)

    def crop(matrix: Tensor) -> Tensor:
        return matrix.reshape(down * block_rows, across * BLOCK)[:rows, :columns].contiguous()

    return crop(data), scale.reshape(down, across), crop(data.double() * scale.double())


class Problem:
    """The operands of one shape, and the right answer."""

    def __init__(self, shape: Shape) -> None:
        torch.manual_seed(0)
        self.shape = shape
        self.a, self.a_scale, a_values = quantize(shape.m, shape.k, 1)
        w, w_scale, w_values = quantize(shape.n, shape.k, BLOCK)
        copies = min(math.ceil(ROTATED_BYTES / w.numel()), MOST_CALLS)
        self.weights = [(w.clone(), w_scale.clone()) for _ in range(copies)]
        self.exact = a_values @ w_values.T
        # What FP8 tensor cores drop, and then the rounding to bf16.
        self.bound = 2**-10 * (a_values.abs() @ w_values.abs().T) + 2**-8 * self.exact.abs()

    def new_output(self) -> Tensor:
        """Return memory for a result."""
        return torch.empty(self.shape.m, self.shape.n, dtype=torch.bfloat16, device="cuda")


def to_m_major(scale: Tensor) -> Tensor:
    """Return a column-major copy, with the strides of one even where a size is 1."""
    return scale.new_empty(scale.shape[::-1]).T.copy_(scale)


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


def measure(problem: Problem, contender: Contender) -> float:
    """Return the seconds that one call takes."""
    call = PEERS.get(contender.name, prepare_qgemm)(problem, contender)
    copies = len(problem.weights)
    calls = copies * math.ceil(LEAST_CALLS / copies)
    call(0)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for i in range(calls - 1):
            call(i % copies)
        result = call(copies - 1)
    graph.replay()
    result.fill_(math.nan)
    torch.cuda.synchronize()

    time.sleep(REST_SECONDS)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
    events[0].record()
    for event in events[1:]:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    check_product(result.double(), problem.exact, problem.bound, frobenius=2**-8)
    milliseconds = statistics.median(events[i].elapsed_time(events[i + 1]) for i in range(REPLAYS))
    return float(milliseconds) / 1e3 / calls


def serve(connection: Connection) -> None:
    """Answer each request with a time or a reason, and with whether the GPU still works."""
    get_problem = functools.lru_cache(maxsize=1)(Problem)
    connection.send(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    while True:
        try:
            shape, contender = connection.recv()
        except EOFError:
            return
        try:
            connection.send((measure(get_problem(shape), contender), True))
        except Exception as error:
            reason = " ".join(str(error).split())[:300]
            connection.send((reason, isinstance(error, WrongResultError | qg.Error) and is_alive()))


def is_alive() -> bool:
    """Return whether no kernel has faulted, which would end all CUDA work in this process."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


class Worker:
    """A process that measures. It is replaced when a kernel faults or hangs."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        self.hardware: str = self._connection.recv()

    def measure(self, shape: Shape, contender: Contender, timeout: float) -> float | str:
        """Return the seconds that one call takes, or why there is no such figure."""
        if not self._process.is_alive():
            self._start()
        self._connection.send((shape, contender))
        outcome: float | str = f"no answer in {timeout:g} s"
        is_healthy = False
        try:
            if self._connection.poll(timeout):
                outcome, is_healthy = self._connection.recv()
        except EOFError:
            outcome = "the process crashed"
        if not is_healthy:
            self._process.kill()
            self._process.join()
        return outcome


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
    parser.add_argument(
        "--timeout", type=float, default=30, help="seconds for one contender on one shape"
    )
    flags = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")

    worker = Worker()
    print(f"{worker.hardware}, qgemm {qg.__version__}; bf16 out, {'/'.join(flags.scales)} scales")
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
        seconds = {name: worker.measure(shape, c, flags.timeout) for name, c in contenders.items()}
        table.add(str(shape), shape.operations, seconds)
    return table.finish()


if __name__ == "__main__":
    sys.exit(main())
