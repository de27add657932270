"""Prints how right and how fast qgemm's products are on this GPU: ``python -m qgemm.report``.

It needs PyTorch for the GPU's memory. With a target such as ``simulate:sm_100a`` it needs no GPU,
and times nothing. The exit status is 1 if anything is wrong.
"""

import argparse
import os
import statistics
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import qgemm as qg

_PROVEN_SCHEDULE = "v1:instruction=mma.sync"
_CALLS_IN_GRAPH, _REPLAYS = 8, 5


class _Pair(NamedTuple):
    """The formats of the activations and of the weights."""

    lhs: str
    rhs: str
    scale_layout: str | None = None

    def __str__(self) -> str:
        return f"{self.lhs} x {self.rhs}" + (f", {self.scale_layout}" if self.scale_layout else "")

    def quantize(self, x: Any, is_rhs: bool, target: str) -> Any:
        """Return one side in its format."""
        name = self.rhs if is_rhs else self.lhs
        if name == "bf16":
            return x
        options: dict[str, Any] = {"scale_layout": self.scale_layout} if self.scale_layout else {}
        return qg.quantize(x, name, target=target, **options)


_PAIRS = (
    _Pair("bf16", "bf16"),
    _Pair("fp8_row", "fp8_row"),
    _Pair("fp8_1x128", "fp8_128x128"),
    _Pair("int8_row", "int8_row"),
    _Pair("mxfp8", "mxfp8"),
    _Pair("mxfp6_e3m2", "mxfp6_e2m3"),
    _Pair("mxfp8", "mxfp4"),
    _Pair("mxfp4", "mxfp4"),
    _Pair("nvfp4", "nvfp4", "128x4"),
)


class _Host:
    """For the simulator, which takes the host's arrays."""

    name = "the simulator"

    def put(self, x: np.ndarray) -> Any:
        """Return bf16 values where the target reads them."""
        return x

    def get(self, result: Any) -> np.ndarray:
        """Return a result on the host."""
        return np.asarray(result)

    def time(self, call: Callable[[], Any]) -> float | None:
        """Return the microseconds of one call, if that can be measured."""
        return None


class _Gpu(_Host):
    """PyTorch's current GPU."""

    def __init__(self) -> None:
        try:
            import torch
        except ImportError:
            raise qg.Error("a report on a GPU needs PyTorch") from None
        if not torch.cuda.is_available():
            raise qg.Error("PyTorch finds no GPU")
        self._torch = torch
        major, minor = torch.cuda.get_device_capability()
        self.name = f"{torch.cuda.get_device_name()} (sm_{major}{minor}, CUDA {torch.version.cuda})"

    def put(self, x: np.ndarray) -> Any:
        """Return bf16 values where the target reads them."""
        return self._torch.from_numpy(x.view(np.int16)).cuda().view(self._torch.bfloat16)

    def get(self, result: Any) -> np.ndarray:
        """Return a result on the host."""
        return np.asarray(result.cpu())

    def time(self, call: Callable[[], Any]) -> float | None:
        """Return the median over replays of a CUDA graph."""
        cuda: Any = self._torch.cuda
        call()
        graph = cuda.CUDAGraph()
        with cuda.graph(graph):
            for _ in range(_CALLS_IN_GRAPH):
                call()
        times: list[float] = []
        for _ in range(_REPLAYS):
            start, stop = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
            start.record()
            graph.replay()
            stop.record()
            stop.synchronize()
            times.append(start.elapsed_time(stop) * 1000 / _CALLS_IN_GRAPH)
        return statistics.median(times)


def _sample(count: int) -> np.ndarray:
    """Return at most 256 indices, which fall on every part of a tile, and on both edges."""
    chosen = np.random.default_rng(count).permutation(count)[:254]
    return np.unique(np.concatenate([chosen, [0, count - 1]]))


