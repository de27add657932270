"""Times the four products of a decoder layer in turn, with 4-bit weights, on a GPU.

Repeating one kernel would flatter whoever overlaps launches best. The peers are bf16
`torch.matmul`, and Humming if it can be imported. Each contender quantizes the same weights in its
own way, and any FP8 activations in the timed call. So a result only has to be near the bf16
product; gpu_formats.py checks ours closely. The method is that of gpu_fp8.py.
"""

import argparse
import copy
import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

import torch

import qgemm as qg
from common import WrongResultError
from gpu_common import Tensor, Trial, count_copies, draw, time_trials
from gpu_workers import compile_ahead, start_worker

#: N and K of Qwen3-8B: q, k and v together, o, gate and up together, and down.
LAYER = [(6144, 4096), (4096, 4096), (24576, 4096), (4096, 12288)]
#: Humming's description of each of our presets.
HUMMING: dict[str, dict[str, object]] = {
    "int4_g128": {"dtype": "int4", "group_size": 128},
    "mxfp4": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
    "nvfp4": {
        "dtype": "float4e2m1",
        "group_size": 16,
        "scale_dtype": "float8e4m3",
        "scale_2_type": "tensor",
    },
    "fp8_row": {"dtype": "float8e4m3"},
    "fp8_1x128": {"dtype": "float8e4m3", "group_size": 128},
}
PAIRS = [
    *((weights, None) for weights in ("int4_g128", "mxfp4", "nvfp4")),
    *((w, a) for w in ("int4_g128", "mxfp4") for a in ("fp8_row", "fp8_1x128")),
]
#: Of a result's norm. Rounding to 4 bits changes it by about 0.12.
MOST_ERROR = 0.25

Pair = tuple[str, str | None]
Multiply = Callable[[Tensor], Tensor]


def make_product(contender: str, pair: Pair, weight: Tensor) -> Multiply:
    """Return what multiplies by a weight. A deep copy of it has its own."""
    weights, activations = pair
    if contender == "bf16":
        return functools.partial(torch.nn.functional.linear, weight=weight)
    if contender == "qgemm":
        w = qg.prepack(qg.quantize(weight, weights))
        return functools.partial(qg.matmul, w=w, quantize=activations, out_dtype="bf16")
    layer: Any = importlib.import_module("humming.layer").HummingLayer(
        *weight.shape,
        weight_config=dict(HUMMING[weights]),
        input_config=activations and dict(HUMMING[activations]),
        torch_dtype=torch.bfloat16,
    )
    layer.cuda().load_from_unquantized(weight)
    layer.transform()
    return functools.partial(call_humming, layer)


def call_humming(layer: Any, x: Tensor) -> Tensor:
    """Use Humming's default kernel for these rows, without compiling those for all others."""
    tune = importlib.import_module("humming.tune")
    return layer(x, tuning_config=tune.get_heuristics_config(layer.humming_config, len(x)))


def compile_for(contender: str, pair: Pair, n: int, k: int, all_rows: list[int]) -> None:
    """Make a call for each number of rows."""
    multiply = make_product(contender, pair, draw(n, k))
    for rows in all_rows:
        multiply(draw(rows, k))


def measure(contender: str, pair: Pair, all_rows: list[int]) -> list[float]:
    """Return the seconds of the four products, for each number of rows."""
    weights = [draw(n, k) * k**-0.5 for n, k in LAYER]
    copies = count_copies(sum(each.nbytes for each in weights) // (1 if contender == "bf16" else 4))
    layers = [[make_product(contender, pair, each) for each in weights]]
    layers += [copy.deepcopy(layers[0]) for _ in range(copies - 1)]

    def prepare(rows: int) -> Trial:
        inputs = [draw(rows, k) for _, k in LAYER]
        wanted = inputs[-1].float() @ weights[-1].float().T

        def call(i: int) -> Tensor:
            *_, last = (multiply(x) for multiply, x in zip(layers[i], inputs, strict=True))
            return last

        def check(found: Tensor) -> None:
            if not (error := (found - wanted).norm() / wanted.norm()) < MOST_ERROR:
                raise WrongResultError(f"the error is {error:.2f}")

        return Trial(call, copies, check, 1 if rows > 512 else 6)

    return [time_trials([prepare(rows)])[0] for rows in all_rows]


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 16, 128, 512, 4096])
    flags, worker = start_worker(parser)
    contenders = ["qgemm", *["Humming"] * bool(importlib.util.find_spec("humming"))]
    cases = [(each, pair) for each in contenders for pair in PAIRS]
    compile_ahead(compile_for, [(*case, *shape, flags.rows) for case in cases for shape in LAYER])
    print(f"{worker.hardware}; microseconds")
    print(f"{'M':32}", *(f"{rows:8}" for rows in flags.rows))
    status = 0
    for contender, pair in [("bf16", ("", None)), *cases]:
        title = f"{contender:8}{' x '.join(filter(None, pair)):24}"
        found = worker.run(measure, contender, pair, flags.rows)
        cells = (
            [f"FAILED: {found}"] if isinstance(found, str) else [f"{1e6 * t:8.1f}" for t in found]
        )
        print(title, *cells, flush=True)
        status |= isinstance(found, str)
    return status


if __name__ == "__main__":
    sys.exit(main())
