"""Times the products of fine-tuning on a GPU, by the method of gpu_fp8.py.

First come a linear layer's forward and backward passes together, against PyTorch's in bf16, and
against bitsandbytes' NF4 if that can be imported. The backward pass gives the input's gradient, as
under LoRA. Then comes the weight's gradient in block FP8, with the quantizing of both operands.
"""

import argparse
import importlib.util
import sys

import torch

import qgemm as qg
import qgemm.torch as qt
from common import Shape, add_shape_flags, check_product, list_shapes
from gpu_common import Tensor, Trial, draw, time_trials
from gpu_formats import make_operand
from gpu_workers import compile_ahead, start_worker

LAYERS = ("bf16", "int4_g128", "nf4", "mxfp4", "fp8_128x128")
WEIGHT_GRADIENTS = ("bf16", "fp8_1x128")


def make_layer(name: str, weight: Tensor) -> tuple[torch.nn.Module, Tensor]:
    """Return a frozen layer, and the values of its weight."""
    n, k = weight.shape
    if name == "bf16":
        plain = torch.nn.Linear(k, n, bias=False, device="meta")
        plain.weight = torch.nn.Parameter(weight, requires_grad=False)
        return plain, weight
    if name == "bitsandbytes":
        peer = importlib.import_module(name)
        theirs = peer.nn.LinearNF4(k, n, bias=False, compute_dtype=torch.bfloat16)
        theirs.weight = peer.nn.Params4bit(weight.cpu(), requires_grad=False, quant_type="nf4")
        theirs.cuda()
        return theirs, peer.functional.dequantize_4bit(theirs.weight, theirs.weight.quant_state)
    w = make_operand(weight, name)
    return qt.Linear(w), qg.dequantize(w)


def judge(found: Tensor, lhs: Tensor, rhs: Tensor, error: float) -> None:
    """Check ``lhs @ rhs``, whose terms may each be off by `error` of themselves."""
    lhs, rhs = lhs.double(), rhs.double()
    check_product(found.double(), lhs @ rhs, error * (lhs.abs() @ rhs.abs()), frobenius=error)


def time_layer(shape: Shape, name: str) -> float:
    """Return the seconds of both passes."""
    layer, weight = make_layer(name, draw(shape.n, shape.k))
    x, gradient = draw(shape.m, shape.k), draw(shape.m, shape.n)

    def call(_: int) -> Tensor:
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(layer(leaf), leaf, gradient)[0]

    return time_trials([Trial(call, 1, lambda found: judge(found, gradient, weight, 2**-8))])[0]


def time_weight_gradient(shape: Shape, name: str) -> float:
    """Return the seconds of that product."""
    x, gradient = draw(shape.m, shape.k), draw(shape.m, shape.n)

    def call(_: int) -> Tensor:
        if name == "bf16":
            return gradient.T @ x
        return qg.weight_gradient(gradient, x, quantize=name, out_dtype="bf16")

    error = 2**-8 if name == "bf16" else 2**-4
    return time_trials([Trial(call, 1, lambda found: judge(found, gradient.T, x, error))])[0]


def compile_for(shape: Shape, name: str) -> None:
    """Make the calls once."""
    (time_layer if name in LAYERS else time_weight_gradient)(shape, name)


def main() -> int:
    """Print a line for each shape and format."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_shape_flags(parser, [4096])
    flags, worker = start_worker(parser)
    shapes = list_shapes(flags, [(12288, 4096), (4096, 12288)])
    compile_ahead(compile_for, [(s, name) for s in shapes for name in (*LAYERS[1:], "fp8_1x128")])
    layers = (*LAYERS, *["bitsandbytes"] * bool(importlib.util.find_spec("bitsandbytes")))
    print(f"{worker.hardware}; microseconds, and speed over bf16")
    status = 0
    for shape in shapes:
        for measure, names in ((time_layer, layers), (time_weight_gradient, WEIGHT_GRADIENTS)):
            times = {}
            for name in names:
                time = times[name] = worker.run(measure, shape, name)
                title, base = f"{shape!s:18}{measure.__name__[5:]:17}{name:14}", times["bf16"]
                if isinstance(time, str) or isinstance(base, str):
                    print(title, "FAILED:", time, flush=True)
                    status = 1
                else:
                    print(f"{title}{1e6 * time:8.1f}{base / time:6.2f}x", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
