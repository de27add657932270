"""Codes that share bytes, lowest bits first, along an array's last axis."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import Error

Stored = NDArray[Any]


def split_bits(packed: Stored, bits: int) -> Stored:
    """Return a byte for each code in an array of any integers."""
    stored = np.ascontiguousarray(packed).view(np.uint8)
    codes = np.stack([(stored >> shift) & (2**bits - 1) for shift in range(0, 8, bits)], axis=-1)
    return codes.reshape(*stored.shape[:-1], stored.shape[-1] * 8 // bits)


def join_bits(
    codes: Stored, bits: int, copy: Callable[[Stored], Stored] = np.ndarray.copy
) -> Stored:
    """Return the bytes that hold the codes, with zeros after the last.

    Another library's array needs that library's `copy`.
    """
    count = 8 // bits
    packed = copy(codes[..., ::count])
    for position in range(1, count):
        part = codes[..., position::count]
        packed[..., : part.shape[-1]] |= part << (position * bits)
    return packed


def make_signed(codes: Stored) -> Stored:
    """Return unsigned bytes less 128. qgemm's int8 has no unsigned form."""
    signed: Stored = (codes ^ 0x80).view(np.int8)
    return signed


def check_ternary(packed: Stored) -> None:
    """Check that bytes hold only the 2-bit codes 0, 1 and 2."""
    if (packed & (packed >> 1) & 0x55).any():
        raise Error("it holds the code 3, but ternary weights have only 0, 1 and 2")
