"""A few random cases on every target. `python -m properties` runs as many as you like."""

import itertools
from random import Random

import numpy as np
import pytest

import oracle
import qgemm as qg
from properties import draw_trial

SIMULATED = [f"simulate:sm_{name}" for name in ["80", "89", "90a", "100a", "120a"]]


@pytest.mark.usefixtures("stale_memory")
@pytest.mark.parametrize(
    ("target", "seed"),
    [
        *itertools.product(["reference"], range(4, 40)),
        *itertools.product([*qg.targets(), *SIMULATED], [2, 3]),
        # Its warps trade maxima for three strips, and that fills shared memory.
        ("simulate:sm_90a", 5020),
    ],
)
def test_a_random_case(target, seed):
    draw_trial(target, seed).run(note=print)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_an_out_that_overlaps_gives_the_right_result_or_an_error(compiling_machine, is_grouped):
    machine, random, outcomes, size = compiling_machine, Random(0), set(), 8

    def draw_window():
        """Where a matrix lies in a square of 48."""
        top, left, step = random.randrange(32), random.randrange(32), random.choice([1, 1, 2])
        at = np.s_[top : top + size * step : step, left : left + size]
        return random.choice(
            [lambda m: m[at], lambda m: m[at], lambda m: m.T[at], lambda m: m[at].T]
        )

    for _ in range(150):
        before = np.rint(oracle.gaussian(48, 48, random.getrandbits(32)))
        buffer, windows = machine.put(before), [draw_window() for _ in range(4)]
        a, w, residual, out = (window(buffer) for window in windows)
        options = {"out": out, "epilogue": lambda d, r=residual: d + r, "target": machine.target}
        wanted = before.copy()
        try:
            if is_grouped:
                qg.grouped_matmul(a, w[None], offsets=machine.put(np.int32([size])), **options)
            else:
                qg.matmul(a, w, **options)
            a, w, residual, _ = (window(before) for window in windows)
            windows[3](wanted)[...] = a @ w.T + residual
            outcomes.add("right")
        except qg.Error as error:
            outcomes.add(str(error).partition(" the input")[0])
        np.testing.assert_array_equal(machine.get(buffer), wanted)
    assert outcomes == {"right", "out overlaps"}
