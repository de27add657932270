"""A checkpoint's tensors, which the readers of its layers take out one by one."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import Error

Stored = NDArray[Any]

WIDE_DTYPES = ("float32", "bfloat16", "float16")


@contextlib.contextmanager
def naming(subject: object) -> Iterator[None]:
    """Begin the message of any error with the file or the tensor that it is about."""
    try:
        yield
    except Error as error:
        raise Error(f"{subject}: {error}") from None


class Tensors(dict[str, Stored]):
    """Arrays by name. Those of types under 8 bits are bytes."""

    def take(self, name: str, *dtypes: str, shape: tuple[int | None, ...] | None = None) -> Stored:
        """Remove an array and return it. In `shape`, None is any size."""
        if name not in self:
            raise Error(f"the tensor {name} is missing")
        array = self.pop(name)
        if dtypes and array.dtype.name not in dtypes:
            raise Error(f"{name} holds {array.dtype.name}, but must hold {' or '.join(dtypes)}")
        if shape is not None and (
            len(shape) != array.ndim
            or any(
                size not in (None, found) for size, found in zip(shape, array.shape, strict=True)
            )
        ):
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise Error(f"{name} has shape {array.shape}, but must have shape ({wanted})")
        return array

    def take_divisor(self, name: str) -> Stored:
        """Remove a scale that divides, and return its reciprocal."""
        return invert(name, self.take(name, *WIDE_DTYPES))


def invert(name: str, divisor: Stored) -> Stored:
    """Return the f32 that multiplies in place of a scale that divides."""
    divisor = divisor.astype(np.float32)
    with np.errstate(divide="ignore", over="ignore"):
        factor = np.asarray(1 / divisor)
    if not (np.isfinite(divisor) & np.isfinite(factor)).all():
        raise Error(f"{name} is {divisor}, which nothing can be divided by")
    return factor
