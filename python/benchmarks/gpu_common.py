"""What the GPU benchmarks share: FP8 operands, timing, and a process to do it in."""

import argparse
import functools
import math
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeVar

import torch

import qgemm as qg
from common import Shape, WrongResultError, check_product

ROTATED_BYTES = 200_000_000
# More calls of a long kernel would reach the power limit, and time that instead.
LEAST_CALLS, MOST_CALLS = 2, 1000
REPLAYS = 9
REST_SECONDS = 0.04
BLOCK = 128

Tensor = Any
#: Works on the copy of the operands with this number, and returns a tensor or a `QTensor`.
Call = Callable[[int], Any]
Outcome = TypeVar("Outcome")


def count_copies(size: int) -> int:
    """Return how many operands of `size` bytes it takes for L2 not to hold them."""
    return min(math.ceil(ROTATED_BYTES / size), MOST_CALLS)


def random_fp8(rows: int, columns: int, block_rows: int, size: float) -> tuple[Tensor, ...]:
    """Return FP8 data, its scales and its values of about `size`, with no help from a contender."""
    down, across = math.ceil(rows / block_rows), math.ceil(columns / BLOCK)
    blocks = torch.randn(down, block_rows, across, BLOCK, device="cuda")
    scale = blocks.abs().amax(dim=(1, 3), keepdim=True) / 448
    data = (blocks / scale).clamp(-448, 448).to(torch.float8_e4m3fn)
    # Unequal scales, so that a misplaced one shows.
    scale *= size * (0.5 + torch.rand_like(scale))

    def crop(matrix: Tensor) -> Tensor:
        return matrix.reshape(down * block_rows, across * BLOCK)[:rows, :columns].contiguous()

    return crop(data), scale.reshape(down, across), crop(data.double() * scale.double())


def to_m_major(scale: Tensor) -> Tensor:
    """Return a column-major copy, with the strides of one even where a size is 1."""
    return scale.new_empty(scale.shape[::-1]).T.copy_(scale)


class Problem:
    """The operands of one product, and the right answer, whose elements are of about size 1."""

    def __init__(self, shape: Shape) -> None:
        torch.manual_seed(0)
        self.shape = shape
        self.a, self.a_scale, a_values = random_fp8(shape.m, shape.k, 1, 1.0)
        w, w_scale, w_values = random_fp8(shape.n, shape.k, BLOCK, shape.k**-0.5)
        self.weights = [(w.clone(), w_scale.clone()) for _ in range(count_copies(w.numel()))]
        self.exact = a_values @ w_values.T
        #: What FP8 tensor cores may drop.
        self.bound = 2**-10 * (a_values.abs() @ w_values.abs().T)

    def new_output(self) -> Tensor:
        """Return memory for a result."""
        return torch.empty(self.shape.m, self.shape.n, dtype=torch.bfloat16, device="cuda")

    def check(self, result: Tensor) -> None:
        """Judge the product."""
        check_bf16(result, self.exact, self.bound)


get_problem = functools.lru_cache(maxsize=1)(Problem)


def check_bf16(result: Tensor, exact: Tensor, bound: Tensor) -> None:
    """Judge a result that was within `bound` of `exact` until it was rounded to bf16."""
    check_product(result.double(), exact, bound + 2**-8 * exact.abs(), frobenius=2**-8)


class Trial(NamedTuple):
    """Something to time."""

    call: Call
    copies: int
    #: Raises `WrongResultError`.
    check: Callable[[Any], None]


class _Graph:
    """Calls that rotate through the copies, back to back."""

    def __init__(self, trial: Trial) -> None:
        self._calls = trial.copies * math.ceil(LEAST_CALLS / trial.copies)
        trial.call(0)
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            for i in range(self._calls - 1):
                trial.call(i % trial.copies)
            self.result = result = trial.call(trial.copies - 1)
        self._graph.replay()
        # So that only a timed replay can pass the check.
        for array in (result.data, result.scale) if isinstance(result, qg.QTensor) else (result,):
            if array.element_size() == 1:
                array.view(torch.uint8).fill_(0xFF)
            else:
                array.fill_(math.nan)
        torch.cuda.synchronize()

    def time_call(self) -> float:
        time.sleep(REST_SECONDS)
        events = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
        events[0].record()
        for event in events[1:]:
            self._graph.replay()
            event.record()
        torch.cuda.synchronize()
        milliseconds = [events[i].elapsed_time(events[i + 1]) for i in range(REPLAYS)]
        return float(statistics.median(milliseconds)) / 1e3 / self._calls


def time_trials(trials: Sequence[Trial], rounds: int = 1) -> list[float]:
    """Return the seconds of one call of each. They take turns, and then are checked."""
    graphs = [_Graph(trial) for trial in trials]
    seconds = [[graph.time_call() for graph in graphs] for _ in range(rounds)]
    for trial, graph in zip(trials, graphs, strict=True):
        trial.check(graph.result)
    return [statistics.median(each) for each in zip(*seconds, strict=True)]


def _serve(connection: Connection) -> None:
    """Answer each request with an outcome or a reason, and with whether the GPU still works."""
    connection.send(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send((function(*arguments), True))
        except Exception as error:
            reason = " ".join(str(error).split())[:300]
            is_expected = isinstance(error, WrongResultError | qg.Error)
            connection.send((reason, is_expected and _is_alive()))


def _is_alive() -> bool:
    """Return whether no kernel has faulted, which would end all CUDA work in this process."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


class Worker:
    """A process that measures. It is replaced when a kernel faults or hangs."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        self.hardware = f"{self._connection.recv()}, qgemm {qg.__version__}"

    def run(self, function: Callable[..., Outcome], *arguments: object) -> Outcome | str:
        """Return what a module's function returns in the process, or why it did not."""
        if not self._process.is_alive():
            self._start()
        self._connection.send((function, arguments))
        outcome: Outcome | str = f"no answer in {self._timeout:g} s"
        is_healthy = False
        try:
            if self._connection.poll(self._timeout):
                outcome, is_healthy = self._connection.recv()
        except EOFError:
            outcome = "the process crashed"
        if not is_healthy:
            self._process.kill()
            self._process.join()
        return outcome


def start_worker(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Worker]:
    """Add ``--timeout``, read the command line, and start a worker."""
    parser.add_argument("--timeout", type=float, default=30, help="seconds for one measurement")
    flags = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    return flags, Worker(flags.timeout)
