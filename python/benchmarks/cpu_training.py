"""Times a linear layer's forward and backward passes on one thread, against PyTorch's in f32.

The backward pass gives the gradient of the input, as under LoRA. Each time is the least of several,
in milliseconds of CPU time, and each gradient is checked against the dequantized weights.
"""

import argparse
import math
import time

import torch

import qgemm as qg
import qgemm.torch as qt
from common import Shape, WrongResultError, add_shape_flags, list_shapes

FORMATS = ("int4_g128", "nf4", "q4_k", "mxfp4", "fp8_128x128")


def time_passes(layer: torch.nn.Module, shape: Shape, repeats: int) -> tuple[float, float]:
    """Return the times of the two passes."""
    x = torch.randn(shape.m, shape.k, requires_grad=True)
    gradient, forward, backward = torch.randn(shape.m, shape.n), math.inf, math.inf
    for _ in range(1 + repeats):
        start = time.process_time()
        y = layer(x)
        middle = time.process_time()
        (found,) = torch.autograd.grad(y, x, gradient)
        backward = min(backward, time.process_time() - middle)
        forward = min(forward, middle - start)
    wanted = gradient @ layer.weight
    if (found - wanted).norm() > 2**-18 * wanted.norm():
        raise WrongResultError(f"the gradient of {layer} is wrong")
    return 1e3 * forward, 1e3 * backward


def main() -> None:
    """Print a line for each shape and format."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_shape_flags(parser, [16, 512])
    parser.add_argument("--repeats", type=int, default=5)
    flags = parser.parse_args()
    torch.set_num_threads(1)
    qg.set_num_threads(1)
    print(f"{'MxNxK':16}{'format':14}{'forward':>9}{'backward':>9}{'both, against f32':>19}")
    for shape in list_shapes(flags, [(2048, 2048)]):
        plain = torch.nn.Linear(shape.k, shape.n, bias=False).requires_grad_(False)
        layers = {"f32": plain} | {f: qt.Linear(qg.quantize(plain.weight, f)) for f in FORMATS}
        times = {name: time_passes(layer, shape, flags.repeats) for name, layer in layers.items()}
        for name, (forward, backward) in times.items():
            speed = sum(times["f32"]) / (forward + backward)
            print(f"{shape!s:16}{name:14}{forward:9.2f}{backward:9.2f}{speed:18.2f}x")


if __name__ == "__main__":
    main()
