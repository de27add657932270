"""Times random products on one core against NumPy's f32 `matmul`, and lists the worst ratios.

It draws formats, layouts and shapes, with K from 64 and N from 1. The method is that of cpu.py,
with the weights in cache. The exit status is 1 if a result is wrong.
"""

import argparse
import functools
import os
import random
import statistics
import sys
from typing import NamedTuple

import numpy as np

import qgemm as qg
from common import Shape
from cpu import name_cpu, race
from cpu_problem import KINDS, Calls, Kind, Problem

CHOICES = {
    **KINDS,
    "int8_row": Kind("int8_row", "int8_row"),
    "int4_g128": Kind(qg.Format("int8", (1, 32)), "int4_g128"),
    **{f"{name}_f32": Kind(None, name) for name in ("int8_row", "fp8_row", "mxfp4", "mxfp6_e3m2")},
}


class Case(NamedTuple):
    """A product."""

    shape: Shape
    kind: str
    is_prepacked: bool

    def __str__(self) -> str:
        return f"{self.shape}, {self.kind}{'' if self.is_prepacked else ', not prepacked'}"


def draw_case(draw: random.Random) -> Case:
    """Draw log-uniform sizes. Most are multiples of 64, as a model's are."""

    def draw_size(least: int) -> int:
        size = int(2 ** draw.uniform(least, 12))
        return size - size % 64 if size > 64 and draw.random() < 0.7 else size

    shape = Shape(int(2 ** draw.uniform(0, 10)), draw_size(0), draw_size(6))
    return Case(shape, draw.choice(list(CHOICES)), draw.random() < 0.7)


def prepare_ours(is_prepacked: bool, problem: Problem, copies: int) -> Calls:
    """Multiply into given memory. A call does nothing else, since the smallest take 2 us."""
    w = qg.prepack(problem.w) if is_prepacked else problem.w
    x, x_format = problem.x, problem.kind.activations
    y = np.full(problem.shape[:2], np.nan, np.float32)
    problem.check(qg.matmul(x, w, quantize=x_format, out=y))
    return [lambda: qg.matmul(x, w, quantize=x_format, out=y)] * copies


def prepare_numpy(problem: Problem, copies: int) -> Calls:
    """Multiply in f32, into given memory."""
    x, w, y = problem.x, problem.w_values.T, np.empty(problem.shape[:2], np.float32)
    return [lambda: np.matmul(x, w, out=y)] * copies


def measure(case: Case, seconds: float) -> tuple[float, float] | str:
    """Return our seconds and NumPy's, or why we have none."""
    ours = functools.partial(prepare_ours, case.is_prepacked)
    flags = argparse.Namespace(threads=[1], seconds=seconds)
    problem = Problem(case.shape, CHOICES[case.kind])
    found = race(problem, {"qgemm": ours, "numpy": prepare_numpy}, False, flags)
    own = found["qgemm"]
    return own if isinstance(own, str) else (own, float(found["numpy"]))


def main() -> int:
    """Run the benchmark."""
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        os.execve(sys.executable, sys.orig_argv, os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each case")
    flags = parser.parse_args()
    print(f"{name_cpu()}, qgemm {qg.__version__}; our speed over NumPy's, and its microseconds")
    qg.set_num_threads(1)
    draw, rows = random.Random(flags.seed), []
    for case in (draw_case(draw) for _ in range(flags.count)):
        found = measure(case, flags.seconds)
        if isinstance(found, str):
            print(f"FAILED: {case}: {found}", flush=True)
        else:
            rows.append((found[1] / found[0], found[1] * 1e6, str(case)))
    slow = sorted(row for row in rows if row[0] < 0.9)
    for ratio, microseconds, name in slow:
        print(f"{ratio:5.2f} {microseconds:9.1f} {name}")
    median = statistics.median(row[0] for row in rows)
    print(f"{len(slow)} of {len(rows)} are under 0.9x, and the median is {median:.2f}x")
    return int(len(rows) < flags.count)


if __name__ == "__main__":
    sys.exit(main())
