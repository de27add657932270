"""Times default calls of `matmul` in many formats on a GPU, against bf16 `torch.matmul`.

By default it prints a table of the usual pairs of formats. With ``--random`` it draws formats,
layouts and shapes, and lists the worst ratios. The method is that of gpu_fp8.py, and quantizing is
not timed. Each result is checked against the f64 product of the operands' values. The exit status
is 1 if a result is wrong.
"""

import argparse
import copy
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

STANDARD_WEIGHTS = [(4096, 4096), (16384, 6144), (6144, 12288)]
STANDARD_ROWS = [1, 16, 128, 256, 1024, 4096]
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
Q4_0, Q8_0 = (qg.Format(element, (1, 32), "f16") for element in ("int4", "int8"))
#: The host takes seconds to quantize a matrix to these, so a few rows are repeated.
SEARCHED, SEARCHED_ROWS = ("q4_k", "q6_k", "iq4_nl", "nf4"), 251


class Case(NamedTuple):
    """The operands of a product. A format may also be one of `DTYPES`."""

    activations: qg.Format | str
    weights: qg.Format | str
    is_prepacked: bool = True
    scale_layout: str = "row_major"
    #: What is taken off N and K.
    short: tuple[int, int] = (0, 0)
    #: The option `exact_decode`.
    is_exact: bool = True

    def __str__(self) -> str:
        notes = [
            *["not prepacked"] * (not self.is_prepacked),
            *["inexact"] * (not self.is_exact),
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
    *(Case("bf16", each) for each in SEARCHED),
    *(Case("bf16", each, is_exact=False) for each in (Q4_0, *SEARCHED)),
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
    if format not in SEARCHED:
        return qg.quantize(values, format, scale_layout=scale_layout)
    few, rows = (
        qg.quantize(values[:SEARCHED_ROWS], format),
        torch.arange(len(values), device="cuda"),
    )
    names = ("data", "scale", "high_bits", "minimum", "sub_scale", "sub_minimum")
    parts = {name: getattr(few, name) for name in names}
    parts = {name: each[rows % SEARCHED_ROWS] for name, each in parts.items() if each is not None}
    return qg.QTensor(format=format, shape=tuple(values.shape), **parts)


def get_values(matrix: Any) -> Tensor:
    """Return a matrix in f64."""
    return (qg.dequantize(matrix) if isinstance(matrix, qg.QTensor) else matrix).double()


class Product:
    """The weights of a case, in enough copies to time it."""

    def __init__(self, case: Case, n: int, k: int, is_timed: bool = True) -> None:
        torch.manual_seed(0)
        self.case, self.n, self.k = case, n - case.short[0], k - case.short[1]
        w = make_operand(torch.randn(self.n, self.k, device="cuda") * k**-0.5, case.weights)
        self.values = get_values(w)
        if case.is_prepacked and isinstance(w, qg.QTensor):
            w = qg.prepack(w)
        copies = count_copies(w.data.nbytes) if is_timed else 1
        self.weights = [w, *(copy.deepcopy(w) for _ in range(copies - 1))]
        self._answers: dict[int, tuple[Any, Tensor, Tensor]] = {}

    def _find_answer(self, m: int) -> tuple[Any, Tensor, Tensor]:
        """Return activations, their exact product, and its bound."""
        case = self.case
        a = make_operand(torch.randn(m, self.k, device="cuda"), case.activations, case.scale_layout)
        lhs = get_values(a)
        share = 2**-10 if isinstance(a, qg.QTensor) or case == PEER else 2**-14
        share += 0 if case.is_exact else 2**-8
        exact = lhs @ self.values.T
        return a, exact, share * (lhs.abs() @ self.values.abs().T) + 2**-8 * exact.abs()

    def prepare(self, m: int, **options: Any) -> Trial:
        """Return calls with so many rows, and a check of their result."""
        if m not in self._answers:
            self._answers[m] = self._find_answer(m)
        a, exact, bound = self._answers[m]
        options |= {"out_dtype": "bf16", "exact_decode": self.case.is_exact}

        def call(i: int) -> Tensor:
            w = self.weights[i]
            return a @ w.T if self.case == PEER else qg.matmul(a, w, **options)

        def check(result: Tensor) -> None:
            check_product(result.double(), exact, bound, frobenius=2**-8)

        calls = count_calls(Shape(m, self.n, self.k).operations)
        return Trial(call, len(self.weights), check, calls)


get_product = functools.lru_cache(maxsize=2)(Product)


def prepare(shape: Shape, case: Case) -> Trial:
    """Make the operands, and a check of their product."""
    return get_product(case, shape.n, shape.k).prepare(shape.m)


def compile_for(shape: Shape, case: Case) -> None:
    """Make one call."""
    Product(case, shape.n, shape.k, is_timed=False).prepare(1).call(0)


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
        ratios = {s: worker.run(measure, s, case) for s in sorted(shapes, key=lambda s: s[1:])}
        results = [[ratios[s] for s in shapes if s.m == m] for m in rows]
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
