"""What the tests of grouped products share."""

import itertools
from typing import NamedTuple

import numpy as np

import oracle
from oracle import F32


class Side(NamedTuple):
    """An operand on a machine, and the values that it stands for."""

    tensor: object
    values: np.ndarray


def quantized(machine, shape, format, seed=0, recipe=None):
    """A random matrix or stack of matrices, quantized by the oracle."""
    *stack, rows, columns = shape
    parts = [
        oracle.quantize(oracle.gaussian(rows, columns, seed + i) * F32(i + 1), recipe or format)
        for i in range(*stack or [1])
    ]

    def join(read):
        arrays = [read(part) for part in parts]
        return None if arrays[0] is None else np.stack(arrays) if stack else arrays[0]

    tensor = machine.wrap(
        join(lambda part: part.data),
        join(lambda part: part.scale),
        format,
        shape=shape,
        global_scale=join(lambda part: part.global_scale),
    )
    return Side(tensor, join(lambda part: part.values()))


def ends_of(machine, sizes):
    return machine.put(np.cumsum(sizes, dtype=np.int32))


def spans_of(sizes):
    return [slice(*pair) for pair in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def assert_ragged(machine, found, a, w, sizes, rest=0):
    for span, expert in zip(spans_of(sizes), w, strict=True):
        oracle.assert_product(found[span], a[span], expert, machine.runs_gpu_code)
    np.testing.assert_array_equal(found[sum(sizes) :], rest)


def assert_masked(machine, found, a, w, counts, rest=0):
    for result, rows, expert, count in zip(found, a, w, counts, strict=True):
        oracle.assert_product(result[:count], rows[:count], expert, machine.runs_gpu_code)
        np.testing.assert_array_equal(result[count:], rest)
