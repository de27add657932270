"""Times ternary or block-scaled FP8 GEMM on the CPU, from f32 activations to f32 results.

Quantizing the activations is timed, and packing the weights is not. Contenders take turns, and
each one's best run counts. A cold run rotates through 192 MB of weights. Every result is checked
against f64. The exit status is 1 if any contender failed.
"""

import argparse
import ctypes
import functools
import math
import platform
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import qgemm as qg
from common import Shape, Table, WrongResultError, add_shape_flags, check_product, list_shapes

STANDARD_WEIGHTS = [(2560, 2560), (6912, 2560), (2560, 6912), (4096, 14336)]
STANDARD_ROWS = [1, 8, 32, 512]
#: The formats of activations and of weights.
FORMATS = {"ternary": ("int8_row", "ternary"), "fp8": ("fp8_1x128", "fp8_128x128")}
ROTATED_BYTES = 192 << 20
MOST_COPIES = 1000
#: With more rows than this, a call does not wait on memory.
MOST_COLD_ROWS = 1
HOT_RUN_OPERATIONS = 200_000_000
LEAST_ROUNDS = 3

PEER_HELP = """a shared library to compare ternary products with. It exports
`void pack(const int8_t *w, int N, int K, uint8_t *packed)`, which turns [N][K] values from -1 to 1
into N*K/4 bytes that start as zero, and `void matmul(const float *x, const uint8_t *packed,
const float *scale, int M, int N, int K, float *y)`, which quantizes each row of x[M][K] to int8,
and writes y[M][N] with one scale for each of the N. It must accept the shapes that are run"""

Array = Any
#: A call for each copy of the weights. Each returns the result.
Calls = list[Callable[[], Array]]


class Problem:
    """The operands of one shape, and the right answer."""

    def __init__(self, shape: Shape, kind: str) -> None:
        random = np.random.default_rng(0)
        self.shape = shape
        self.x_format, w_format = FORMATS[kind]
        self.x = random.standard_normal((shape.m, shape.k), np.float32)
        w = qg.quantize(random.standard_normal((shape.n, shape.k), np.float32), w_format)
        grid = (shape.n, 1) if kind == "ternary" else w.scale.shape
        scale = random.uniform(0.5, 1.5, grid).astype(np.float32)
        self.w = qg.QTensor(w.data, scale, w_format, shape=w.shape)

        a = qg.quantize(self.x, self.x_format, target="reference")
        a_values = qg.dequantize(a, target="reference")
        self.w_values = qg.dequantize(self.w, target="reference")
        self.exact = a_values.astype(np.float64) @ self.w_values.astype(np.float64).T
        # The bound is stated for K up to 2048, and grows with the length of the sum.
        self.tolerance = 2**-18 * max(1, shape.k / 2048)
        self.bound = self.tolerance * (np.abs(a_values) @ np.abs(self.w_values).T)

    def check(self, result: Array) -> None:
        """Raise `WrongResultError` unless `result` is right."""
        check_product(result.astype(np.float64), self.exact, self.bound, self.tolerance)


def prepare_qgemm(target: str, problem: Problem, copies: int) -> Calls:
    """Multiply with `qgemm.matmul`, as a user would."""
    x, x_format, w = problem.x, problem.x_format, problem.w

    def prepare() -> Callable[[], Array]:
        copy = qg.QTensor(w.data.copy(), w.scale, w.format, shape=w.shape)
        packed = qg.prepack(copy, target=target)
        return lambda: qg.matmul(x, packed, quantize=x_format, target=target)

    return [prepare() for _ in range(copies)]


def prepare_peer(library: ctypes.CDLL, problem: Problem, copies: int) -> Calls:
    """Multiply with a C library."""
    m, n, k = problem.shape
    size = math.ceil(n * k / 4)

    def point(array: Array) -> Any:
        return array.ctypes.data_as(ctypes.c_void_p)

    packed, y = np.zeros(size, np.uint8), np.full((m, n), np.nan, np.float32)
    library.pack(point(np.sign(problem.w_values).astype(np.int8)), n, k, point(packed))

    def prepare() -> Callable[[], Array]:
        # On a cache line, as ours are.
        memory = np.empty(size + 64, np.uint8)
        copy = memory[-memory.ctypes.data % 64 :][:size]
        copy[...] = packed
        arguments = (point(problem.x), point(copy), point(problem.w.scale), m, n, k, point(y))

        def call() -> Array:
            library.matmul(*arguments)
            return y

        return call

    return [prepare() for _ in range(copies)]


def race(
    problem: Problem,
    contenders: dict[str, Callable[[Problem, int], Calls]],
    is_cold: bool,
    duration: float,
) -> dict[str, float | str]:
    """Return each contender's best seconds for one call, or why it has none."""
    copies = min(math.ceil(ROTATED_BYTES / problem.w.data.nbytes), MOST_COPIES) if is_cold else 1
    repeats = 1 if is_cold else min(math.ceil(HOT_RUN_OPERATIONS / problem.shape.operations), 100)
    runs, failures = {}, {}
    for name, prepare in contenders.items():
        try:
            runs[name] = prepare(problem, copies) * repeats
            problem.check(runs[name][-1]())
        except (qg.Error, WrongResultError) as error:
            failures[name] = str(error)
            runs.pop(name, None)

    best = dict.fromkeys(runs, math.inf)
    rounds, end = 0, time.perf_counter() + duration
    while runs and (rounds < LEAST_ROUNDS or time.perf_counter() < end):
        rounds += 1
        for name, calls in runs.items():
            if repeats > 1:
                calls[0]()  # The last contender has pushed these weights out of the cache.
            start = time.perf_counter()
            for call in calls:
                call()
            best[name] = min(best[name], (time.perf_counter() - start) / len(calls))
    return {**best, **failures}


def name_cpu() -> str:
    """Return the CPU's model."""
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def main() -> int:
    """Run the benchmark."""
    targets = [name for name in qg.targets() if name != "reference" and not name.startswith("sm_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", choices=FORMATS, help="of the weights")
    add_shape_flags(parser, STANDARD_ROWS)
    parser.add_argument("--target", nargs="+", default=targets, help="default: %(default)s")
    parser.add_argument("--peer", type=Path, metavar="LIB.so", help=PEER_HELP)
    parser.add_argument("--threads", type=int, default=1, help="ours; 0 is every core (default: 1)")
    parser.add_argument("--seconds", type=float, default=2, help="for each case (default: 2)")
    flags = parser.parse_args()
    if flags.peer and flags.format != "ternary":
        parser.error("--peer is for ternary weights")

    contenders: dict[str, Callable[[Problem, int], Calls]] = {}
    try:
        qg.set_num_threads(flags.threads)
        if flags.peer:
            contenders["peer"] = functools.partial(prepare_peer, ctypes.CDLL(flags.peer.resolve()))
    except (qg.Error, OSError) as error:
        parser.error(str(error))
    peers = list(contenders)
    contenders |= {target: functools.partial(prepare_qgemm, target) for target in flags.target}

    print(f"{name_cpu()}, qgemm {qg.__version__}; {flags.format}, threads: {flags.threads}")
    table = Table(flags.target, peers, "GOP/s", 1e9)
    for shape in list_shapes(flags, STANDARD_WEIGHTS):
        problem = Problem(shape, flags.format)
        for state in ["hot", "cold"] if shape.m <= MOST_COLD_ROWS else ["hot"]:
            seconds = race(problem, contenders, state == "cold", flags.seconds)
            table.add(f"{shape} {state}", shape.operations, seconds)
    return table.finish()


if __name__ == "__main__":
    sys.exit(main())
