"""Times the host's share of warm calls, on products too small for their kernels to matter.

Contenders take turns, and each one's best batch counts. A batch is too short to fill a GPU's queue.
"""

import argparse
import functools
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import qgemm as qg
import qgemm.torch as qt

CALLS = 100

Contenders = dict[str, Callable[[], object]]


def list_for_numpy(size: int) -> Contenders:
    """Return the calls on NumPy's arrays."""
    x, values = np.ones((1, size), np.float32), np.ones((size, size), np.float32)
    w, transposed, y = qg.prepack(qg.quantize(values, "int8_row")), values.T, np.empty_like(x)
    return {
        "np.matmul, out=": lambda: np.matmul(x, transposed, out=y),
        "qg.matmul on NumPy, out=": lambda: qg.matmul(x, w, quantize="int8_row", out=y),
    }


def list_for_torch(size: int, device: torch.device) -> Contenders:
    """Return the calls on PyTorch's tensors."""
    dtype = torch.float32 if device.type == "cpu" else torch.bfloat16
    plain = torch.nn.Linear(size, size, bias=False, device=device, dtype=dtype)
    x = torch.ones(1, 1, size, device=device, dtype=dtype)
    contenders: Contenders = {"nn.Linear": functools.partial(plain, x)}
    for format in ("int4_g128", "fp8_128x128"):
        layer: Any = qt.Linear(qg.quantize(plain.weight, format))
        contenders[f"qt.Linear, {format}"] = functools.partial(layer, x)
    a, w = qg.quantize(x[0], "fp8_1x128"), qg.prepack(qg.quantize(plain.weight, "fp8_128x128"))
    y = torch.empty_like(x[0])
    contenders["qg.matmul, out="] = lambda: qg.matmul(a, w, out=y)
    contenders["qg.matmul"] = lambda: qg.matmul(a, w, out_dtype=dtype)
    return contenders


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--size", type=int, help="N and K (default: 64, or 1024 on a GPU)")
    parser.add_argument("--rounds", type=int, default=100)
    flags = parser.parse_args()
    is_cpu = flags.device.type == "cpu"
    size = flags.size or (64 if is_cpu else 1024)
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    contenders = list_for_torch(size, flags.device) | (list_for_numpy(size) if is_cpu else {})
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(flags.rounds):
        for name, call in contenders.items():
            call()
            if not is_cpu:
                torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            best[name] = min(best[name], (time.perf_counter() - start) / CALLS)
    for name, seconds in best.items():
        print(f"{name:28} {seconds * 1e6:6.1f} us")


if __name__ == "__main__":
    main()
