"""The dtype that NumPy would give the result of an operation.

Kernels compute in f32. Where NumPy's result has 16 bits, the tracer rounds to them, as NumPy does.
"""

from collections.abc import Iterable
from typing import Any

from .._formats.number_types import name_dtype

#: A Python number, which takes the dtype of the other operands.
WEAK = "weak"
BOOL = "bool"
NARROW = ("bf16", "f16")

_OF_TYPE = {bool: BOOL, int: WEAK, float: WEAK}
_OF_DTYPE = {"bfloat16": "bf16", "float16": "f16"}


def classify(value: Any) -> str:
    """Return the dtype of a number or an array. Anything wider than 16 bits counts as f32."""
    kind = _OF_TYPE.get(type(value))
    return kind or _OF_DTYPE.get(name_dtype(getattr(value, "dtype", None)), "f32")


def promote(dtypes: Iterable[str]) -> str:
    """Return the dtype of a result."""
    found = set(dtypes)
    if found == {BOOL}:
        return BOOL
    found -= {BOOL, WEAK}
    return found.pop() if len(found) == 1 else "f32"
