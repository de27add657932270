"""Times many schedules of the usual products on a GPU, for `fit-cost-model` to read.

The method is that of gpu_formats.py, with shorter rests. Each line of the output is one kernel: its
source, its schedule, and its microseconds for each number of rows. Tiles that the compiler refuses
are left out. The exit status is 1 if a result is wrong.
"""

import argparse
import itertools
import json
import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import qgemm as qg
from common import Shape
from gpu_common import time_trials
from gpu_formats import Q4_0, Case, get_product
from gpu_workers import Worker, compile_ahead, start_worker
from qgemm import _native

CASES = [
    Case("fp8_1x128", "fp8_128x128", scale_layout="m_major"),
    Case("fp8_row", "int4_g128"),
    Case("fp8_1x128", "int4_g128", scale_layout="m_major"),
    *(Case("bf16", each) for each in ("int4_g128", Q4_0, "mxfp4", "nvfp4", "mxfp8", "q4_k")),
    Case("bf16", "fp8_128x128"),
    Case("bf16", "q4_k", is_exact=False),
]
ROWS = [8, 16, 32, 64, 128, 256, 512, 1024, 4096]
MMA_SYNC = "instruction=mma.sync,copy=tma,roles=yes"
#: Of the time for a call, so that the power limit is not reached.
REST_IN_CALLS, LONGEST_REST = 100, 0.04
USUAL_OPERATIONS_PER_SECOND = 1e15


class Job(NamedTuple):
    """A kernel, and the rows to time it with."""

    case: Case
    n: int
    k: int
    schedule: str | None
    rows: tuple[int, ...]


def list_tiles(case: Case) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield schedules, each with the rows for which it is not out of the question."""

    def combine(
        heights: Sequence[int], widths: Sequence[int], splits: Sequence[int], rest: str
    ) -> Iterator[tuple[str, tuple[int, ...]]]:
        for height, width, split in itertools.product(heights, widths, splits):
            most = height * (1 if height < 64 else 2 if split > 1 else height // 4)
            rows = tuple(m for m in ROWS if height // 2 < m <= most)
            yield f"v1:tile={height}x{width},split={split},{rest}", rows

    yield from combine((16, 32), (64, 128, 192), (1, 2, 4), "swap=yes")
    if case == CASES[0]:
        yield from combine((64, 128), (64, 96, 128), (1, 2, 3), "swap=no")
        yield from combine((192, 256), (128,), (1,), "swap=no,cluster=2")
        return
    yield from combine((64, 128), (64, 128, 192), (1, 2, 3), "swap=yes")
    yield from combine((96, 160, 192, 256), (128,), (1, 2), "swap=yes")
    kinds = [((16, 32), "swap=yes"), ((8, 16), f"swap=yes,{MMA_SYNC}")]
    for heights, rest in kinds if case.activations == "bf16" else kinds[:1]:
        yield from combine(heights, (64, 128), (1, 2, 4), f"{rest},blocks=2")
        yield from combine(heights, (64,), (1, 2, 3, 4, 6), f"{rest},blocks=3")


def draw_jobs(seed: int, shapes: int, tiles: int) -> list[Job]:
    """Return so many shapes for each case, with so many tiles each."""
    draw, jobs = random.Random(seed), []
    for case in CASES * shapes:
        n, k = (512 * round(2 ** draw.uniform(2.5, 5)) for _ in range(2))
        every = list(list_tiles(case))
        jobs += [Job(case, n, k, *tile) for tile in draw.sample(every, min(tiles, len(every)))]
    return jobs


def compile_for(job: Job) -> None:
    """Make one call."""
    get_product(job.case, job.n, job.k, False).prepare(1, schedule=job.schedule).call(0)


def measure(job: Job) -> dict[str, Any] | None:
    """Return a line of the output, or None if there is no such kernel."""
    product, times = get_product(job.case, job.n, job.k, True), {}
    trials = {m: product.prepare(m, schedule=job.schedule) for m in job.rows}
    try:
        [(program, _)] = _native.record_calls(lambda: trials[job.rows[0]].call(0))[-1:]
    except qg.Error:
        return None
    for m, trial in trials.items():
        usual = Shape(m, job.n, job.k).operations / USUAL_OPERATIONS_PER_SECOND
        times[m] = 1e6 * time_trials([trial], rest=min(REST_IN_CALLS * usual, LONGEST_REST))[0]
    name = {"case": str(job.case), "n": job.n, "k": job.k, "schedule": job.schedule}
    return name | {"microseconds": times, "source": program.request.source}


def run(worker: Worker, jobs: Sequence[Job], path: Path) -> int:
    """Add a line to the file for each job that has a kernel, and return the exit status."""
    compile_ahead(compile_for, [(job,) for job in jobs])
    status = 0
    with path.open("a") as file:
        for job in jobs:
            line = worker.run(measure, job)
            if isinstance(line, str):
                print(f"FAILED: {job}: {line}", flush=True)
                status = 1
            elif line:
                print(json.dumps(line), file=file, flush=True)
    return status


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the file to add to")
    parser.add_argument("--shapes", type=int, default=3, help="for each pair of formats")
    parser.add_argument("--tiles", type=int, default=60, help="for each shape")
    parser.add_argument("--seed", type=int, default=0)
    flags, worker = start_worker(parser)
    return run(worker, draw_jobs(flags.seed, flags.shapes, flags.tiles), flags.output)


if __name__ == "__main__":
    sys.exit(main())
