"""Layers that hold row-major data beside its scales: FP8, int8, NVFP4 and the MX formats."""

import numpy as np

from .._arrays.devices import NUMPY
from .._native import Error
from .._qtensor.tensor import QTensor
from ._config import Config
from ._layers import BYTE_ELEMENTS, SCALE_TYPES, as_grid, name_format, simplify_zero
from ._tensors import WIDE_DTYPES, Stored, Tensors, naming


def read_scaled(tensors: Tensors, name: str, scale_name: str, config: Config) -> QTensor:
    """Read the tensor `name`. Its scale multiplies, even where it is called ``scale_inv``."""
    data = tensors.take(name, "uint8", *BYTE_ELEMENTS)
    if data.ndim not in (2, 3):
        raise Error(f"it has shape {data.shape}, but must be a matrix or a stack of them")
    scale = as_grid(scale_name, tensors.take(scale_name, *SCALE_TYPES), data)
    stem = name.removesuffix("_packed")
    if data.dtype == np.uint8 or _holds_pairs(data, scale):
        return _read_narrow(tensors, stem, data.view(np.uint8), scale, scale_name, config)

    if scale.dtype == np.uint8:
        scale = scale.view(NUMPY.dtype("float8_e8m0fnu"))
    element, grid = BYTE_ELEMENTS[data.dtype.name], scale.shape[-2:]
    is_mx = SCALE_TYPES[scale.dtype.name] == "e8m0" and grid[0] == data.shape[-2]
    usual = (1, 32) if is_mx else (128, 128)
    block = config.find_block((data.shape[-2], data.shape[-1]), scale_name, grid, usual)
    zero = None
    if (zero_name := f"{stem}_zero_point") in tensors or config.demands("symmetric", False):
        zeros = as_grid(zero_name, tensors.take(zero_name, data.dtype.name), data)
        zero = simplify_zero(zeros) if zeros.view(np.uint8).any() else None
    return QTensor(data, scale, name_format(element, block, scale), zero=zero)


def _holds_pairs(data: Stored, scale: Stored) -> bool:
    """Whether int8 stands for bytes of MXFP4, as it does in DeepSeek's experts."""
    is_mx = SCALE_TYPES[scale.dtype.name] == "e8m0"
    return is_mx and data.dtype == np.int8 and scale.shape[-1] * 16 == data.shape[-1]


def _read_narrow(
    tensors: Tensors, stem: str, data: Stored, scale: Stored, scale_name: str, config: Config
) -> QTensor:
    format, global_scale = "nvfp4", None
    if f"{stem}_global_scale" in tensors:
        global_scale = tensors.take_divisor(f"{stem}_global_scale")
    elif f"{stem}_scale_2" in tensors:
        global_scale = tensors.take(f"{stem}_scale_2", *WIDE_DTYPES).astype(np.float32)
    elif SCALE_TYPES[scale.dtype.name] == "e4m3":
        raise Error(f"its global scale is missing: {stem}_scale_2 or {stem}_global_scale")
    else:
        has_fp6 = any(scheme.get("num_bits") == 6 for scheme in config.schemes)
        format = "mxfp6_e2m3" if has_fp6 and data.shape[-1] == scale.shape[-1] * 24 else "mxfp4"
    with naming(f"as {format}, with {scale_name}"):
        return QTensor(data, scale, format, global_scale=global_scale)


def read_blocks(tensors: Tensors, name: str) -> QTensor:
    """Read gpt-oss's MXFP4, which has an axis for the bytes of a block."""
    blocks = tensors.take(name, "uint8")
    if blocks.ndim not in (3, 4) or blocks.shape[-1] != 16:
        raise Error(f"it has shape {blocks.shape}, but must have shape (experts, N, K / 32, 16)")
    scale_name = name.removesuffix("blocks") + "scales"
    scale = tensors.take(scale_name, "uint8", "float8_e8m0fnu", shape=blocks.shape[:-1])
    return QTensor(blocks.reshape(*blocks.shape[:-2], blocks.shape[-2] * 16), scale, "mxfp4")
