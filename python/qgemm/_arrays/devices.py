"""The array libraries. A `Device` is one library on one processor.

No library but NumPy is imported here: an array's own is loaded already.
"""

import abc
import functools
import importlib
import sys
from collections.abc import Callable, Hashable
from typing import Any, cast

import ml_dtypes
import numpy as np

from .. import _native
from .._native import Error

#: An array of NumPy, PyTorch, JAX or CuPy.
Array = Any

_CACHE_LINE = 64


class _Viewers(dict[type, Callable[[Array], "_native.View"]]):
    """The function that finds the memory of each type of array."""

    def __missing__(self, kind: type) -> Callable[[Array], "_native.View"]:
        viewer = self[kind] = _find_library("an operand", kind).view
        return viewer


class Device(abc.ABC):
    """What the native launcher needs of a library. There is one object for each device."""

    library: str
    #: The CUDA ordinal, or None on the host.
    gpu: int | None = None
    is_mutable = True
    #: If set, it is called before each launch with the arguments, the results, and whether those
    #: are the caller's `out`.
    track_call: Callable[[tuple[Any, ...], tuple[Array, ...], bool], None] | None = None
    #: If set, it is called after each launch.
    finish: Callable[[], None] | None = None
    #: If set, a quicker `empty` that also takes the strides, in elements, before the dtype.
    empty_strided: Callable[[tuple[int, ...], tuple[int, ...], Any], Array] | None = None
    #: For every library, since on the host one call may mix them.
    viewers = _Viewers()

    @staticmethod
    @abc.abstractmethod
    def view(array: Array, /) -> "_native.View":
        """Find an array's memory."""

    @staticmethod
    @abc.abstractmethod
    def of(array: Array, /) -> "Device":
        """Return the device of one of this library's arrays."""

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

    @staticmethod
    def copy_any(array: Array) -> Array:
        """Do the same for an array of any library."""
        return locate("an operand", array).copy(array)

    @property
    def pads_rows(self) -> bool:
        """Whether a product's operands get rows that are padded to whole cache lines.

        A GPU's asynchronous copies need 16-byte boundaries, and a product can take 1.7 times as
        long if they straddle cache lines. JAX has no strides to express it.
        """
        return self.gpu is not None and self.is_mutable

    def empty_padded(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Allocate an array with such rows."""
        step = _CACHE_LINE // dtype.itemsize
        return self.empty((*shape[:-1], -(-shape[-1] // step) * step), dtype)[..., : shape[-1]]

    def pad_rows(self, array: Array) -> Array:
        """Return a copy with such rows."""
        result = self.empty_padded(array.shape, array.dtype)
        self.assign(result, array)
        return result

    def scalar(self, value: float) -> Array:
        """Return an f32 array of no axes."""
        result = self.empty((), self.dtype("float32"))
        self.assign(result, value)
        return result

    def constants(self, values: bytes) -> Array:
        """Return a matrix of one row with these f32 values, which nobody may write to."""
        return np.frombuffer(values, np.float32)[None]

    def broadcast(self, array: Array, shape: tuple[int, ...]) -> Array:
        """Repeat an array along its axes of size 1, with no copy if the library can."""
        return np.broadcast_to(array, shape)

    def aligned_bytes(self, rows: int, columns: int) -> Array:
        """Allocate a matrix of bytes that starts on a cache line."""
        return self.empty((rows, columns), self.dtype("uint8"))

    def freeze(self, array: Array) -> Array:
        """Return the values of a fresh array as one that refuses writes."""
        return array

    def stream(self) -> int:
        """Return the CUstream to launch on."""
        return 0

    def has_values(self, array: Array) -> bool:
        """Return whether the host may read an array now, and is not recording work for later."""
        return True

    def __str__(self) -> str:
        return f"{self.library} on {'the host' if self.gpu is None else f'GPU {self.gpu}'}"


class _NumPy(Device):
    library = "NumPy"
    # Built-in functions, so that a call runs no Python.
    view: Any = _native.view_numpy
    empty: Any = staticmethod(np.empty)

    @staticmethod
    def of(array: Array) -> Device:
        return NUMPY

    def aligned_bytes(self, rows: int, columns: int) -> Array:
        memory = np.empty(rows * columns + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        return memory[start : start + rows * columns].reshape(rows, columns)

    def freeze(self, array: Array) -> Array:
        array.flags.writeable = False
        return array


class _Torch(Device):
    library = "PyTorch"
    view: Any = _native.view_torch

    def __init__(self, device: Any) -> None:
        if device.type not in ("cpu", "cuda"):
            raise Error(f"a tensor is on the device {device}, but must be on cpu or cuda")
        from . import torch_allocation, torch_autograd, torch_constants

        self.torch = sys.modules["torch"]
        self.device = device
        self.gpu = device.index if device.type == "cuda" else None
        self.track_call = torch_autograd.track_call
        self.empty_strided = torch_allocation.find_allocator(device)
        self._uploads = torch_constants.Uploads(device)

    @staticmethod
    def of(array: Array) -> Device:
        return locate_torch(array.device)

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

    def constants(self, values: bytes) -> Array:
        if self.gpu is None:
            return super().constants(values)
        return self._uploads.get(values, self.stream())

    def broadcast(self, array: Array, shape: tuple[int, ...]) -> Array:
        return array.expand(shape)

    def freeze(self, array: Array) -> Array:
        from .torch_read_only import freeze

        return freeze(array)

    def stream(self) -> int:
        # What Triton and Inductor call. `torch.cuda.current_stream` takes microseconds.
        return int(self.torch._C._cuda_getCurrentRawStream(self.gpu))

    def has_values(self, array: Array) -> bool:
        return self.gpu is None or not self._uploads.is_capturing()


class _CuPy(Device):
    library = "CuPy"

    def __init__(self, ordinal: int) -> None:
        self.cupy = sys.modules["cupy"]
        self.gpu = ordinal

    @staticmethod
    def view(array: Array) -> "_native.View":
        address = array.data.ptr
        return _native.view_address(array, address, array.itemsize, array.shape, array.strides)

    @staticmethod
    def of(array: Array) -> Device:
        return _cupy_device(array.device.id)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        with self.cupy.cuda.Device(self.gpu):
            return self.cupy.empty(shape, dtype)

    def dtype(self, name: str) -> Any:
        # CuPy has no FP8.
        return super().dtype("uint8" if name.startswith("float8") else name)

    def assign(self, destination: Array, source: Array) -> None:
        with self.cupy.cuda.Device(self.gpu):
            destination[...] = source

    def constants(self, values: bytes) -> Array:
        # A fill for each, since CuPy refuses a copy from the host during a capture.
        (numbers,) = super().constants(values)
        row = self.empty((1, len(numbers)), np.float32)
        for index, number in enumerate(numbers):
            self.assign(row[:, index], number)
        return row

    def freeze(self, array: Array) -> Array:
        from .cupy_read_only import ReadOnlyArray

        return array.view(type=ReadOnlyArray)

    def stream(self) -> int:
        with self.cupy.cuda.Device(self.gpu):
            return int(self.cupy.cuda.get_current_stream().ptr)

    def has_values(self, array: Array) -> bool:
        with self.cupy.cuda.Device(self.gpu):
            return not self.cupy.cuda.get_current_stream().is_capturing()


class _Jax(Device):
    """JAX keeps its stream to itself, so a call that is not traced waits for its kernels."""

    library = "JAX"
    is_mutable = False

    def __init__(self, device: Any) -> None:
        if device.platform not in ("cpu", "gpu", "cuda"):
            raise Error(f"an array is on the device {device}, but must be on a CPU or a GPU")
        importlib.import_module("..jax", __package__)
        self.jax = sys.modules["jax"]
        self.device = device
        if device.platform != "cpu":
            self.gpu = device.local_hardware_id
            self.finish = functools.partial(_native.synchronize, device.local_hardware_id)

    @staticmethod
    def view(array: Array) -> "_native.View":
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise Error("a JAX array is being traced, so the first operand must be one of JAX too")
        try:
            return _native.view_dlpack(array.block_until_ready().__dlpack__())
        except (RuntimeError, BufferError) as error:
            raise Error(f"JAX cannot export an array of {array.dtype}: {error}") from error

    @staticmethod
    def of(array: Array) -> Device:
        jax = sys.modules["jax"]
        if isinstance(array, jax.core.Tracer):
            # A tracer has no device yet.
            default = jax.config.jax_default_device
            is_platform = default is None or isinstance(default, str)
            return _jax_device(jax.local_devices(backend=default)[0] if is_platform else default)
        if array.is_deleted():
            raise Error("a JAX array is deleted")
        return _jax_device(min(array.sharding.addressable_devices, key=lambda each: each.id))

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.jax.numpy.zeros(shape, dtype, device=self.device)

    def copy(self, array: Array) -> Array:
        return self.jax.device_put(np.array(array, order="C"), self.device)

    def scalar(self, value: float) -> Array:
        return self.jax.device_put(np.float32(value), self.device)

    def constants(self, values: bytes) -> Array:
        return self.jax.device_put(super().constants(values), self.device)

    def broadcast(self, array: Array, shape: tuple[int, ...]) -> Array:
        return self.jax.numpy.broadcast_to(array, shape)

    def has_values(self, array: Array) -> bool:
        return not isinstance(array, self.jax.core.Tracer)


NUMPY = _NumPy()
#: The type of what `find_view` returns.
VIEW: type = type(_native.view_numpy(np.empty(0)))
#: Takes a `torch.device`.
locate_torch = functools.cache(_Torch)
_cupy_device = functools.cache(_CuPy)
_jax_device = functools.cache(_Jax)

#: A module, an array type in it, and the library's devices.
_LIBRARIES: list[tuple[str, str, type[Device]]] = [
    ("numpy", "ndarray", _NumPy),
    ("torch", "Tensor", _Torch),
    ("cupy", "ndarray", _CuPy),
    ("jax", "Array", _Jax),
    ("jax.core", "Tracer", _Jax),
]
_locators: dict[type, Callable[[Array], Device]] = {}


def _find_library(what: str, kind: type) -> type[Device]:
    for module, name, library in _LIBRARIES:
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return library
    raise Error(
        f"{what} is of type {kind.__name__}, but must be an array of NumPy, PyTorch, JAX or CuPy"
    )


def is_array(kind: type) -> bool:
    """Whether it is a type of array, in a library that qgemm takes."""
    return kind in _locators or _is_of_library(cast(Hashable, kind))


@functools.cache
def _is_of_library(kind: Any) -> bool:
    return any(issubclass(kind, getattr(sys.modules.get(m), name, ())) for m, name, _ in _LIBRARIES)


def locate(what: str, array: Array) -> Device:
    """Return the device of an array. `what` is its name in messages."""
    locator = _locators.get(type(array))
    if locator is None:
        locator = _locators[type(array)] = _find_library(what, type(array)).of
    return locator(array)


def check_together(what: str, device: Device, other_what: str, other: Device) -> None:
    """Check that one call can use both. On a GPU, two libraries would be on two streams."""
    if device is not other and (device.gpu is not None or other.gpu is not None):
        raise Error(f"{what} is in {device}, but {other_what} is in {other}")


def align_rows(array: Array) -> Array:
    """Return the array itself, or a copy with padded rows if its device multiplies that faster."""
    device = locate("an operand", array)
    if not device.pads_rows or _native.has_padded_rows(find_view(array)):
        return array
    result = device.pad_rows(array)
    if device.track_call:
        device.track_call((array,), (result,), False)
    return result


def find_view(array: Array) -> "_native.View":
    """Find the memory of an array of any library. It is right until the array next changes."""
    return Device.viewers[type(array)](array)
