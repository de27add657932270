"""Takes arrays and quantized tensors from one library or device to another."""

import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays.devices import NUMPY, Array, Device, locate
from .._formats.format import Format
from .._formats.number_types import ELEMENTS, name_dtype
from .._formats.storage import Storage
from .._native import Error
from .permuted import PermutedQTensor
from .tensor import QTensor, assemble

#: PyTorch lacks these, or has no more than their names.
_SUB_BYTE = {"uint4", *(kind.dtype for kind in ELEMENTS.values() if kind.bits < 8)}


def to_numpy(array: Array) -> NDArray[Any]:
    """Return an array's elements on the host, with no copy if they are there."""
    library = "NumPy" if isinstance(array, np.generic) else locate("it", array).library
    if library == "CuPy":
        return np.asarray(array.get())
    if library == "JAX" and isinstance(array, sys.modules["jax"].core.Tracer):
        raise Error("a JAX array is being traced, but this call needs its values")
    if library != "PyTorch":
        return np.asarray(array)
    import torch

    name = name_dtype(array.dtype)
    array = array.detach().resolve_conj().resolve_neg()
    bits = array.view(getattr(torch, f"int{min(8 * array.element_size(), 64)}")).cpu().numpy()
    return np.asarray(bits.view(NUMPY.dtype("uint8" if name.endswith("_x2") else name)))


def check_device(device: Any) -> Any:
    """Return the PyTorch device that a user named."""
    import torch

    try:
        device = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise Error(f"device is {device!r}, which PyTorch does not know: {error}") from None
    if device.type == "cuda" and not torch.cuda.is_available():
        raise Error(f"device is {device}, but PyTorch finds no GPU")
    return device


def to_torch(array: Array, device: Any) -> Array:
    """Return a PyTorch tensor on a device, with no copy if the elements are there."""
    import torch

    if not isinstance(array, torch.Tensor):
        host = to_numpy(array)
        if not host.flags.writeable or min(host.strides, default=0) < 0:
            host = host.copy()
        dtype = torch.uint8 if host.dtype.name in _SUB_BYTE else getattr(torch, host.dtype.name)
        array = torch.from_numpy(host.view(f"i{host.itemsize}")).view(dtype)
    return array.to(device)


def from_numpy(array: NDArray[Any], device: Device) -> Array:
    """Return a host array's elements in any library, on one of its devices."""
    if device.library == "PyTorch":
        return to_torch(array, "cpu" if device.gpu is None else device.gpu)
    if device.library == "JAX":
        return sys.modules["jax"].device_put(array, device.empty((), array.dtype).sharding)
    if device.library == "CuPy":
        result = device.empty(array.shape, device.dtype(name_dtype(array.dtype)))
        result.set(array.view(result.dtype))
        return result
    return array


def find_constant_zero(tensor: QTensor) -> int | None:
    """Return the `zero` that users see, if it is a number. The storage's may be another."""
    zero = tensor._given[2]
    return int(zero) if isinstance(zero, numbers.Integral) else None


def show_scales(storage: Storage, stored: Array) -> Array:
    """Return the array of scales that kernels read, in the shape that users see."""
    if storage.scale_layout == "row_major" or storage.packed_scales:
        return stored
    if storage.scale_layout == "m_major":
        return stored.swapaxes(-1, -2)
    return stored.reshape(*stored.shape[:-2], -1)


def rebuild(
    format: Format, storage: Storage, rows: int, arrays: Sequence[Array], zero: int | None
) -> QTensor:
    """Make a `QTensor` of the matrices that `storage` describes."""
    data, *rest = arrays
    zeros = rest.pop(0) if storage.zero else zero
    scale = show_scales(storage, rest.pop(0))
    global_scale = rest.pop(0).reshape(data.shape[:-2]) if storage.has_global_scale else None
    return assemble(format, storage, rows, tuple(arrays), (data, scale, zeros, global_scale, *rest))


def move_to_torch(tensor: Any, device: Any) -> Any:
    """Do the same as `to_torch` for an array or for a `QTensor`."""
    if isinstance(tensor, PermutedQTensor):
        return PermutedQTensor(move_to_torch(tensor.sorted, device), to_torch(tensor.order, device))
    if not isinstance(tensor, QTensor):
        return to_torch(tensor, device)
    arrays = [to_torch(array, device) for array in tensor._arrays]
    zero = find_constant_zero(tensor)
    return rebuild(tensor.format, tensor._storage, tensor.shape[-2], arrays, zero)