def _get_values(machine: _Host, x: np.ndarray, side: Any, rows: np.ndarray, target: str) -> Any:
    """Return those rows of what a side stands for, in f64."""
    values = machine.get(qg.dequantize(side, target=target)) if isinstance(side, qg.QTensor) else x
    return values[rows].astype(np.float64)


def _report_pair(
    machine: _Host, pair: _Pair, x: np.ndarray, weight: np.ndarray, options: argparse.Namespace
) -> bool:
    """Print a line for each number of rows, and return whether all are right."""
    target, (n, k) = options.target, weight.shape
    w = pair.quantize(machine.put(weight), True, target)
    columns = _sample(n)
    w_values = _get_values(machine, weight, w, columns, target)
    are_right = True
    for m in options.rows:
        a, rows = pair.quantize(machine.put(x[:m]), False, target), _sample(m)
        a_values = _get_values(machine, x, a, rows, target)
        exact = a_values @ w_values.T
        # No format's own rounding is in this, since the values are the quantized ones.
        bound = 2**-10 * (np.abs(a_values) @ np.abs(w_values).T)
        line = f"{pair!s:26}{m:6}"
        for schedule in (None, _PROVEN_SCHEDULE):

            def call(a: Any = a, schedule: str | None = schedule) -> Any:
                return qg.matmul(a, w, target=target, schedule=schedule)

            errors = machine.get(call())[np.ix_(rows, columns)] - exact
            is_right = bool((np.abs(errors) <= bound).all())
            are_right &= is_right
            time = machine.time(call)
            line += f"{'right' if is_right else 'WRONG':>9}"
            line += f"{np.linalg.norm(errors) / np.linalg.norm(exact):9.1e}"
            line += f"{time:9.1f}{2e-6 * m * n * k / time:8.0f}" if time else f"{'-':>9}{'-':>8}"
        print(line, flush=True)
    return are_right


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError(f"{text} is not positive")
        return int(text)

    parser = argparse.ArgumentParser(prog="python -m qgemm.report", description=__doc__)
    parser.add_argument("--target", default="cuda", help="a GPU's target, or simulate:TARGET")
    parser.add_argument("--rows", type=count, nargs="+", default=[16, 4096], help="each M")
    parser.add_argument("--size", type=count, default=4096, help="N and K")
    parser.add_argument("--only", default="", help="the formats whose names contain this")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> int:
    """Print the report, and return the exit status."""
    options = _parse(arguments)
    # Even instructions that have run on other cards of this kind.
    os.environ["QGEMM_SELF_CHECK"] = "all"
    is_simulated = options.target.startswith("simulate:")
    try:
        machine = _Host() if is_simulated else _Gpu()
    except qg.Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    random = np.random.default_rng(0)
    x, weight = (
        random.standard_normal((rows, options.size), np.float32).astype(ml_dtypes.bfloat16)
        for rows in (max(options.rows), options.size)
    )
    print(f"qgemm {qg.__version__}, target {options.target}, on {machine.name}")
    print(f"N = K = {options.size}, f32 results, and the same operands in every call")
    print(f"{'':32}{'as chosen':>35}{'with mma.sync':>35}")
    print(f"{'formats':26}{'M':>6}" + f"{'result':>9}{'error':>9}{'us':>9}{'TFLOPS':>8}" * 2)

    is_right = True
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for pair in (pair for pair in _PAIRS if options.only in str(pair)):
            try:
                is_right &= _report_pair(machine, pair, x, weight, options)
            # PyTorch reports a kernel's fault as a RuntimeError.
            except (qg.Error, RuntimeError) as error:
                print(f"{pair!s:26} FAILED: {error}", flush=True)
                is_right = False
    notes = list(dict.fromkeys(str(warning.message) for warning in caught))
    has_failed = any("self-check" in note for note in notes)
    print("self-checks:", "not run" if is_simulated else "FAILED" if has_failed else "none failed")
    for note in notes:
        print(note)
    return 0 if is_right and not has_failed else 1


if __name__ == "__main__":
    sys.exit(main())
