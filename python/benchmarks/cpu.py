"""Times quantized GEMM on the CPU, from f32 activations to f32 results.

Quantizing the activations is timed, and packing the weights is not. Contenders take turns, and
each one's best run counts. A cold run rotates through 192 MB of weights. Every result is checked.
The exit status is 1 if any contender failed.
"""

import argparse
import ctypes
import functools
import json
import math
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

import qgemm as qg
from common import Table, WrongResultError, add_shape_flags, list_shapes
from cpu_ik import Ik
from cpu_peers import INSTRUCTIONS, TERNARY_HELP, Ggml, load_peak, prepare_ternary
from cpu_problem import KINDS, Calls, Problem

STANDARD_WEIGHTS = [(2560, 2560), (6912, 2560), (2560, 6912), (4096, 14336)]
STANDARD_ROWS = [1, 8, 32, 512]
ROTATED_BYTES = 192 << 20
MOST_COPIES = 1000
#: With more rows than this, a call does not wait on memory.
MOST_COLD_ROWS = 1
HOT_RUN_OPERATIONS = 200_000_000
LEAST_ROUNDS = 3

#: Checks its result, and returns a call for each of some copies of the weights.
Contender = Callable[[Problem, int], Calls]


def prepare_qgemm(
    target: str, threads: int, prepacks: bool, problem: Problem, copies: int
) -> Calls:
    """Multiply with `qgemm.matmul`. Like the peers, it is given the memory for its result."""
    x, x_format, w = problem.x, problem.kind.activations, problem.w
    y = np.full(problem.shape[:2], np.nan, np.float32)

    def prepare() -> Callable[[], object]:
        copy = deepcopy(w)
        copy = qg.prepack(copy, target=target) if prepacks else copy

        def call() -> None:
            qg.set_num_threads(threads)
            qg.matmul(x, copy, quantize=x_format, target=target, out=y)

        return call

    calls = [prepare() for _ in range(copies)]
    calls[-1]()
    problem.check(y)
    return calls


def race(
    problem: Problem, contenders: dict[str, Contender], is_cold: bool, flags: argparse.Namespace
) -> dict[str, float | str]:
    """Return each contender's best seconds for one call, or why it has none."""
    copies = min(math.ceil(ROTATED_BYTES / problem.w.nbytes), MOST_COPIES) if is_cold else 1
    repeats = 1 if is_cold else min(math.ceil(HOT_RUN_OPERATIONS / problem.shape.operations), 100)
    runs, failures = {}, {}
    for name, prepare in contenders.items():
        try:
            runs[name] = prepare(problem, copies) * repeats
        except (qg.Error, WrongResultError) as error:
            failures[name] = str(error)

    best = dict.fromkeys(runs, math.inf)
    # One thread's own time leaves out what other processes take from it.
    clock = time.thread_time if flags.threads == [1] else time.perf_counter
    rounds, end = 0, time.perf_counter() + flags.seconds
    while runs and (rounds < LEAST_ROUNDS or time.perf_counter() < end):
        rounds += 1
        for name, calls in runs.items():
            if repeats > 1:
                calls[0]()  # The last contender has pushed these weights out of the cache.
            start = clock()
            for call in calls:
                call()
            best[name] = min(best[name], (clock() - start) / len(calls))
    return {**best, **failures}


def name_cpu() -> str:
    """Return the CPU's model."""
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def list_ours(flags: argparse.Namespace) -> dict[str, Contender]:
    """Return a contender for each target and number of threads."""
    return {
        target if threads == 1 else f"{target} x{threads}": functools.partial(
            prepare_qgemm, target, threads, not flags.row_major
        )
        for target in flags.target
        for threads in flags.threads
    }


def load_peers(flags: argparse.Namespace) -> dict[str, Contender]:
    """Return the peers that the flags name."""
    peers = {f"{name} peak": load_peak(name) for name in flags.peak}
    if flags.peer:
        peers["peer"] = functools.partial(prepare_ternary, ctypes.CDLL(flags.peer.resolve()))
    for path in flags.ggml:
        for kind in KINDS[flags.format].ggml:
            name = f"{kind} {path.stem.removeprefix('libggml-cpu-')}"
            peers[name] = functools.partial(Ggml(path.resolve()).prepare, kind)
    if flags.ik:
        ik, kind = Ik(flags.ik.resolve()), KINDS[flags.format].ggml[0]
        peers["ik"] = functools.partial(ik.prepare, kind, False)
        peers["ik interleaved"] = functools.partial(ik.prepare, kind, True)
    return peers


def parse_flags() -> argparse.Namespace:
    """Read the command line."""
    targets = [name for name in qg.targets() if name != "reference" and not name.startswith("sm_")]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("format", choices=KINDS, help="of the weights; with _f32, activations stay f32")
    add_shape_flags(parser, STANDARD_ROWS)
    add("--target", nargs="+", default=targets, help="default: %(default)s")
    add("--threads", type=int, nargs="+", default=[1], help="ours; 0 is every core (default: 1)")
    add("--row-major", action="store_true", help="do not prepack our weights")
    add("--peer", type=Path, metavar="LIB.so", help=TERNARY_HELP)
    add(
        "--ggml",
        type=Path,
        nargs="+",
        default=[],
        metavar="libggml-cpu-NAME.so",
        help="CPU back ends of ggml, with libggml-base.so beside them",
    )
    add("--ik", type=Path, metavar="libggml.so", help="that of ik_llama.cpp")
    add("--peak", nargs="+", choices=INSTRUCTIONS, default=[], help="instructions to time alone")
    add("--seconds", type=float, default=2, help="for each case (default: 2)")
    add("--json", type=Path, help="where to write the mean rates, for plot_cpu.py")
    flags = parser.parse_args()
    if flags.peer and flags.format != "ternary":
        parser.error("--peer is for ternary weights")
    if flags.ik and not KINDS[flags.format].ggml:
        parser.error(f"ik_llama.cpp has no type like {flags.format}")
    try:
        flags.peers = load_peers(flags)
    except (OSError, AttributeError, subprocess.CalledProcessError) as error:
        parser.error(str(error))
    return flags


def main() -> int:
    """Run the benchmark."""
    flags = parse_flags()
    ours = list_ours(flags)
    print(f"{name_cpu()}, qgemm {qg.__version__}; {flags.format}")
    table = Table(list(ours), list(flags.peers), "GOP/s", 1e9)
    rates: dict[str, dict[str, list[float]]] = {}
    for shape in list_shapes(flags, STANDARD_WEIGHTS):
        problem = Problem(shape, KINDS[flags.format])
        for state in ["hot", "cold"] if shape.m <= MOST_COLD_ROWS else ["hot"]:
            seconds = race(problem, flags.peers | ours, state == "cold", flags)
            table.add(f"{shape} {state}", shape.operations, seconds)
            for name, found in seconds.items():
                if isinstance(found, float):
                    cases = rates.setdefault(name, {}).setdefault(f"{shape.m} {state}", [])
                    cases.append(shape.operations / found / 1e9)

    means: dict[str, Any] = {
        name: {case: statistics.geometric_mean(found) for case, found in cases.items()}
        for name, cases in rates.items()
    }
    for name, cases in means.items():
        print(f"{name}, GOP/s:", ", ".join(f"M={case} {rate:.1f}" for case, rate in cases.items()))
    if flags.json:
        run = {"format": flags.format, "peers": list(flags.peers), "rates": means}
        flags.json.write_text(json.dumps(run))
    return table.finish()


if __name__ == "__main__":
    sys.exit(main())
