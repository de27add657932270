"""Runs many random cases in worker processes, and prints those that fail and the counts."""

import argparse
import collections
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import time
import traceback

import pytest

import memory
import qgemm as qg

from . import draw_trial


def _work(pipe, timeout):
    """A fault spoils a GPU's context, so a worker ends at its first failure."""
    memory.guard_results(pytest.MonkeyPatch())
    qg.set_num_threads(2)
    while True:
        trial = draw_trial(*pipe.recv())
        signal.alarm(timeout)
        try:
            trial.run(note=lambda text: pipe.send(("note", text)))
        except Exception as error:
            is_expected = isinstance(error, AssertionError | qg.Error) and str(error)
            text = str(error) if is_expected else traceback.format_exc(-3)
            pipe.send(("failed", f"{text.strip()[:600]}\n  {trial}"))
            return
        pipe.send(("passed", ""))


class Worker:
    def __init__(self, timeout):
        self.pipe, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        self.process = context.Process(target=_work, args=(theirs, timeout), daemon=True)
        self.process.start()
        theirs.close()
        self.case = self.note = None

    def receive(self):
        try:
            return self.pipe.recv()
        except EOFError:
            self.process.join()
            code = self.process.exitcode
            how = signal.strsignal(-code) if code < 0 else f"Exit status {code}"
            return "failed", f"{how}\n  {self.note}"


def run(cases, jobs, timeout, deadline):
    """Yield each case that ends before the deadline, with its outcome and a text."""
    busy = {}

    def start_next(worker=None):
        if case := next(cases, None):
            worker = worker or Worker(timeout)
            worker.case, busy[worker.pipe] = case, worker
            worker.pipe.send(case)

    for _ in range(jobs):
        start_next()
    while busy and time.monotonic() < deadline:
        for pipe in multiprocessing.connection.wait(list(busy), timeout=0.5):
            outcome, busy[pipe].note = busy[pipe].receive()
            if outcome != "note":
                worker = busy.pop(pipe)
                yield worker.case, outcome, worker.note
                start_next(worker if outcome == "passed" else None)


def main():
    parser = argparse.ArgumentParser(prog="python -m properties", description=__doc__)
    parser.add_argument("targets", nargs="+", help="such as avx2, sm_90a or simulate:sm_90a")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="the seeds for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=float("inf"), help="a limit on the time")
    parser.add_argument("--timeout", type=int, default=120, help="the seconds for one case")
    parser.add_argument("--verbose", action="store_true", help="list those that pass too")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    if any(target.startswith("sm_") for target in options.targets):
        # Once for all the workers.
        import torch  # noqa: F401

    seeds = range(options.seed, options.seed + options.count)
    cases = ((target, seed) for seed in seeds for target in options.targets)
    counts = collections.Counter()
    for (target, seed), outcome, text in run(cases, options.jobs, options.timeout, deadline):
        counts[target, outcome] += 1
        if outcome == "passed" and options.verbose:
            print(f"passed {target} --seed {seed}", flush=True)
        if outcome == "failed":
            print(f"FAILED {target} --seed {seed} --count 1: {text}", flush=True)
    for target in options.targets:
        print(f"{target}: {counts[target, 'passed']} passed, {counts[target, 'failed']} failed")
    sys.exit(any(outcome == "failed" for _, outcome in counts))


if __name__ == "__main__":
    main()
