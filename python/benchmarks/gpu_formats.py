"""Times default calls of `matmul` in many formats on a GPU, against bf16 `torch.matmul`.

By default it prints a table of the usual pairs of formats. With ``--random`` it draws formats,
layouts and shapes, and lists the worst ratios. The method is that of gpu_fp8.py, and quantizing is
not timed. Each result is checked against the f64 product of the operands' values. The exit status
is 1 if a result is wrong.
"""

import argparse
import functools
import random
import statistics
import sys
from typing import Any, NamedTuple

import torch

import qgemm as qg
from common import Shape, add_shape_flags, check_product, list_shapes
from gpu_common import Tensor, Trial, count_calls, count_copies, time_trials
from gpu_workers import compile_ahead, start_worker

STANDARD_WEIGHTS = [(6144, 5120)]
STANDARD_ROWS = [1, 16, 128, 256, 1024, 4096]
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
Q4_0, Q8_0 = (qg.Format(element, (1, 32), "f16") for element in ("int4", "int8"))


class Case(NamedTuple):
    """The operands of a product. A format may also be one of `DTYPES`."""

    activations: qg.Format | str
    weights: qg.Format | str
    is_prepacked: bool = True
    scale_layout: str = "row_major"
    #: What is taken off N and K.
    short: tuple[int, int] = (0, 0)

    def __str__(self) -> str:
        notes = [
            *["not prepacked"] * (not self.is_prepacked),
            *[self.scale_layout] * (self.scale_layout != "row_major"),
            *(f"{axis} - {less}" for axis, less in zip("NK", self.short, strict=True) if less),
        ]
        return ", ".join([f"{spell(self.activations)} x {spell(self.weights)}", *notes])


def spell(format: qg.Format | str) -> str:
    """Return a short name."""
    if isinstance(format, str) or str(format) != repr(format):
        return str(format)
    return f"{format.element}/{'x'.join(str(size or '*') for size in format.block)}/{format.scale}"


PEER = Case("bf16", "bf16")
TABLE = [
    Case("fp8_1x128", "fp8_128x128"),
    Case("fp8_1x128", "fp8_128x128", short=(0, 120)),
    Case("fp8_1x128", "fp8_128x128", short=(1, 0)),
    *(
        Case(each, each)
        for each in ("fp8_row", "int8_row", "mxfp8", "mxfp6_e2m3", "mxfp4", "nvfp4")
    ),
    Case("mxfp8", "mxfp4"),
    *(Case(each, "int4_g128") for each in ("int8_row", "fp8_row", "fp8_1x128")),
    *(Case(each, "mxfp4") for each in ("fp8_row", "fp8_1x128")),
    Case("int8_row", "ternary"),
    *(Case("bf16", each) for each in ("int4_g128", Q4_0, "mxfp4", "nvfp4", "mxfp6_e2m3")),
    *(Case("bf16", each) for each in ("int8_row", Q8_0, "fp8_row", "fp8_128x128", "mxfp8")),
    *(Case("bf16", each, is_prepacked=False) for each in ("int4_g128", "mxfp4")),
    Case("f32", "int4_g128"),
]


def draw_format(draw: random.Random, is_weight: bool) -> qg.Format | str:
    """Return a preset, or any element with any block."""
    if draw.random() < 0.5:
        presets = ["fp8_row", "fp8_tensor", "fp8_1x128", "mxfp8", "mxfp6_e3m2", "mxfp4", "nvfp4"]
        presets += ["int8_row", *(["fp8_128x128", "int4_g128", "ternary"] if is_weight else [])]
        return draw.choice(presets if is_weight else [*presets, "bf16", "bf16", "f16"])
    element = draw.choice(["e4m3", "e5m2", "e2m3", "e2m1", "int8", "int4"])
    block = (1, draw.choice([16, 32, 64, 128, 256, None]))
    return qg.Format(element, block, draw.choice(["f32", "f16", "bf16", "e8m0"]))


def draw_problem(draw: random.Random) -> tuple[Shape, Case]:
    """Return a random product of the size that models have."""
    n, k = (128 * draw.randint(32, 128) for _ in range(2))
    short = (draw.choice([0, 0, 0, 1, 24]), draw.choice([0, 0, 0, 1, 24]))
    formats = draw_format(draw, False), draw_format(draw, True)
    layout = draw.choice(["row_major", "m_major"])
    case = Case(*formats, draw.random() < 0.7, layout, short)
    return Shape(int(2 ** draw.uniform(0, 12)), n, k), case


