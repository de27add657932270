"""Times the products of fine-tuning on a GPU, by the method of gpu_fp8.py.

First come a linear layer's forward and backward passes together, against PyTorch's in bf16, and
against bitsandbytes' NF4 if that can be imported. The backward pass gives the input's gradient, as
under LoRA. Then comes the weight's gradient from bf16 operands, as they are or with the quantizing
of both. Last is its FP8 product alone, into f32, against DeepGEMM's if that can be imported.
DeepGEMM adds to its result, and qgemm overwrites it.

With --groups there is no layer, and each group has from a half to one and a half times M rows.
"""

import argparse
import importlib.util
import itertools
import sys
from collections.abc import Callable

import torch

import qgemm as qg
import qgemm.torch as qt
from common import Shape, add_shape_flags, check_product, list_shapes
from gpu_common import BLOCK, Tensor, Trial, draw, random_fp8, time_trials, to_m_major
from gpu_formats import make_operand
from gpu_workers import compile_ahead, start_worker

LAYERS = ("bf16", "int4_g128", "nf4", "mxfp4", "fp8_128x128")
WEIGHT_GRADIENTS = ("bf16", "unquantized", "fp8_1x128")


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


def time_layer(shape: Shape, _groups: int, name: str) -> float:
    """Return the seconds of both passes."""
    layer, weight = make_layer(name, draw(shape.n, shape.k))
    x, gradient = draw(shape.m, shape.k), draw(shape.m, shape.n)

    def call(_: int) -> Tensor:
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(layer(leaf), leaf, gradient)[0]

    return time_trials([Trial(call, 1, lambda found: judge(found, gradient, weight, 2**-8))])[0]


def list_sizes(rows: int, groups: int) -> list[int]:
    """Return each group's rows. DeepGEMM needs multiples of a block."""
    if groups == 1:
        return [rows]
    shares = (0.5 + (i * 0.618 % 1) for i in range(groups))
    return [max(round(rows * share / BLOCK), 1) * BLOCK for share in shares]


def time_weight_gradient(shape: Shape, groups: int, name: str) -> float:
    """Return the seconds of that product."""
    sizes = list_sizes(shape.m, groups)
    x, gradient = draw(sum(sizes), shape.k), draw(sum(sizes), shape.n)
    offsets = torch.tensor([*itertools.accumulate(sizes)], dtype=torch.int32)
    on_gpu, format = offsets.cuda(), None if name == "unquantized" else name

    def call(_: int) -> Tensor:
        if name == "bf16":
            return torch._grouped_mm(gradient.T, x, on_gpu) if groups > 1 else gradient.T @ x
        ends = offsets if groups > 1 else None
        return qg.weight_gradient(gradient, x, offsets=ends, quantize=format, out_dtype="bf16")

    def check(found: Tensor) -> None:
        results = found.reshape(groups, shape.n, shape.k)
        for each, lhs, rhs in zip(results, gradient.split(sizes), x.split(sizes), strict=True):
            judge(each, lhs.T, rhs, 2**-4 if name == "fp8_1x128" else 2**-8)

    return time_trials([Trial(call, 1, check)])[0]


def prepare_deepgemm(sides: list[list[tuple[Tensor, ...]]], out: Tensor) -> Callable[[], None]:
    """Return a call that adds each group's product to `out`."""
    peer = importlib.import_module("deep_gemm")
    peer.set_pdl(True)
    scales = [to_m_major(torch.cat([each[1] for each in side], 1)) for side in sides]
    if len(out) == 1:
        lhs, rhs = ((side[0][0], scale) for side, scale in zip(sides, scales, strict=True))
        return lambda: peer.fp8_gemm_nt(lhs, rhs, out[0], c=out[0], recipe=(1, 1, BLOCK))
    data = [torch.cat([each[0].flatten() for each in side]) for side in sides]
    sizes = [each[0].shape[1] for each in sides[0]]
    on_gpu = torch.tensor(sizes, dtype=torch.int32, device="cuda")
    lhs, rhs = zip(data, scales, strict=True)
    return lambda: peer.k_grouped_fp8_gemm_nt_contiguous(lhs, rhs, out, sizes, on_gpu, out)


def time_product(shape: Shape, groups: int, name: str) -> float:
    """Return the seconds of the weight's gradient from operands that are quantized already."""
    sizes = list_sizes(shape.m, groups)
    sides = [[random_fp8(rows, size, 1, 1.0) for size in sizes] for rows in (shape.n, shape.k)]
    if name == "deep_gemm":
        out = torch.zeros(groups, shape.n, shape.k, device="cuda")
        accumulate = prepare_deepgemm(sides, out)
        accumulate()
        results = out.clone()

        def call(_: int) -> Tensor:
            accumulate()
            return out
    else:
        lhs, rhs = (
            [qg.QTensor(data, to_m_major(scale), "fp8_1x128") for data, scale, _ in side]
            for side in sides
        )
        results = []

        def call(_: int) -> Tensor:
            if groups > 1:
                results[:] = qg.grouped_matmul(lhs, rhs, out_dtype="f32")
            else:
                results[:] = [qg.matmul(lhs[0], rhs[0], out_dtype="f32")]
            return results[-1]

    def check(_: Tensor) -> None:
        for found, first, second in zip(results, *sides, strict=True):
            judge(found, first[2], second[2].T, 2**-10)

    return time_trials([Trial(call, 1, check)])[0]


def compile_for(measure: Callable[..., float], *arguments: object) -> None:
    """Make the calls once."""
    measure(*arguments)


def main() -> int:
    """Print a line for each shape and format."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_shape_flags(parser, [4096])
    parser.add_argument("--groups", type=int, default=1, help="the number of experts")
    flags, worker = start_worker(parser)
    shapes = list_shapes(flags, [(12288, 4096), (4096, 12288)])

    def find(peer: str) -> tuple[str, ...]:
        return (peer,) if importlib.util.find_spec(peer) else ()

    tables = [
        *[(time_layer, (*LAYERS, *find("bitsandbytes")))] * (flags.groups == 1),
        (time_weight_gradient, WEIGHT_GRADIENTS),
        (time_product, (*find("deep_gemm"), "qgemm")),
    ]
    cases = [(shape, measure, names) for shape in shapes for measure, names in tables]
    compile_ahead(
        compile_for,
        [(f, shape, flags.groups, name) for shape, f, names in cases for name in names],
    )
    print(f"{worker.hardware}; microseconds, and speed over the first of each kind")
    status = 0
    for shape, measure, names in cases:
        times = {}
        for name in names:
            time = times[name] = worker.run(measure, shape, flags.groups, name)
            title, base = f"{shape!s:18}{measure.__name__[5:]:17}{name:14}", times[names[0]]
            if isinstance(time, str):
                print(title, "FAILED:", time, flush=True)
                status = 1
            else:
                speed = "" if isinstance(base, str) else f"{base / time:6.2f}x"
                print(f"{title}{1e6 * time:8.1f}{speed}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
