"""Times block-scaled FP8 GEMM on a GPU, against cuBLASLt, and DeepGEMM if it can be imported.

Each time is the median of 9 replays of a CUDA graph, after a rest. The graph's calls rotate
through 200 MB of weights, so that L2 cannot hold them. The result of the last replay is checked
against f64. DeepGEMM runs with and without programmatic dependent launch (PDL). A ratio is our
speed over that of the fastest peer for that shape. The exit status is 1 if any contender failed.
"""

import argparse
import json
import random
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from common import Shape, add_shape_flags, list_shapes
from gpu_common import Operands, Trial, count_calls, get_problem, time_trials
from gpu_contenders import NOT_EARLY, Contender, list_peers, prepare
from gpu_workers import compile_ahead, start_worker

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
RANDOM_SHAPES = 20


class Case(NamedTuple):
    """One shape's results. A string in place of a time says why that contender failed."""

    group: str
    shape: Shape
    seconds: dict[str, float | str]

    def compare(self, name: str, peers: list[str]) -> float | None:
        """Return a contender's speed over that of the fastest peer that did not fail."""
        own = self.seconds[name]
        theirs = [time for peer in peers if isinstance(time := self.seconds[peer], float)]
        return min(theirs) / own if theirs and isinstance(own, float) else None


def draw_shapes(count: int, seed: int, least_rows: int = 1) -> list[Shape]:
    """Return shapes with M log-uniform up to 8192, and N and K multiples of 128 up to 16384."""
    draw, shapes = random.Random(seed), []
    for _ in range(count):
        rows = round(least_rows * (8192 / least_rows) ** draw.random())
        shapes.append(Shape(rows, 128 * draw.randint(8, 128), 128 * draw.randint(8, 128)))
    return shapes


def compile_for(shapes: list[Shape], contender: Contender) -> None:
    """Make one call on each shape."""
    for shape in shapes:
        prepare(Operands(shape), contender)(0)


def compile_all(shapes: list[Shape], contenders: list[Contender]) -> None:
    """Compile in parallel. DeepGEMM has a kernel for each shape, and ours serve every M."""
    alike: dict[tuple[int, int], list[Shape]] = {}
    for shape in shapes:
        alike.setdefault((shape.n, shape.k), []).append(shape)
    peers = list_peers()
    calls = [(each, c) for c in contenders if c.name not in peers for each in alike.values()]
    calls += [([shape], c) for c in contenders if c.name == "DeepGEMM" for shape in shapes]
    compile_ahead(compile_for, calls)


def measure(shape: Shape, contender: Contender, rounds: int, sustain: float) -> float:
    """Return the seconds that one call takes."""
    problem = get_problem(shape)
    call, copies = prepare(problem, contender), len(problem.weights)
    trial = Trial(call, copies, problem.check, count_calls(shape.operations))
    return time_trials([trial], rounds, sustain)[0]


def print_case(case: Case, ours: list[str], peers: list[str]) -> None:
    """Print a row of microseconds and ratios, and under it any failures."""
    times = [case.seconds[name] for name in (*peers, *ours)]
    ratios = [case.compare(name, peers) for name in ours]
    cells = ["-" if isinstance(time, str) else f"{time * 1e6:.1f}" for time in times]
    print_row(str(case.shape), [*cells, *("-" if r is None else f"{r:.3f}x" for r in ratios)])
    for name, time in case.seconds.items():
        if isinstance(time, str):
            print(f"  {name} FAILED: {time}")


def print_row(head: str, cells: list[str]) -> None:
    """Print one line of the table."""
    print(f"{head:17}", *(f"{cell:>12}" for cell in cells), flush=True)


