"""Array libraries. A place is one library on one device.

No library but NumPy is imported here: an array's own is loaded already.
"""

import abc
import functools
import sys
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from .. import _native
from .._native import Error

#: An array of NumPy, PyTorch, JAX or CuPy.
Array = Any

_CACHE_LINE = 64


class Place(abc.ABC):
    """What the native launcher needs of a library. There is one object for each place."""

    library: str
    #: The CUDA ordinal, or None on the host.
    gpu: int | None = None
    is_mutable = True
    #: Called after each launch, if it is set.
    finish: Callable[[], None] | None = None

    @abc.abstractmethod
    def view(self, array: Array) -> "_native.View":
        """Find an array's memory."""

    @abc.abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Allocate a dense array."""

    def dtype(self, name: str) -> Any:
        """Return the dtype that NumPy or ml_dtypes calls `name`."""
        return np.dtype(getattr(ml_dtypes, name, name))

    def assign(self, destination: Array, source: Array) -> None:
        """Overwrite an array with another, or with a number."""
        destination[...] = source

    def copy(self, array: Array) -> Array:
        """Return a dense, aligned copy."""
        result = self.empty(array.shape, array.dtype)
        self.assign(result, array)
        return result

    def scalar(self, value: float) -> Array:
        """Return an f32 array of no axes."""
        result = self.empty((), self.dtype("float32"))
        self.assign(result, value)
        return result

    def repeat_row(self, row: Array, rows: int) -> Array:
        """Return a matrix of one row as one of `rows` rows, with no copy if the library can."""
        return np.broadcast_to(row, (rows, row.shape[1]))

    def aligned_bytes(self, rows: int, columns: int) -> Array:
        """Allocate a matrix of bytes that starts on a cache line."""
        return self.empty((rows, columns), self.dtype("uint8"))

    def hold(self, array: Array) -> Array:
        """Return an alias that keeps its memory, whatever becomes of `array`."""
        return array

    def stream(self) -> int:
        """Return the CUstream to launch on."""
        return 0

    def __str__(self) -> str:
        return f"{self.library} on {'the host' if self.gpu is None else f'GPU {self.gpu}'}"


class _NumPy(Place):
    library = "NumPy"
    # Built-in functions, so that a call runs no Python.
    view: Any = _native.view_numpy
    empty: Any = staticmethod(np.empty)

    def aligned_bytes(self, rows: int, columns: int) -> Array:
        memory = np.empty(rows * columns + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        return memory[start : start + rows * columns].reshape(rows, columns)


class _Torch(Place):
    library = "PyTorch"

    def __init__(self, device: Any) -> None:
        if device.type not in ("cpu", "cuda"):
            raise Error(f"a tensor is on the device {device}, but must be on cpu or cuda")
        self.torch = sys.modules["torch"]
        self.device = device
        self.gpu = device.index if device.type == "cuda" else None

    def view(self, array: Array) -> "_native.View":
        # A tenth of the time that DLPack takes, and it accepts every dtype.
        try:
            address, strides, width = array.data_ptr(), array.stride(), array.element_size()
        except RuntimeError as error:
            raise Error(f"a tensor is not a plain strided one: {error}") from error
        if array.is_neg():
            raise Error(
                "a tensor is negated lazily, so its memory is not its values: call resolve_neg"
            )
        return _native.view_address(array, address, width, array.shape, strides, width)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        # Given by position, the shape takes twice as long to parse.
        return self.torch.empty(size=shape, dtype=dtype, device=self.device)

    def dtype(self, name: str) -> Any:
        if not hasattr(self.torch, name):
            raise Error(f"this version of PyTorch has no dtype {name}")
        return getattr(self.torch, name)

    def assign(self, destination: Array, source: Array) -> None:
        destination.detach().copy_(source.detach())

    def scalar(self, value: float) -> Array:
        return self.torch.full((), value, dtype=self.torch.float32, device=self.device)

    def repeat_row(self, row: Array, rows: int) -> Array:
        return row.expand(rows, -1)

    def hold(self, array: Array) -> Array:
        return array.detach()

    def stream(self) -> int:
        # What Triton and Inductor call. `torch.cuda.current_stream` takes microseconds.
        return int(self.torch._C._cuda_getCurrentRawStream(self.gpu))


class _CuPy(Place):
    library = "CuPy"

    def __init__(self, device: int) -> None:
        self.cupy = sys.modules["cupy"]
        self.gpu = device

    def view(self, array: Array) -> "_native.View":
        return _native.view_address(
            array, array.data.ptr, array.itemsize, array.shape, array.strides, 1
        )

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        with self.cupy.cuda.Device(self.gpu):
            return self.cupy.empty(shape, dtype)

    def dtype(self, name: str) -> Any:
        # CuPy has no FP8.
        return super().dtype("uint8" if name.startswith("float8") else name)

    def assign(self, destination: Array, source: Array) -> None:
        with self.cupy.cuda.Device(self.gpu):
            destination[...] = source

    def stream(self) -> int:
        with self.cupy.cuda.Device(self.gpu):
            return int(self.cupy.cuda.get_current_stream().ptr)


class _Jax(Place):
    """JAX keeps its stream to itself, so a call waits for its inputs and for its kernels."""

    library = "JAX"
    is_mutable = False

    def __init__(self, device: Any) -> None:
        if device.platform not in ("cpu", "gpu", "cuda"):
            raise Error(f"an array is on the device {device}, but must be on a CPU or a GPU")
        self.jax = sys.modules["jax"]
        self.device = device
        if device.platform != "cpu":
            self.gpu = device.local_hardware_id
            self.finish = functools.partial(_native.synchronize, device.local_hardware_id)

    def view(self, array: Array) -> "_native.View":
        try:
            return _native.view_dlpack(array.block_until_ready().__dlpack__())
        except (RuntimeError, BufferError) as error:
            raise Error(f"JAX cannot export an array of {array.dtype}: {error}") from error

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.jax.numpy.zeros(shape, dtype, device=self.device)

    def copy(self, array: Array) -> Array:
        return self.jax.device_put(np.array(array, order="C"), self.device)

    def scalar(self, value: float) -> Array:
        return self.jax.device_put(np.float32(value), self.device)

    def repeat_row(self, row: Array, rows: int) -> Array:
        return self.jax.numpy.broadcast_to(row, (rows, row.shape[1]))


NUMPY = _NumPy()
_torch_place = functools.cache(_Torch)
_cupy_place = functools.cache(_CuPy)
_jax_place = functools.cache(_Jax)


def _locate_jax(array: Array) -> Place:
    if isinstance(array, sys.modules["jax"].core.Tracer):
        raise Error("a JAX array is being traced, but qgemm needs its values")
    if array.is_deleted() or len(array.devices()) != 1:
        raise Error("a JAX array is deleted or sharded, but must be on one device")
    return _jax_place(*array.devices())


_LIBRARIES: list[tuple[str, str, Callable[[Array], Place]]] = [
    ("numpy", "ndarray", lambda _: NUMPY),
    ("torch", "Tensor", lambda array: _torch_place(array.device)),
    ("cupy", "ndarray", lambda array: _cupy_place(array.device.id)),
    ("jax", "Array", _locate_jax),
]
_locators: dict[type, Callable[[Array], Place]] = {}


def locate(what: str, array: Array) -> Place:
    """Return the place of an array."""
    locator = _locators.get(type(array))
    if locator is not None:
        return locator(array)
    for module, name, locator in _LIBRARIES:
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            _locators[type(array)] = locator
            return locator(array)
    raise Error(
        f"{what} is of type {type(array).__name__}, "
        "but must be an array of NumPy, PyTorch, JAX or CuPy"
    )


def check_together(what: str, place: Place, other_what: str, other: Place) -> None:
    """Check that one call can use both. On a GPU, two libraries would be on two streams."""
    if place is not other and (place.gpu is not None or other.gpu is not None):
        raise Error(f"{what} is in {place}, but {other_what} is in {other}")


def usable_view(array: Array) -> "_native.View":
    """Return a view that a kernel can read: of the array itself, or else of a copy."""
    place = locate("an operand", array)
    view = place.view(array)
    return view if _native.is_usable(view) else place.view(place.copy(array))
