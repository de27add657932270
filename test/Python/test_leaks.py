"""100,000 calls leave nothing behind, in Python's heap or in C's."""

import ctypes
import gc
import itertools
import sys

import numpy as np
import pytest

import qgemm as qg
from capped import IS_SANITIZED

CALLS = 100_000


class MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def measure_memory():
    """Return the bytes that malloc has given out, and Python's count of its own blocks."""
    gc.collect()
    get_info = ctypes.CDLL(None).mallinfo2
    get_info.restype = MallocInfo
    _, _, _, _, mapped, _, _, in_use, _, _ = get_info().counts
    return np.array([mapped + in_use, sys.getallocatedblocks()])


def list_calls():
    x, bias = np.ones((4, 32), np.float32), np.ones(4, np.float32)
    w, stack = qg.quantize(x, "int8_row"), qg.quantize(np.stack([x, x]), "int8_row")
    ends, out, numbers = np.int32([1, 4]), np.empty((4, 8), np.float32)[:, ::2], itertools.count()

    def refused():
        with pytest.raises(qg.Error):
            qg.grouped_matmul(w, stack, offsets=ends[::-1])

    calls = {
        "workspace and copies": lambda: qg.matmul(x[::-1], w, quantize="int8_row", out=out),
        "quantize": lambda: qg.quantize(x, "int8_row"),
        "epilogue": lambda: qg.matmul(w, w, epilogue=lambda acc: acc * next(numbers) + bias.copy()),
        "groups": lambda: qg.grouped_matmul(w, stack, offsets=ends),
        "refusal": refused,
    }
    return calls, (x, bias, ends, out, w.data, stack.data)


@pytest.mark.skipif(IS_SANITIZED, reason="ASan's allocator does not answer mallinfo2")
@pytest.mark.parametrize(
    "name", ["workspace and copies", "quantize", "epilogue", "groups", "refusal"]
)
def test_calls_leak_nothing(name):
    calls, arrays = list_calls()
    for _ in range(100):
        calls[name]()
    before, references = measure_memory(), list(map(sys.getrefcount, arrays))
    for _ in range(CALLS):
        calls[name]()
    bytes_more, blocks_more = measure_memory() - before
    # The least leak in each call would be 32 bytes, or one block.
    assert bytes_more < CALLS
    assert blocks_more < CALLS / 100
    assert list(map(sys.getrefcount, arrays)) == references
