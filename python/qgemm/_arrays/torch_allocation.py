"""Allocates PyTorch tensors past its dispatcher, which takes longer than a small product does."""

from collections.abc import Callable
from typing import Any

import torch

#: Takes the shape, the strides and the dtype.
Allocator = Callable[[tuple[int, ...], tuple[int, ...], Any], torch.Tensor]


def find_allocator(device: torch.device) -> Allocator:
    """Return the function that Inductor's code calls."""
    allocate: Allocator = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}")
    # It allocates on the current GPU.
    if device.type == "cpu" or torch.cuda.device_count() == 1:
        return allocate
    index = device.index

    def allocate_on_gpu(
        shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any
    ) -> torch.Tensor:
        if torch._C._cuda_getDevice() == index:
            return allocate(shape, strides, dtype)
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)

    return allocate_on_gpu
