"""What the GPU benchmarks share: FP8 operands, their checks, and timing."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

import qgemm as qg
from common import Shape, WrongResultError, check_product
from gpu_workers import start_worker as start_worker

ROTATED_BYTES = 200_000_000
MOST_COPIES = 1000
# A graph has enough calls to hide the gap between its replays. More than this work would reach the
# power limit, and time that instead.
GRAPH_CALLS, GRAPH_OPERATIONS = 32, 5e11
REPLAYS = 9
REST_SECONDS = 0.04
BLOCK = 128
#: The steepest that SiLU and GELU get, rounded up.
SLOPE = 1.13

Tensor = Any
#: Works on the copy of the operands with this number, and returns a tensor or a `QTensor`.
Call = Callable[[int], Any]


def count_copies(size: int) -> int:
    """Return how many operands of `size` bytes it takes for L2 not to hold them."""
    return min(math.ceil(ROTATED_BYTES / size), MOST_COPIES)


def count_calls(operations: int) -> int:
    """Return the fewest calls with this much work that a graph should hold."""
    return max(2, min(GRAPH_CALLS, int(GRAPH_OPERATIONS / operations)))


def draw(rows: int, columns: int) -> Tensor:
    """Return a random bf16 matrix."""
    return torch.randn(rows, columns, device="cuda", dtype=torch.bfloat16)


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


def multiply_exactly(a: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    """Return the product of two f64 matrices, and what FP8 tensor cores may drop from it."""
    return a @ w.T, 2**-10 * (a.abs() @ w.abs().T)


class Operands:
    """The operands of one product. These are zeros, which are only good for compiling."""

    def __init__(self, shape: Shape) -> None:
        def zeros(rows: int, block_rows: int) -> tuple[Tensor, Tensor]:
            data = torch.zeros(rows, shape.k, dtype=torch.float8_e4m3fn, device="cuda")
            grid = math.ceil(rows / block_rows), math.ceil(shape.k / BLOCK)
            return data, torch.zeros(grid, device="cuda")

        self.shape = shape
        self.a, self.a_scale = zeros(shape.m, 1)
        self.weights = [zeros(shape.n, BLOCK)]

    def new_output(self) -> Tensor:
        """Return memory for a result."""
        return torch.empty(self.shape.m, self.shape.n, dtype=torch.bfloat16, device="cuda")


class Problem(Operands):
    """Random operands, and the right answer, whose elements are of about size 1."""

    def __init__(self, shape: Shape) -> None:
        torch.manual_seed(0)
        self.shape = shape
        self.a, self.a_scale, a_values = random_fp8(shape.m, shape.k, 1, 1.0)
        w, w_scale, w_values = random_fp8(shape.n, shape.k, BLOCK, shape.k**-0.5)
        self.weights = [(w.clone(), w_scale.clone()) for _ in range(count_copies(w.numel()))]
        self.exact, self.bound = multiply_exactly(a_values, w_values)

    def check(self, result: Tensor) -> None:
        """Judge the product."""
        check_bf16(result, self.exact, self.bound)


get_problem = functools.lru_cache(maxsize=1)(Problem)


def check_bf16(result: Tensor, exact: Tensor, bound: Tensor) -> None:
    """Judge a result that was within `bound` of `exact` until it was rounded to bf16."""
    check_product(result.double(), exact, bound + 2**-8 * exact.abs(), frobenius=2**-8)


def check_norm(result: Tensor, wanted: Tensor, most: float) -> None:
    """Judge a result by its error's share of the norm."""
    if not (error := (result.float() - wanted).norm() / wanted.float().norm()) < most:
        raise WrongResultError(f"the error is {error:.3f}")


def check_fp8(data: Tensor, scale: Tensor, exact: Tensor, bound: Tensor) -> Tensor:
    """Do the same for one that was quantized to ``fp8_1x128``, and return its values."""
    exact, bound, codes = (
        each.reshape(len(exact), -1, BLOCK) for each in (exact, bound, data.double())
    )
    scale = scale.double()
    if wrong := int((~((scale * 448 - exact.abs().amax(2)).abs() <= bound.amax(2))).sum()):
        raise WrongResultError(f"{wrong} scales are out of bounds")
    # E4M3 rounds by 2^-4 of a value, and by 2^-10 of the scale among its subnormals.
    bound = bound + 2**-4 * (exact.abs() + bound) + 2**-10 * scale[..., None]
    values = codes * scale[..., None]
    check_product(values, exact, bound, frobenius=2**-5)
    return values.flatten(1)


def apply_swiglu(product: Tensor, bound: Tensor) -> tuple[Tensor, Tensor]:
    """Return SwiGLU of a product's halves and its bound, given the product's own."""
    (gate, up), (gate_bound, up_bound) = product.chunk(2, 1), bound.chunk(2, 1)
    active = torch.nn.functional.silu(gate)
    exact = active * up
    spread = SLOPE * gate_bound * (up.abs() + up_bound) + active.abs() * up_bound
    return exact, spread + 2**-15 * exact.abs()


class Trial(NamedTuple):
    """Something to time."""

    call: Call
    copies: int
    #: Raises `WrongResultError`.
    check: Callable[[Any], None]
    least_calls: int = 2


class _Graph:
    """Calls that rotate through the copies, back to back."""

    def __init__(self, trial: Trial) -> None:
        self._calls = trial.copies * math.ceil(trial.least_calls / trial.copies)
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

    def time_call(self, sustain: float, rest: float) -> float:
        if not sustain:
            time.sleep(rest)
            return self._time_replays()
        # The first half lets the clock settle at what the power limit allows.
        end, samples = time.monotonic() + sustain, [self._time_replays()]
        while time.monotonic() < end:
            samples.append(self._time_replays())
        return statistics.median(samples[len(samples) // 2 :])

    def _time_replays(self) -> float:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
        events[0].record()
        for event in events[1:]:
            self._graph.replay()
            event.record()
        torch.cuda.synchronize()
        milliseconds = [events[i].elapsed_time(events[i + 1]) for i in range(REPLAYS)]
        return float(statistics.median(milliseconds)) / 1e3 / self._calls


def time_trials(
    trials: Sequence[Trial], rounds: int = 1, sustain: float = 0, rest: float = REST_SECONDS
) -> list[float]:
    """Return the seconds of one call of each. They take turns, and then are checked.

    A turn is a burst after a rest, or else lasts for `sustain` seconds.
    """
    graphs = [_Graph(trial) for trial in trials]
    seconds = [[graph.time_call(sustain, rest) for graph in graphs] for _ in range(rounds)]
    for trial, graph in zip(trials, graphs, strict=True):
        trial.check(graph.result)
    return [statistics.median(each) for each in zip(*seconds, strict=True)]
