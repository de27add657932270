"""Times a `transformers` MLP on a GPU, in bf16 and after `qgemm.torch.convert`.

A shape is tokens x intermediate size x hidden size, and the standard one is Qwen3-8B's. Both take
and give bf16, so quantizing the activations is timed. They take turns, for 3 rounds of 9 replays of
a CUDA graph, and a time is the median. The graph's calls rotate through 200 MB of weights. The
result of the last replay is checked against f32. The exit status is 1 if any case failed.
"""

import argparse
import copy
import sys
from typing import Any

import torch
import transformers
from transformers.models.qwen3.modeling_qwen3 import Qwen3MLP

import qgemm as qg
import qgemm.torch
from common import Shape, Table, WrongResultError, add_shape_flags, list_shapes
from gpu_common import Tensor, Trial, count_copies, start_worker, time_trials

STANDARD_WEIGHTS = [(12288, 4096)]
STANDARD_ROWS = [16, 4096]
ROUNDS = 3
#: E4M3 rounds by 2.7% in the mean. The input counts twice, in gate and up, and the hidden once.
FP8_ERROR, BF16_ERROR = 2**-4, 2**-7


def prepare(mlp: Any, x: Tensor, weights: list[Tensor], error: float) -> Trial:
    """Return a trial that must give the result of these weights, within a Frobenius error."""
    size = sum(each.nbytes for each in (*mlp.parameters(), *mlp.buffers()))
    copies = [copy.deepcopy(mlp) for _ in range(count_copies(size))]
    gate, up, down = (weight.float() for weight in weights)
    exact = (torch.nn.functional.silu(x.float() @ gate.T) * (x.float() @ up.T)) @ down.T

    def check(result: Tensor) -> None:
        # Row by row, so that one bad tile shows.
        worst = float(((result - exact).norm(dim=1) / exact.norm(dim=1)).max())
        if not worst <= error:
            raise WrongResultError(f"the error of a row is {worst:.1e}")

    return Trial(lambda i: copies[i](x), len(copies), check)


def measure(shape: Shape, format: str) -> list[float]:
    """Return the seconds of one call in bf16, and of one in the format."""
    torch.manual_seed(0)
    with torch.device("cuda"), torch.no_grad():
        config = transformers.Qwen3Config(intermediate_size=shape.n, hidden_size=shape.k)
        mlp, x = Qwen3MLP(config).bfloat16(), torch.randn(shape.m, shape.k).bfloat16()
        theirs = prepare(mlp, x, list(mlp.parameters()), BF16_ERROR)
        qgemm.torch.convert(mlp, format, progress=False)
        layers = (mlp.gate_proj, mlp.up_proj, mlp.down_proj)
        ours = prepare(mlp, x, [qg.dequantize(each.weight) for each in layers], FP8_ERROR)
    with torch.no_grad():
        return time_trials([theirs, ours], ROUNDS)


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_shape_flags(parser, STANDARD_ROWS)
    parser.add_argument("--format", nargs="+", default=["fp8_128x128"], help="of the weights")
    flags, worker = start_worker(parser)
    print(f"{worker.hardware}, transformers {transformers.__version__}")
    table = Table(flags.format, ["bf16"], "TFLOP/s", 1e12)
    for shape in list_shapes(flags, STANDARD_WEIGHTS):
        for format in flags.format:
            outcome = worker.run(measure, shape, format)
            seconds: dict[str, float | str] = (
                {format: outcome}
                if isinstance(outcome, str)
                else {"bf16": outcome[0], format: outcome[1]}
            )
            table.add(str(shape), 3 * shape.operations, seconds)
    return table.finish()


if __name__ == "__main__":
    sys.exit(main())
