"""Weights that are row-major data beside its scales: FP8, int8, NVFP4 and the MX formats."""

from collections.abc import Collection

import numpy as np

from ..._arrays.devices import NUMPY
from ..._formats.format import Block, Format
from ..._native import Error
from ..._qtensor.tensor import QTensor
from ..tensors import WIDE_DTYPES, Stored, Tensors, naming
from .weights import (
    BYTE_ELEMENTS,
    SCALE_TYPES,
    as_grid,
    find_block,
    name_format,
    name_prefix,
    simplify_zero,
)


def find_scale(tensors: Tensors, name: str) -> str | None:
    """Return the name of the scale of the codes `name`, or None if those are no weight."""
    prefix, stem = name_prefix(name), name.removesuffix("_packed")
    choices = [f"{stem}_scale_inv", f"{stem}_scale", f"{prefix}weight_scale", f"{prefix}scale"]
    scale = next((choice for choice in choices if choice in tensors), None)
    if scale is None and stem == f"{prefix}weight":
        found = f"it holds {tensors[name].dtype.name}, but its scale is missing"
        raise Error(f"{found}: none of {', '.join(dict.fromkeys(choices))}")
    return scale


def read_scaled(
    tensors: Tensors,
    name: str,
    scale_name: str,
    blocks: Collection[Block] = (),
    has_fp6: bool = False,
) -> QTensor:
    """Read the codes `name`. Their scale multiplies, even where it is called ``scale_inv``."""
    data = tensors.take(name, "uint8", *BYTE_ELEMENTS)
    if data.ndim not in (2, 3):
        raise Error(f"it has shape {data.shape}, but must be a matrix or a stack of them")
    scale = as_grid(scale_name, tensors.take(scale_name, *SCALE_TYPES), data)
    stem = f"{name_prefix(name)}weight"
    if data.dtype == np.uint8 or _holds_pairs(data, scale):
        format, global_scale = _find_narrow(tensors, stem, data, scale, blocks, has_fp6)
        with naming(f"as {format}, with {scale_name}"):
            return QTensor(data.view(np.uint8), scale, format, global_scale=global_scale)

    if scale.dtype == np.uint8:
        scale = scale.view(NUMPY.dtype("float8_e8m0fnu"))
    element, grid = BYTE_ELEMENTS[data.dtype.name], scale.shape[-2:]
    is_mx = SCALE_TYPES[scale.dtype.name] == "e8m0" and grid[0] == data.shape[-2]
    block = find_block(blocks, data.shape[-2:], scale_name, grid, (1, 32) if is_mx else (128, 128))
    zero = None
    if (zero_name := f"{stem}_zero_point") in tensors:
        zeros = as_grid(zero_name, tensors.take(zero_name, data.dtype.name), data)
        zero = simplify_zero(zeros) if zeros.view(np.uint8).any() else None
    return QTensor(data, scale, name_format(element, block, scale), zero=zero)


def _holds_pairs(data: Stored, scale: Stored) -> bool:
    """Whether int8 stands for bytes of MXFP4, as it does in DeepSeek's experts."""
    is_mx = SCALE_TYPES[scale.dtype.name] == "e8m0"
    return is_mx and data.dtype == np.int8 and scale.shape[-1] * 16 == data.shape[-1]


def _find_narrow(
    tensors: Tensors,
    stem: str,
    data: Stored,
    scale: Stored,
    blocks: Collection[Block],
    has_fp6: bool,
) -> tuple[Format | str, Stored | None]:
    """Return the format of codes under a byte, and take out their global scale."""
    if f"{stem}_global_scale" in tensors:
        global_scale = tensors.take_divisor(f"{stem}_global_scale")
    elif f"{stem}_scale_2" in tensors:
        global_scale = tensors.take(f"{stem}_scale_2", *WIDE_DTYPES).astype(np.float32)
    elif SCALE_TYPES[scale.dtype.name] == "e4m3":
        raise Error(f"its global scale is missing: {stem}_scale_2 or {stem}_global_scale")
    else:
        is_fp6 = has_fp6 and data.shape[-1] == scale.shape[-1] * 24
        return "mxfp6_e2m3" if is_fp6 else "mxfp4", None
    is_wide = (1, 32) in blocks and data.shape[-1] == scale.shape[-1] * 16
    return Format.preset("nvfp4", block=(1, 32 if is_wide else 16)), global_scale
