"""Memory between pages that cannot be touched, on the host and on a GPU."""

import collections
import ctypes
import math
import mmap
import weakref
from ctypes import byref, c_size_t, c_uint64

import numpy as np

from qgemm._arrays import devices

#: A NaN in every type that has one, but for the FNUZ ones.
POISON = 0xFF

_PROT_NONE = 0
_GPU_PAGE = 2 << 20


def map_host(size):
    """Return at least `size` bytes, from one guard page to another."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + -size % page + 2 * page), np.uint8)
    for guard in (memory[:page], memory[-page:]):
        address = ctypes.c_void_p(guard.ctypes.data)
        assert ctypes.CDLL(None).mprotect(address, c_size_t(page), _PROT_NONE) == 0
    return memory[page:-page]


def _map_gpu_pages(size, device):
    """Reserve a page more on each side than is mapped."""
    cuda, none = ctypes.CDLL("libcuda.so.1"), c_uint64(0)
    pinned, on_device, read_write = 1, 1, 3
    properties = (ctypes.c_int * 8)(pinned, 0, on_device, device)
    access = (ctypes.c_int * 3)(on_device, device, read_write)
    start, handle, reserved = c_uint64(), c_uint64(), c_size_t(size + 2 * _GPU_PAGE)
    assert cuda.cuMemAddressReserve(byref(start), reserved, c_size_t(_GPU_PAGE), none, none) == 0
    start.value += _GPU_PAGE
    assert cuda.cuMemCreate(byref(handle), c_size_t(size), properties, none) == 0
    assert cuda.cuMemMap(start, c_size_t(size), none, handle, none) == 0
    assert cuda.cuMemSetAccess(start, c_size_t(size), access, c_size_t(1)) == 0
    return start.value


class _GpuPages:
    """PyTorch holds it for as long as it uses the pages, which are then used again."""

    free = collections.defaultdict(list)  # noqa: RUF012

    def __init__(self, size, device):
        free = self.free[size, device]
        address = free.pop() if free else _map_gpu_pages(size, device)
        weakref.finalize(self, free.append, address)
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 2,
        }


def map_gpu(size):
    """The same as `map_host`, as a tensor."""
    import torch

    # The driver needs PyTorch's context to be current.
    torch.empty(1, device="cuda").zero_()
    pages = _GpuPages(size + -size % _GPU_PAGE or _GPU_PAGE, torch.cuda.current_device())
    return torch.as_tensor(pages, device="cuda")


def allocate(size, is_gpu, at_start=False, alignment=1):
    """Return poisoned bytes that end at a guard page, or start at one."""
    pages = (map_gpu if is_gpu else map_host)(size + alignment)
    start = 0 if at_start else (len(pages) - size) // alignment * alignment
    memory = pages[start : start + size]
    memory[...] = POISON
    return memory


def guard_results(monkeypatch):
    """Results and workspaces are guarded and poisoned, in launchers that are made from now on."""

    def empty(shape, dtype):
        size = math.prod(shape) * dtype.itemsize
        return allocate(size, is_gpu=False).view(dtype).reshape(shape)

    def empty_tensor(self, shape, dtype):
        if 0 in shape or self.gpu is None:
            return self.torch.empty(shape, dtype=dtype, device=self.device)
        size = math.prod(shape) * dtype.itemsize
        return allocate(size, is_gpu=True, alignment=16).view(dtype).reshape(shape)

    monkeypatch.setattr(devices._NumPy, "empty", staticmethod(empty))
    monkeypatch.setattr(devices._Torch, "empty", empty_tensor)
    # Launchers then call `empty`.
    no_allocator = property(lambda self: None, lambda self, value: None)
    monkeypatch.setattr(devices._Torch, "empty_strided", no_allocator)
