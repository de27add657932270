"""torchao's tensor subclasses, which the file's metadata describes."""

import json
from typing import Any

import numpy as np

from .._checks import check_choice, check_pair
from .._formats.format import NAMED_BLOCKS, Block
from .._formats.number_types import ELEMENTS
from .._native import Error
from .._qtensor.tensor import QTensor
from ._layers import BYTE_ELEMENTS, SCALE_TYPES, as_grid, name_format, simplify_zero
from ._tensors import Stored, Tensors, naming

_BYTE_CLASSES = ("Float8Tensor", "Int8Tensor", "IntxUnpackedToInt8Tensor")
_CLASSES = (*_BYTE_CLASSES, "MXTensor", "NVFP4Tensor")
_MX_ELEMENTS = {kind.dtype: name for name, kind in ELEMENTS.items()} | {
    "float4_e2m1fn_x2": "e2m1",
    "fp6_e2m3": "e2m3",
    "fp6_e3m2": "e3m2",
}


def read_torchao(tensors: Tensors, metadata: dict[str, str]) -> dict[str, QTensor]:
    """Take out each subclass's tensors."""
    weights = {}
    for stored in [name for name in tensors if name.endswith("_qdata")]:
        prefix = stored.removesuffix("qdata")
        layer, _, attribute = prefix[:-1].rpartition("._")
        name = f"{layer}.{attribute}"
        with naming(name):
            try:
                entry = json.loads(metadata[name])
                kind = check_choice("torchao's class", entry["_type"], _CLASSES)
                read = _read_bytes if kind in _BYTE_CLASSES else _read_micro_scaled
                weights[name] = read(tensors, prefix, entry["_data"])
            except (KeyError, TypeError, json.JSONDecodeError) as error:
                raise Error(f"torchao's metadata for it is missing or damaged: {error!r}") from None
            if f"{prefix}act_pre_scale" in tensors:
                raise Error("it has an act_pre_scale, which is not supported")
    return weights


def _read_bytes(tensors: Tensors, prefix: str, attributes: dict[str, Any]) -> QTensor:
    data = tensors.take(f"{prefix}qdata", *BYTE_ELEMENTS, shape=(None, None))

    def take_grid(part: str, *dtypes: str) -> Stored:
        return as_grid(prefix + part, tensors.take(prefix + part, *dtypes), data)

    scale, zero = take_grid("scale", *SCALE_TYPES), None
    if f"{prefix}zero_point" in tensors:
        zero = simplify_zero(take_grid("zero_point", "int8"))
    block: Block = check_pair("block_size", attributes["block_size"])
    whole = {(1, data.shape[1]): NAMED_BLOCKS["row"], data.shape: NAMED_BLOCKS["tensor"]}
    format = name_format(BYTE_ELEMENTS[data.dtype.name], whole.get(block, block), scale)
    return QTensor(data, scale, format, zero=zero)


def _read_micro_scaled(tensors: Tensors, prefix: str, attributes: dict[str, Any]) -> QTensor:
    data = tensors.take(f"{prefix}qdata", shape=(None, None))
    scale = tensors.take(f"{prefix}scale", *SCALE_TYPES)
    dtype = attributes.get("elem_dtype", "float4_e2m1fn_x2")
    dtype = dtype["_data"] if isinstance(dtype, dict) else dtype
    element = _MX_ELEMENTS[check_choice("elem_dtype", dtype, _MX_ELEMENTS)]
    packing = "byte" if ELEMENTS[element].bits == 6 else "dense"
    global_scale = None
    if f"{prefix}per_tensor_scale" in tensors:
        global_scale = np.asarray(tensors.take(f"{prefix}per_tensor_scale"), np.float32)
    return QTensor(
        data,
        scale,
        name_format(element, (1, attributes["block_size"]), scale, packing),
        global_scale=global_scale,
        layout="128x4" if attributes.get("is_swizzled_scales") else None,
    )
