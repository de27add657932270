"""Number types, by their names in formats, in IR and in array libraries."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._native import Error


class NumberType(NamedTuple):
    """The type of an element or a scale."""

    ir: str
    #: What NumPy, ml_dtypes and PyTorch call it.
    dtype: str
    bits: int
    #: The largest value that quantizing aims at.
    largest: float = 0.0
    #: For floating-point elements.
    mantissa_bits: int | None = None
    #: The bits of each code that are stored apart, above those that the other fields describe.
    high_bits: int = 0


WIDE = {
    "f32": NumberType("f32", "float32", 32),
    "bf16": NumberType("bf16", "bfloat16", 16),
    "f16": NumberType("f16", "float16", 16),
}

ELEMENTS = {
    "e4m3": NumberType("f8E4M3FN", "float8_e4m3fn", 8, 448.0, 3),
    "e5m2": NumberType("f8E5M2", "float8_e5m2", 8, 57344.0, 2),
    "e4m3fnuz": NumberType("f8E4M3FNUZ", "float8_e4m3fnuz", 8, 240.0, 3),
    "e5m2fnuz": NumberType("f8E5M2FNUZ", "float8_e5m2fnuz", 8, 57344.0, 2),
    "e3m2": NumberType("f6E3M2FN", "float6_e3m2fn", 6, 28.0, 2),
    "e2m3": NumberType("f6E2M3FN", "float6_e2m3fn", 6, 7.5, 3),
    "e2m1": NumberType("f4E2M1FN", "float4_e2m1fn", 4, 6.0, 1),
    "int8": NumberType("i8", "int8", 8, 127.0),
    "int4": NumberType("i4", "int4", 4, 7.0),
    # No library has a dtype for these codes.
    "int6": NumberType("i4", "uint8", 4, 31.0, high_bits=2),
    "int5": NumberType("i4", "uint8", 4, 15.0, high_bits=1),
    "int3": NumberType("i2", "uint8", 2, 3.0, high_bits=1),
    "int2": NumberType("i2", "uint8", 2, 1.0),
    "ternary": NumberType("i2", "uint8", 2, 1.0),
}

#: The integers by which a sub-block multiplies its block's scale and minimum.
SUB_SCALES = {"int8": ELEMENTS["int8"], "uint4": NumberType("i4", "uint8", 4, 15.0)}

SCALES = WIDE | {"e4m3": ELEMENTS["e4m3"], "e8m0": NumberType("f8E8M0FNU", "float8_e8m0fnu", 8)}

#: The dtype of each element type that can cross a function's boundary.
DTYPE_OF_IR = {kind.ir: kind.dtype for kind in (SCALES | ELEMENTS).values() if kind.bits >= 8} | {
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f64": "float64",
}


@functools.cache
def name_dtype(dtype: Any) -> str:
    """Spell any library's dtype as NumPy would. A foreign byte order gives a name like ``>f4``."""
    return str(dtype).removeprefix("torch.")


def find_wide(what: str, dtype: object) -> NumberType:
    """Find f32, bf16 or f16 by that name, by its dtype in any library, or by its scalar type."""
    name = str(dtype).removeprefix("torch.")
    if isinstance(dtype, type):
        name = (
            dtype.__name__ if issubclass(dtype, np.generic) else str(getattr(dtype, "dtype", name))
        )
    for short, kind in WIDE.items():
        if name in (short, kind.dtype):
            return kind
    raise Error(f"{what} is {name}, but must be f32, bf16 or f16")
