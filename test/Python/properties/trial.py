"""Runs the case of a target and a seed, on several inputs."""

import functools
import re
import subprocess
from random import Random

import numpy as np

import qgemm as qg
from machine import Machine, find_tool
from qgemm._runtime import programs

from . import arrays, schedules
from .calls import Call
from .cases import Case, draw_size

_SHARED_KIB = {"sm_80": 163, "sm_89": 99, "sm_90a": 227, "sm_100a": 227, "sm_120a": 99}


class Trial:
    def __init__(self, target, seed):
        self._random = Random(f"{target.rpartition(':')[2]} {seed}")
        self._machine = Machine(target)
        self._case = Case.draw(self._random, target)
        self._schedule = self._inputs = self._note = None

    def __str__(self):
        """What it was doing last."""
        fields = [f"{name}: {value}" for name, value in self._case._asdict().items() if value]
        return "\n  ".join([*fields, f"schedule: {self._schedule}", f"inputs: {self._inputs}"])

    def run(self, note):
        """`note` hears of each call before it is made, in case that ends the process."""
        self._note, machine, case = note, self._machine, self._case
        earlier = set(programs.compiler.programs)
        calls = self._draw_calls(0)
        placed = self._place(calls, ["aligned"])
        odds = 0.3 if case.has_invariant_rows else 0.8
        if machine.target != "reference" and self._random.random() < odds:
            check = functools.partial(self._check, calls, placed)
            schedules.find_legal(self._random, machine.target, check)
        else:
            self._check(calls, placed, None)

        # Without a hint there is a kernel for each range of rows.
        for number in range(1, 4 if self._schedule or not machine.is_gpu else 10):
            calls = self._draw_calls(number)
            every = arrays.ORDERS if machine.is_gpu else arrays.HOST_ORDERS
            placed = self._place(calls, every if number in (2, 3) else ["aligned"])
            self._check(calls, placed, self._schedule)
            if case.has_invariant_rows and not calls[0].is_exact:
                self._check_fewer_rows(calls[0])
        if machine.runs_gpu_code and case.is_grouped:
            self._give_bad_bounds(*placed[0], calls[0].out)
        for source, _, target, schedule, _ in set(programs.compiler.programs) - earlier:
            assemble(source, target, schedule)

    def _draw_calls(self, number):
        random, case = self._random, self._case
        most = random.choice([4, 20, 70, 300, 600])
        if self._machine.is_gpu and number == 1:
            # A block then goes on to further tiles.
            most = random.choice([600, 3000])
        if self._machine.target == "reference":
            most = min(most, 40)
        most = most // case.groups + 1 if case.form == "masked" else most
        rows = [
            draw_size(random, most) if most > 70 else random.randint(0, most) for _ in case.shapes
        ]
        is_exact = case.can_be_exact and bool(case.epilogue or number % 2 == 0)
        calls = [
            Call(case, random, *each, is_exact) for each in zip(case.shapes, rows, strict=True)
        ]
        counts = getattr(calls[0], "counts", "")
        self._inputs = f"call {number}, rows {rows} {counts}, {'exact' if is_exact else 'inexact'}"
        return calls

    def _multiply(self, placed):
        self._note(str(self))
        case = self._case
        options = case.options | {"target": self._machine.target, "schedule": self._schedule}
        if case.form == "list":
            lhs, rhs, _ = map(list, zip(*placed, strict=True))
            return qg.grouped_matmul(lhs, rhs, **options)
        ((a, w, more),) = placed
        return [(qg.grouped_matmul if case.is_grouped else qg.matmul)(a, w, **options, **more)]

    def _place(self, calls, orders):
        placer = arrays.Placer(self._machine, self._random, orders)
        placed = [call.place(placer) for call in calls]
        self._inputs += f", {' '.join(placer.chosen)}"
        return placed

    def _check(self, calls, placed, schedule):
        self._schedule = schedule
        for call, result in zip(calls, self._multiply(placed), strict=True):
            call.judge(self._machine, result)

    def _check_fewer_rows(self, call):
        whole = call.found
        for rows in [rows for rows in (65, 17, 1) if rows < len(whole)]:
            call.drop_rows(len(call.found) - rows)
            self._inputs += f", then the last {rows}"
            self._check([call], self._place([call], arrays.IN_PLACE), self._schedule)
            assert call.found.tobytes() == whole[-rows:].tobytes(), "a row changed with its batch"

    def _give_bad_bounds(self, a, w, options, out):
        """A GPU cannot refuse them, but must stay inside the arrays."""
        rows, top = a.shape[-2], np.iinfo(np.int32).max
        choices = [-top - 1, -1, 0, 1, rows // 2, rows + 1, top]
        bounds = self._random.choices(choices, k=self._case.groups)
        self._inputs += f", then the bounds {bounds}"
        name = "counts" if "counts" in options else "offsets"
        given = self._machine.put(np.int32(bounds))
        self._multiply([(a, w, options | {name: given})])
        # Reading anything shows a fault.
        out.read() if out else self._machine.get(given)


def assemble(source, target, schedule):
    """The simulator takes some PTX that no GPU would, so this puts it through `ptxas`."""
    if target.startswith("simulate:"):
        command = [find_tool("qgemm-compile"), "-", "--emit=cubin", f"--schedule={schedule}"]
        gpu = target.removeprefix("simulate:")
        command += [f"--target={gpu}", "--explain"]
        result = subprocess.run(command, input=source.encode(), capture_output=True)
        report = result.stderr.decode()
        assert result.returncode == 0, f"status {result.returncode}: {report}"
        most = max(map(int, re.findall(r"shared_bytes: (\d+)", report)), default=0)
        assert most <= _SHARED_KIB[gpu] * 1024, f"a kernel takes {most} bytes of shared memory"
