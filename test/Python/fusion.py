"""What the tests of epilogues share."""

import math
import subprocess
from typing import NamedTuple

import numpy as np

import oracle
from machine import find_tool
from oracle import F32, PRESETS
from qgemm import _native
from qgemm._ops import fused_matmul
from qgemm._runtime.cache import kernels


class Exact(NamedTuple):
    """A quantized matrix whose products with another such have the same bits on every target."""

    tensor: object
    values: np.ndarray

    def times(self, w):
        product = self.values @ w.values.T
        assert np.array_equal(product, product.astype(F32))
        return product.astype(F32)


def exact(machine, rows, columns, format, seed=0, global_scale=None):
    """Small integers, which even FP8 tensor cores add exactly, under power-of-two scales."""
    random, recipe = np.random.default_rng([seed, rows, columns]), PRESETS[format]
    top = 1 if format == "ternary" else 3
    codes = oracle.encode(random.integers(-top, top + 1, (rows, columns)), recipe.element)
    grid = oracle.count_blocks(codes.shape, recipe.block)
    scale = np.exp2(random.integers(-4, -1, grid)).astype(F32)
    matrix = oracle.Quantized(recipe, codes, scale, global_scale and F32(global_scale))
    return Exact(matrix.on(machine, format), matrix.values())


def exact_fp8(machine, rows, columns, depth=200):
    """Activations and weights."""
    return exact(machine, rows, depth, "fp8_1x128"), exact(machine, columns, depth, "fp8_128x128")


def ones(machine, rows, columns, format, scale=1.0, global_scale=None):
    recipe = PRESETS[format]
    codes = oracle.encode(np.ones((rows, columns), F32), recipe.element)
    grid = np.full(oracle.count_blocks(codes.shape, recipe.block), scale, F32)
    grid = grid.astype(oracle.SCALES[recipe.scale])
    return oracle.Quantized(recipe, codes, grid, global_scale and F32(global_scale)).on(
        machine, format
    )


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x.astype(np.float64)))


def silu(x):
    return x * sigmoid(x)


def erf(x):
    return np.vectorize(math.erf, otypes=[np.float64])(x)


def gelu(x):
    return x * (1 + erf(x.astype(np.float64) / math.sqrt(2))) / 2


#: The relative error of `silu` and `sigmoid`: 2^-16 from exp, and less from the ops around it.
SIGMOID_ERROR = 2**-15
#: The error of `gelu` over |x|: half of erf's 2^-19, and less from the ops around it.
GELU_ERROR = 2**-19
#: Covers a quotient that is flushed to zero since its divisor is over 2^126.
FLUSHED = 2**-110


def assert_within(found, wanted, bound):
    assert found.shape == wanted.shape
    wrong = np.argwhere(~(np.abs(found.astype(np.float64) - wanted) <= bound + FLUSHED))
    if len(wrong):
        at = tuple(wrong[0])
        raise AssertionError(f"{len(wrong)} are wrong; {at} is {found[at]}, not {wanted[at]}")


class Compiled:
    """A function that `matmul` wrote for an epilogue, as a launcher that notes its workspace."""

    def __init__(self, source, launch, target, schedule):
        self.source, self._launch, self._target, self._schedule = source, launch, target, schedule

    def __call__(self, arguments, out=None):
        self.workspace = _native.measure_workspace(self._launch, arguments)
        return self._launch(arguments, out)

    def explain(self):
        return explain(self.source, self._target, self._schedule)


def explain(source, target, schedule=None):
    """Return the report on each kernel."""
    command = [find_tool("qgemm-compile"), "-", "--target", target, "--emit", "llvm", "--explain"]
    command += ["--schedule", schedule] if schedule else []
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return f"\n{result.stderr}".split("\nkernel ")[1:]


def count_launches(reports):
    """A kernel with a condition runs instead of the next one, not as well."""
    return sum("\n  when: " not in report for report in reports)


def record_compiled(monkeypatch):
    """Forget all epilogues, and return a list that gains each one that is compiled from now on."""
    compiled, make_launcher = [], fused_matmul.make_own_launcher

    def record(source, device, target, schedule, *others):
        launch = make_launcher(source, device, target, schedule, *others)
        compiled.append(Compiled(source, launch, target, schedule))
        return compiled[-1]

    kernels.clear()
    monkeypatch.setattr(fused_matmul, "make_own_launcher", record)
    return compiled
