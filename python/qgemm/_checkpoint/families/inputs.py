"""Reads the tensors with which a layer scales its input. They stay among the checkpoint's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._formats.format import Format, as_format
from ..._native import Error
from ..._qtensor.tensor import QTensor
from ..._qtensor.transfer import to_numpy
from ..layer import CHANNEL_SCALE, STATIC_SCALE, Layer, Unsupported
from ..tensors import Stored

FP8_TENSOR, INT8_TENSOR, NVFP4 = (
    as_format("fp8_tensor"),
    Format("int8", "tensor"),
    as_format("nvfp4"),
)
#: The activations that a bare ``input_scale`` means, by the weights' element.
_STATIC_FORMATS = {"e4m3": FP8_TENSOR, "int8": INT8_TENSOR, "e2m1": NVFP4}
COMPANIONS = ("input_scale", "pre_quant_scale")


def spread(name: str, values: Any, weight: QTensor, columns: int = 1) -> Stored:
    """Return f32 with `columns` for each of a weight's matrices. They may all share one row."""
    array, stack = np.asarray(values).astype(np.float32), weight.shape[:-2]
    if array.size == columns:
        return np.broadcast_to(array.reshape(columns), (*stack, columns)).copy()
    if not stack or array.shape[:1] != stack or array.size != stack[0] * columns:
        raise Error(f"{name} has shape {array.shape}, but must hold {columns} for each matrix")
    return array.reshape(*stack, columns)


def read_channel_scale(layer: Layer, tensors: Mapping[str, Any], name: str) -> None:
    """Have a layer multiply its input by a tensor, if the checkpoint has it."""
    if name in tensors:
        columns = layer.weight.shape[-1]
        layer.inputs[CHANNEL_SCALE] = spread(name, to_numpy(tensors[name]), layer.weight, columns)


def read_static_scale(
    layer: Layer, format: Format, tensors: Mapping[str, Any], name: str, divides: bool = False
) -> None:
    """Have a layer quantize its input with a calibrated scale. For NVFP4 it is the global one."""
    if name not in tensors:
        layer.activations = Unsupported(f"their static scale {name} is missing")
        return
    scale = spread(name, to_numpy(tensors[name]), layer.weight)
    if not (np.isfinite(scale) & (scale >= np.finfo(np.float32).tiny)).all():
        layer.activations = Unsupported(f"their static scale {name} is {scale.ravel()}")
        return
    layer.activations, layer.inputs[STATIC_SCALE] = format, 1 / scale if divides else scale


def read_undeclared_inputs(layer: Layer, tensors: Mapping[str, Any], prefix: str) -> None:
    """Use a layer's `COMPANIONS`, where no config says what its activations are."""
    read_channel_scale(layer, tensors, f"{prefix}pre_quant_scale")
    if (name := f"{prefix}input_scale") not in tensors:
        return
    if format := _STATIC_FORMATS.get(layer.weight.format.element):
        read_static_scale(layer, format, tensors, name)
    else:
        layer.activations = Unsupported(f"no config says what format {name} is the scale of")