def make_operand(values: Tensor, format: qg.Format | str, scale_layout: str = "row_major") -> Any:
    """Return a new matrix in a format."""
    if isinstance(format, str) and format in DTYPES:
        return values.to(DTYPES[format], copy=True)
    return qg.quantize(values, format, scale_layout=scale_layout)


def get_values(matrix: Any) -> Tensor:
    """Return a matrix in f64."""
    return (qg.dequantize(matrix) if isinstance(matrix, qg.QTensor) else matrix).double()


def prepare(shape: Shape, case: Case, is_timed: bool = True, **options: Any) -> Trial:
    """Make the operands, and a check of their product."""
    torch.manual_seed(0)
    n, k = shape.n - case.short[0], shape.k - case.short[1]
    a = make_operand(torch.randn(shape.m, k, device="cuda"), case.activations, case.scale_layout)
    values = torch.randn(n, k, device="cuda") * k**-0.5

    def make_weight() -> Any:
        w = make_operand(values, case.weights)
        return qg.prepack(w) if case.is_prepacked and isinstance(w, qg.QTensor) else w

    weights = [make_weight()]
    copies = count_copies(weights[0].data.nbytes) if is_timed else 1
    weights += [make_weight() for _ in range(copies - 1)]

    def call(i: int) -> Tensor:
        if case == PEER:
            return a @ weights[i].T
        return qg.matmul(a, weights[i], out_dtype="bf16", **options)

    def check(result: Tensor) -> None:
        lhs, rhs = get_values(a), get_values(weights[0])
        exact, share = lhs @ rhs.T, 2**-10 if isinstance(a, qg.QTensor) or case == PEER else 2**-14
        bound = share * (lhs.abs() @ rhs.abs().T) + 2**-8 * exact.abs()
        check_product(result.double(), exact, bound, frobenius=2**-8)

    return Trial(call, copies, check, count_calls(shape.operations))


def compile_for(shape: Shape, case: Case) -> None:
    """Make one call, and check it."""
    trial = prepare(shape._replace(m=1), case, is_timed=False)
    trial.check(trial.call(0))


@functools.cache
def time_peer(shape: Shape) -> float:
    """Return the seconds that PyTorch takes in bf16, on the aligned shape."""
    return time_trials([prepare(shape, PEER)])[0]


def measure(shape: Shape, case: Case) -> float:
    """Return our speed over the peer's."""
    return time_peer(shape) / time_trials([prepare(shape, case)])[0]


def print_table(worker: Any, shapes: list[Shape]) -> int:
    """Print the geometric mean over the weights' shapes, for each case and number of rows."""
    rows = list(dict.fromkeys(shape.m for shape in shapes))
    weights = {shape._replace(m=1) for shape in shapes}
    compile_ahead(compile_for, [(shape, case) for shape in weights for case in TABLE])
    print(f"{'M':44}", *(f"{m:6}" for m in rows))
    status = 0
    for case in TABLE:
        results = [[worker.run(measure, s, case) for s in shapes if s.m == m] for m in rows]
        if errors := [each for cell in results for each in cell if isinstance(each, str)]:
            print(f"{case!s:44} FAILED: {errors[0]}", flush=True)
            status = 1
            continue
        print(
            f"{case!s:44}", *(f"{statistics.geometric_mean(c):6.2f}" for c in results), flush=True
        )
    return status


def print_worst(worker: Any, seed: int, count: int) -> int:
    """Print the failures among random products, and then the slowest of them."""
    draw = random.Random(seed)
    problems = [draw_problem(draw) for _ in range(count)]
    compile_ahead(compile_for, problems)
    ratios = {}
    for shape, case in problems:
        result = worker.run(measure, shape, case)
        if isinstance(result, str):
            print(f"FAILED: {shape}, {case}: {result}", flush=True)
        else:
            ratios[f"{shape}, {case}"] = result
    for name in sorted(ratios, key=ratios.__getitem__)[:20]:
        print(f"{ratios[name]:6.2f} {name}")
    slow, mean = sum(each < 0.8 for each in ratios.values()), statistics.median(ratios.values())
    print(f"{slow} of {len(ratios)} are under 0.8x, and the median is {mean:.2f}x")
    return int(len(ratios) < count)


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_shape_flags(parser, STANDARD_ROWS)
    parser.add_argument("--random", type=int, metavar="COUNT", help="draw so many products")
    parser.add_argument("--seed", type=int, default=0)
    flags, worker = start_worker(parser)
    print(f"{worker.hardware}; our speed over torch bf16")
    if flags.random:
        return print_worst(worker, flags.seed, flags.random)
    return print_table(worker, list_shapes(flags, STANDARD_WEIGHTS))


if __name__ == "__main__":
    sys.exit(main())
