"""What ``Linear.weight`` returns: a floating-point tensor to PyTorch, and a `QTensor` to qgemm."""

import copy
import functools
import numbers
from collections.abc import Callable
from typing import Any

import torch

from .._checkpoint.layer import CHANNEL_SCALE, Layer
from .._formats.number_types import SCALES, WIDE
from .._native import Error
from .._ops.quantize import quantize
from .._ops.relayout import to_plain
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from . import _ops
from ._dequantizing import DequantizingTensor, refuse_write
from ._library import follow_autocast
from ._spec import ORDER, parse
from ._weight import Weight


class LayerWeight(DequantizingTensor, QTensor):
    """It reads the layer's present weights. Names that both bases have mean what PyTorch says."""

    packed: Weight
    # It makes ``isinstance(weight, torch.nn.Parameter)`` true.
    _is_param = True

    def materialize(self) -> torch.Tensor:
        return _ops.weight_values(self.packed.arrays(), self.packed.spec, self.dtype)

    @functools.cached_property
    def quantized(self) -> QTensor:
        """The weights in the plain layout, which may take a copy."""
        return to_plain(self.packed.restore())

    def __getattr__(self, name: str) -> Any:
        # `QTensor`'s methods find their private attributes here.
        if name in ("packed", "quantized") or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.quantized, name)

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.nn.functional.linear and len(args) > 1 and isinstance(args[1], cls):
            x, packed = follow_autocast(args[0]), args[1].packed
            bias = args[2] if len(args) > 2 else (kwargs or {}).get("bias")
            return _ops.linear(x, packed.arrays(), packed.spec, bias, x.dtype)
        if func in _WRITES and isinstance(args[0], cls):
            _WRITES[func](args[0].packed, args[1])
            return args[0]
        is_setter = func in (torch.Tensor.requires_grad_, torch.Tensor.requires_grad.__set__)
        if is_setter and all([*args[1:], *(kwargs or {}).values()]):
            raise Error("a quantized weight has no gradient")
        return super().__torch_function__(func, types, args, kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return view_weight, (self.packed,)

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return view_weight(copy.deepcopy(self.packed, memo))


class _PermutedLayerWeight(LayerWeight, PermutedQTensor):
    pass


def view_weight(packed: Weight) -> torch.Tensor:
    """Return a layer's weight. It is dequantized only for an op other than ``F.linear``."""
    if torch.compiler.is_compiling():
        # The graph drops this where only the dtype or the shape is read.
        return _ops.weight_values(packed.arrays(), packed.spec, packed.dtype)
    spec = parse(packed.spec)
    kind = _PermutedLayerWeight if ORDER in spec.inputs else LayerWeight
    weight = kind.make(spec.shape, packed.dtype, packed.device)
    weight.packed = packed
    return weight


def assign(packed: Weight, values: Any) -> None:
    """Give a layer new weights: a `QTensor`, or values that are quantized to the layer's format."""
    if not isinstance(values, QTensor | torch.Tensor):
        raise Error(f"weight is of type {type(values).__name__}, but must be a tensor or a QTensor")
    spec = parse(packed.spec)
    if tuple(values.shape) != spec.shape:
        raise Error(f"weight has shape {tuple(values.shape)}, but must have shape {spec.shape}")
    if isinstance(values, LayerWeight):
        packed.overwrite(parse(values.packed.spec).restore(values.packed.arrays()))
        return
    if not isinstance(values, QTensor):
        if isinstance(values, DequantizingTensor):
            values = values.materialize()
        values = quantize(values.detach(), spec.format)
    # The new weights are the whole matrix, so nothing scales their columns.
    inputs = spec.restore(packed.arrays()).inputs
    inputs.pop(CHANNEL_SCALE, None)
    packed.overwrite(Layer(values, inputs=inputs))


def _rescale(packed: Weight, factor: Any) -> None:
    """Multiply the weights by a number, as RWKV does before inference. The codes stay."""
    spec = parse(packed.spec)
    outermost = WIDE["f32"] if spec.storage.has_global_scale else spec.storage.scale
    assert outermost
    if not isinstance(factor, numbers.Real):
        refuse_write()
    arrays = dict(zip(spec.storage.list_names(), packed.arrays(), strict=False))
    levels = [
        arrays.get("global_scale", arrays["scale"]).view(getattr(torch, outermost.dtype)),
        *[
            arrays[name].view(getattr(torch, SCALES[spec.format.scale].dtype))
            for name in arrays.keys() & {"minimum"}
        ],
    ]
    wanted = [each.float() * factor for each in levels]
    if not all(
        torch.equal(w.to(each.dtype).float(), w) for each, w in zip(levels, wanted, strict=True)
    ):
        refuse_write()
    for each, values in zip(levels, wanted, strict=True):
        each.copy_(values)
    if spec.storage.has_bounded_scales:
        layer = spec.restore(packed.arrays())
        packed.overwrite(Layer(to_plain(layer.weight), inputs=layer.inputs))


#: The writes that reach the layer. Any other is refused.
_WRITES: dict[Any, Callable[[Weight, Any], None]] = {
    torch.Tensor.data.__set__: assign,
    torch.Tensor.copy_: assign,
    torch.Tensor.mul_: _rescale,
    torch.Tensor.div_: lambda packed, divisor: _rescale(packed, 1 / divisor),
}
