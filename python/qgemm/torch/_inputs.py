"""What a checkpoint has a layer do to its input: permute, scale and statically quantize it."""

import torch
from torch import Tensor

from .._arrays.devices import locate
from .._checkpoint.layer import CHANNEL_SCALE, LIMIT, NORM_EPSILON, STATIC_SCALE, Layer
from .._formats.format import Format
from .._formats.number_types import WIDE, find_wide
from .._formats.scale_rules import RULES
from .._formats.storage import Storage
from .._ir.builder import Function
from .._ir.operand import Operand
from .._native import Error
from .._ops.quantize import dequantize, quantize
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import rebuild, to_torch
from .._runtime.cache import kernels
from .._runtime.programs import FIRST_RESULT, make_own_launcher
from ._spec import ORDER, Spec


def _transform(x: Tensor, inputs: dict[str, Tensor]) -> Tensor:
    """Each of `inputs` has one row for all of `x`, or one for each row."""
    y = x
    if NORM_EPSILON in inputs:
        y = y * torch.rsqrt(y.float().square().mean(1, keepdim=True) + inputs[NORM_EPSILON])
    if CHANNEL_SCALE in inputs:
        y = y * inputs[CHANNEL_SCALE]
    if LIMIT in inputs:
        y = y.clamp(-inputs[LIMIT], inputs[LIMIT])
    if ORDER in inputs:
        y = y.gather(1, inputs[ORDER].expand(y.shape))
    return y.to(x.dtype)


def differentiate_transform(
    gradient: Tensor, x: Tensor | None, inputs: dict[str, Tensor]
) -> Tensor:
    """Take an f32 gradient back through `_transform`. Only a norm or a limit needs `x`."""
    if ORDER in inputs:
        order = inputs[ORDER].expand(gradient.shape)
        gradient = torch.empty_like(gradient).scatter_(1, order, gradient)
    scale = inputs.get(CHANNEL_SCALE, 1)
    if x is None:
        return gradient * scale
    y = x.float()
    if NORM_EPSILON in inputs:
        factor = torch.rsqrt(y.square().mean(1, keepdim=True) + inputs[NORM_EPSILON])
        y = y * factor
    if LIMIT in inputs:
        gradient = gradient * ((y * scale).abs() <= inputs[LIMIT])
    gradient = gradient * scale
    if NORM_EPSILON in inputs:
        gradient = factor * (gradient - y * (gradient * y).mean(1, keepdim=True))
    return gradient


def find_experts(offsets: Tensor, rows: int) -> Tensor:
    """Return each row's group, or the number of groups for a row in none."""
    numbers = torch.arange(rows, dtype=offsets.dtype, device=offsets.device)
    return torch.searchsorted(offsets, numbers, right=True)


def _quantize_statically(x: Tensor, format: Format, scale: Tensor, is_per_row: bool) -> QTensor:
    """Quantize to a format of 8 bits with given scales. Values past its range saturate."""
    device = locate("the input", x)
    key = ("static", device, x.dtype, x.shape[1], format, is_per_row)
    try:
        launch, storage = kernels[key]
    except KeyError:
        storage = Storage.quantized(format, x.shape[1])
        storage = storage._replace(block=(1 if is_per_row else None, None))
        function = Function("quantize")
        values = function.argument("x", (None, x.shape[1]), find_wide("the input", x.dtype).ir)
        scales = function.argument("scale", storage.grid(None), WIDE["f32"].ir)
        source = function.finish(function.encode(values, Operand(storage, values, scale=scales)))
        launch, _ = kernels.add(
            key, (make_own_launcher(source, device, "auto", operands=[FIRST_RESULT]), storage)
        )
    return rebuild(format, storage, len(x), [launch((x, scale)), scale], None)


def prepare_input(x: Tensor, spec: Spec, inputs: dict[str, Tensor]) -> Tensor | QTensor:
    """Return the left operand of a dense layer. The product quantizes it if this has not."""
    x, format = _transform(x, inputs), spec.activations
    if format is None or STATIC_SCALE not in inputs:
        return x
    if RULES[format.rule].has_global_scale:
        return quantize(x, format, global_scale=inputs[STATIC_SCALE])
    return _quantize_statically(x, format, inputs[STATIC_SCALE][None], False)


def prepare_grouped_input(
    x: Tensor, offsets: Tensor, spec: Spec, inputs: dict[str, Tensor]
) -> tuple[Tensor | QTensor, Format | None, Tensor | None]:
    """Do the same for experts.

    Returns:
        The left operand, the format that the product is to quantize it to, and a factor for each
        expert's product.
    """
    format, by_row = spec.activations, {}
    if inputs:
        experts = find_experts(offsets, len(x)).clamp_(max=len(offsets) - 1)
        by_row = {name: each[experts] for name, each in inputs.items()}
        x = _transform(x, by_row)
    if format is None or not needs_whole_input(spec):
        return x, format, None
    if STATIC_SCALE not in inputs:
        return quantize(x, format), None, None
    if not RULES[format.rule].has_global_scale:
        return _quantize_statically(x, format, by_row[STATIC_SCALE], True), None, None
    # A matrix has one global scale, so each expert's is taken out of its rows and put back later.
    a = quantize(x / by_row[STATIC_SCALE], format, global_scale=1.0)
    return a, None, inputs[STATIC_SCALE][..., None]


def needs_whole_input(spec: Spec) -> bool:
    """Whether the activations have a scale that spans rows, which a product cannot find itself."""
    format = spec.activations
    return bool(format and (format.block[0] != 1 or RULES[format.rule].has_global_scale))


def dequantize_layer(layer: Layer) -> Tensor:
    """Return the f32 weights of the floating-point layer that does the same."""
    if NORM_EPSILON in layer.inputs:
        raise Error("a layer that normalizes its own input has no floating-point weight")
    values = dequantize(layer.weight)
    values = values if isinstance(values, Tensor) else to_torch(values, "cpu")
    if CHANNEL_SCALE in layer.inputs:
        values *= to_torch(layer.inputs[CHANNEL_SCALE], values.device)[..., None, :]
    return values
