"""How the arrays of a call become the arguments of a module."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._arrays.devices import Array, locate
from .._formats.number_types import name_dtype

Shape = tuple[int, ...]

_LARGEST_INDEX = 2**31 - 1
#: Kernels refuse it on the host, where they would take -1 for no row.
_INVALID_INDEX = -2

#: Each int64 is read in place, as two int32.
WORDS = "words"
#: Indices become int32.
NARROWED = "narrowed"
#: The same, and -1 is as invalid as any other negative index.
UNSIGNED = "unsigned"


class Source(NamedTuple):
    """Where an argument of the module comes from."""

    #: Among the arrays of a call. Those that the function captured follow those that it was given.
    number: int
    #: Each is a shape to give the array, and one to broadcast that to.
    repeats: tuple[tuple[Shape, Shape], ...] = ()
    #: The shape to give it then, if that is another.
    shape: Shape | None = None
    #: What is done to indices last: one of the above, or a number that they must be below, or
    #: else become -1.
    conversion: str | int = ""

    @property
    def is_direct(self) -> bool:
        """Whether the argument is the array itself."""
        return not self.repeats and self.shape is None and not self.conversion

    def read(self, arrays: Sequence[Any]) -> Any:
        """Return the argument."""
        array = arrays[self.number]
        for shape, repeated in self.repeats:
            array = locate("an argument", array).broadcast(array.reshape(shape), repeated)
        if self.shape is not None:
            array = array.reshape(self.shape)
        return convert_indices(array, self.conversion) if self.conversion else array


def convert_indices(indices: Array, conversion: str | int) -> Array:
    """Return int32 in which no invalid index has become a valid one."""
    device = locate("an index", indices)
    int32, is_tensor = device.dtype("int32"), device.library == "PyTorch"
    if conversion == WORDS:
        is_dense = indices.stride(-1) == 1 if is_tensor else indices.flags.c_contiguous
        return (indices if is_dense else device.copy(indices)).view(int32)
    if isinstance(conversion, int):
        indices = (indices + 1) * ((indices >= 0) & (indices < conversion)) - 1
    if name_dtype(indices.dtype) != "int32":
        indices = indices.clip(_INVALID_INDEX, _LARGEST_INDEX)
        indices = indices.to(int32) if is_tensor else indices.astype(int32)
    if conversion == UNSIGNED:
        is_none = indices == -1
        return indices - (is_none.to(int32) if is_tensor else is_none.astype(int32))
    return indices