def summarize(cases: list[Case], name: str, peers: list[str]) -> None:
    """Print the geometric means of one contender's ratios, and the shapes where it loses."""
    groups: dict[str, list[float]] = {}
    losses = []
    for case in cases:
        if (ratio := case.compare(name, peers)) is None:
            continue
        groups.setdefault(case.group, []).append(ratio)
        if case.group == "standard":
            groups.setdefault(f"standard, M={case.shape.m}", []).append(ratio)
        if ratio < 1:
            losses.append(f"{case.shape} {ratio:.3f}x")
    print(f"\n{name} over the fastest peer")
    for group, ratios in groups.items():
        mean = statistics.geometric_mean(ratios)
        print(f"  {group:18} {mean:.3f}x, least {min(ratios):.3f}x, {len(ratios)} shapes")
    print(f"  slower on {len(losses)}", *losses, sep=", ")


def make_parser() -> argparse.ArgumentParser:
    """Describe the flags."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_shape_flags(parser, STANDARD_ROWS)
    add = parser.add_argument
    add("--random", type=int, help=f"random shapes to add: {RANDOM_SHAPES} unless others are named")
    add("--seed", type=int, default=0, help="for the random shapes")
    add("--least-rows", type=int, default=1, metavar="M", help="of the random shapes")
    add("--target", nargs="+", default=["cuda"], help="default: the GPU's best")
    add("--schedule", nargs="+", default=[""], help="to try on each target; '' is the default")
    add("--no-pdl-too", action="store_true", help=f"add the schedule {NOT_EARLY}")
    add("--invariant-too", action="store_true", help="add batch_invariant=True")
    add(
        "--scales",
        nargs="+",
        choices=["row_major", "m_major"],
        default=["m_major"],
        help="the order of our activation scales (default: m_major, as for the peers)",
    )
    add("--rounds", type=int, default=1, help="take the median of this many measurements")
    add("--sustain", type=float, default=0, metavar="SECONDS", help="replay for so long, unrested")
    add("--json", type=Path, metavar="FILE", help="also write every time there")
    return parser


def list_ours(flags: argparse.Namespace) -> dict[str, Contender]:
    """Return our contenders by their labels."""
    ours = {}
    for number, schedule in enumerate(flags.schedule + [NOT_EARLY] * flags.no_pdl_too):
        if schedule:
            print(f"#{number}: {schedule}")
        for target in flags.target:
            for layout in flags.scales:
                label = "qgemm" if target == "cuda" else target
                label += f" #{number}" if schedule else ""
                label += f" {layout[:3]}" if len(flags.scales) > 1 else ""
                ours[label] = Contender(target, schedule or None, layout)
    if flags.invariant_too:
        ours["invariant"] = Contender(flags.target[0], None, flags.scales[0], batch_invariant=True)
    return ours


def main() -> int:
    """Run the benchmark."""
    flags, worker = start_worker(make_parser())
    print(f"{worker.hardware}; bf16 out, {'/'.join(flags.scales)} scales")
    ours, peers = list_ours(flags), list_peers()
    contenders = {peer: Contender(peer) for peer in peers} | ours
    if flags.random is None:
        flags.random = 0 if flags.shape or flags.rows != STANDARD_ROWS else RANDOM_SHAPES
    group = "given" if flags.shape else "standard"
    cases = [Case(group, shape, {}) for shape in list_shapes(flags, STANDARD_WEIGHTS)]
    drawn = draw_shapes(flags.random, flags.seed, flags.least_rows)
    cases += [Case("random", shape, {}) for shape in drawn]
    compile_all([case.shape for case in cases], list(contenders.values()))

    print_row("microseconds", [*peers, *ours, *ours])
    for case in cases:
        for name, each in contenders.items():
            case.seconds[name] = worker.run(measure, case.shape, each, flags.rounds, flags.sustain)
        print_case(case, list(ours), peers)
    for name in ours:
        summarize(cases, name, peers)
    if flags.json:
        run = {"hardware": worker.hardware, "sustain": flags.sustain, "seed": flags.seed}
        results = {"ours": list(ours), "peers": peers, "cases": [case._asdict() for case in cases]}
        flags.json.write_text(json.dumps(run | results, indent=1) + "\n")
    return int(any(isinstance(time, str) for case in cases for time in case.seconds.values()))


if __name__ == "__main__":
    sys.exit(main())
