"""Shows how a call's time and memory grow with ten times the rows, and ten times the groups.

Each call quantizes bf16 activations, and multiplies them by block FP8 weights. Time is the best of
a few calls. Memory is the most that one allocates, for its result and its workspace.
"""

import argparse
import functools
import importlib
import timeit
import tracemalloc
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

import qgemm as qg

ROWS = [1000, 10_000, 100_000]
GROUPS = [40, 400, 4000]
GROUP_ROWS = 16


class _Cpu:
    """NumPy's arrays."""

    size = 256

    def random(self, *shape: int) -> Any:
        """Return normal bf16 numbers."""
        return (
            np.random.default_rng(0).standard_normal(shape, np.float32).astype(ml_dtypes.bfloat16)
        )

    def place(self, array: np.ndarray[Any, Any]) -> Any:
        """Return the array on this device."""
        return array

    def measure(self, call: Callable[[], object]) -> tuple[float, int]:
        """Return the seconds and the bytes of one call."""
        seconds = min(timeit.repeat(call, number=1, repeat=6))
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds, peak


class _Gpu:
    """PyTorch's tensors, with the same methods."""

    size = 1024

    def __init__(self) -> None:
        self.torch = importlib.import_module("torch")

    def random(self, *shape: int) -> Any:
        return self.torch.randn(shape, dtype=self.torch.bfloat16, device="cuda")

    def place(self, array: np.ndarray[Any, Any]) -> Any:
        return self.torch.from_numpy(array).cuda()

    def measure(self, call: Callable[[], object]) -> tuple[float, int]:
        cuda = self.torch.cuda
        seconds = min(timeit.repeat(lambda: (call(), cuda.synchronize()), number=1, repeat=6))
        cuda.reset_peak_memory_stats()
        before = cuda.memory_allocated()
        call()
        return seconds, cuda.max_memory_allocated() - before


def main() -> None:
    """Print a row for each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    device = _Cpu() if parser.parse_args().device == "cpu" else _Gpu()
    size = device.size
    print(f"N = K = {size}")

    def report(label: str, multiply: Callable[..., object], rows: int, *experts: int) -> None:
        w = qg.prepack(qg.quantize(device.random(*experts, size, size), "fp8_128x128"))
        call = functools.partial(multiply, device.random(rows, size), w, quantize="fp8_1x128")
        seconds, peak = device.measure(call)
        print(f"{label:24} {seconds * 1e3:9.3f} ms {peak / 1e6:9.2f} MB", flush=True)

    for rows in ROWS:
        report(f"{rows} rows", qg.matmul, rows)
    for groups in GROUPS:
        ends = device.place(np.arange(1, groups + 1, dtype=np.int32) * GROUP_ROWS)
        multiply = functools.partial(qg.grouped_matmul, offsets=ends)
        report(f"{groups} groups of {GROUP_ROWS} rows", multiply, groups * GROUP_ROWS, groups)


if __name__ == "__main__":
    main()
