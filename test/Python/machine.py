"""Runs qgemm on one target, with NumPy arrays going in and coming out."""

import os
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import memory
import qgemm as qg


def find_tool(name):
    """The wheel's tool if the package came from one, and otherwise the build's."""
    folders = [Path(qg.__file__).parent / "bin", Path(__file__).parents[2] / "build/bin"]
    tool = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    assert tool, f"{name} is not built"
    return tool


def require_back_end(target):
    """Raise, in a build without it, the error for which conftest.py skips a test."""
    qg.prepack(qg.quantize(np.ones((1, 1), np.float32), "int8_row"), target=f"simulate:{target}")


def guarded(array):
    """Copy an array so that its last byte is followed by a page that cannot be touched."""
    copy = memory.allocate(array.nbytes, is_gpu=False).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def to_torch(array, device="cpu"):
    torch = pytest.importorskip("torch")
    tensor = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device=device)
    if array.size:
        data = torch.from_numpy(np.array(array, order="C").reshape(-1).view(np.uint8))
        tensor.view(-1).view(torch.uint8).copy_(data)
    return tensor


def from_torch(tensor):
    torch = pytest.importorskip("torch")
    name = str(tensor.dtype).removeprefix("torch.")
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    bits = tensor.view({1: torch.uint8, 2: torch.int16, 4: torch.int32}[dtype.itemsize])
    return np.array(bits.cpu().numpy(), order="C").view(dtype)


class Machine:
    def __init__(self, target):
        self.target = target
        self.name = target.removeprefix("simulate:").removeprefix("emulate:")
        self.is_gpu = target.startswith("sm_")
        self.runs_gpu_code = self.name.startswith("sm_")

    def put(self, array):
        """Move an array to the target's memory, and let anything else through."""
        if not isinstance(array, np.ndarray):
            return array
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return self.put(array.T).T
        return to_torch(array, "cuda") if self.is_gpu else guarded(array)

    def get(self, array):
        return from_torch(array) if self.is_gpu else array

    def wrap(self, data, scale, format, **options):
        options = {name: self.put(value) for name, value in options.items()}
        return qg.QTensor(self.put(data), self.put(scale), format, **options)

    def quantize(self, x, format, **options):
        return qg.quantize(self.put(x), format, target=self.target, **options)

    def dequantize(self, tensor, dtype="f32"):
        return self.get(qg.dequantize(tensor, dtype, target=self.target))

    def prepack(self, tensor):
        return qg.prepack(tensor, target=self.target)

    def run(self, source, *arrays):
        return self.get(qg.compile(source, self.target)(*map(self.put, arrays)))

    def matmul(self, a, w, dtype=np.float32, **options):
        """Multiply into the middle of an array of NaNs, and check that its border stays so."""
        rows, columns, margin = a.shape[0], w.shape[0], 8
        canvas = self.put(np.full((rows + 2, columns + 2 * margin), np.nan, dtype))
        inside = np.s_[1:-1, margin:-margin]
        qg.matmul(self.put(a), self.put(w), out=canvas[inside], target=self.target, **options)
        canvas = self.get(canvas)
        result = canvas[inside].copy()
        canvas[inside] = np.nan
        assert np.isnan(canvas).all(), "something was written outside the result"
        return result


class GuardedMachine(Machine):
    """Its arrays end at a guard page on a GPU too, where each then takes 2 MiB."""

    def put(self, array):
        placed = super().put(array)
        if not (self.is_gpu and isinstance(array, np.ndarray) and array.size):
            return placed
        pages = memory.allocate(array.nbytes, is_gpu=True).view(placed.dtype)
        return pages.as_strided(placed.shape, placed.stride()).copy_(placed)
