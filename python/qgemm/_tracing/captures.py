"""Keeps the arrays that a trace has read as they were, until the kernel reads them.

A traced operation only runs after the function has returned, and by then the function may have
written to an array that the operation read. So NumPy and CuPy arrays are copied when they are
read. PyTorch can report writes, so its tensors are not copied, and a write is refused.
"""

import functools
from collections.abc import Sequence
from typing import Any

from .._arrays.devices import Array, find_view, locate
from .._native import Error, overlaps


class Captures:
    """The arrays of one call. It is a context manager around the traced function."""

    def __init__(self) -> None:
        #: Each array that was copied, with its latest copy, by the array's `id`.
        self._copies: dict[int, tuple[Array, Array]] = {}
        self._guard: Any = None

    def hold(self, array: Array) -> Array:
        """Return an array that will keep the present values. It is the same one while they last."""
        device = locate("an operand", array)
        is_tensor = device.library == "PyTorch"
        if not device.is_mutable or (is_tensor and self._get_guard().watch_held(array)):
            return array
        _, copy = self._copies.get(id(array), (None, None))
        # On a GPU, comparing would wait for the device.
        if copy is None or device.gpu is not None or not _have_same_bits(array, copy):
            copy = array.clone() if is_tensor else array.copy()
            self._copies[id(array)] = array, copy
        return copy

    def watch(self, tensors: Sequence[Array]) -> None:
        """Refuse writes to PyTorch tensors from now on."""
        if tensors:
            self._get_guard().watch(tensors)

    def _get_guard(self) -> Any:
        if self._guard is None:
            self._guard = _find_guard_type()()
        return self._guard

    def list_copied(self) -> list[Array]:
        """Return the arrays that `hold` has copied."""
        return [array for array, _ in self._copies.values()]

    def check_apart(self, out: Array) -> None:
        """Check for the copied arrays what a launcher does for the others."""
        if any(overlaps(find_view(out), find_view(array)) for array in self.list_copied()):
            raise Error("out overlaps the input a, or an array of the epilogue")

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, *_: object) -> None:
        if self._guard is not None:
            self._guard.finish(check=kind is None)


@functools.cache
def _find_guard_type() -> Any:
    from .torch_writes import WriteGuard

    return WriteGuard


def _have_same_bits(array: Array, copy: Array) -> bool:
    if (array.shape, array.dtype) != (copy.shape, copy.dtype):
        return False
    bits = locate("an operand", array).dtype(f"int{8 * array.itemsize}")
    return bool((array.view(bits) == copy.view(bits)).all())
