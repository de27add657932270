"""Ternary layers as `transformers` saves them."""

from ..._formats.bits import check_ternary
from ..._formats.format import as_format
from ..._native import Error
from ..._ops.relayout import wrap_layout
from ..layer import NORM_EPSILON, Checkpoint, Layer
from ..schema import Settings, each_item, flag, ignored, one_of, positive, text
from ..tensors import WIDE_DTYPES, Tensors
from .family import Family
from .inputs import read_channel_scale, spread
from .weights import name_format, name_prefix

_KEYS = {
    "linear_class": one_of("bitlinear", "autobitlinear"),
    "quantization_mode": one_of("offline", "online"),
    "use_rms_norm": flag,
    "rms_norm_eps": positive,
    "modules_to_not_convert": each_item(text),
    **ignored("quant_method"),
}
_NORM = "rms_norm.weight"


def _is_online(settings: Settings) -> bool:
    """Whether weights are stored in floating point, to be quantized when they are used."""
    is_automatic = settings.get("linear_class") == "autobitlinear"
    return is_automatic and settings.get("quantization_mode") == "online"


def _read(tensors: Tensors, name: str, settings: Settings) -> Layer | None:
    """Read the tensor `name`, in which a byte holds one column of four distant rows."""
    if name != f"{name_prefix(name)}weight":
        return None
    data = tensors.take(name, "uint8", shape=(None, None))
    if not data.size:
        raise Error(f"it has shape {data.shape}, but must not be empty")
    check_ternary(data)
    if _is_online(settings):
        raise Error("it is packed, but the quantization_mode online takes floating-point weights")
    if settings.get("linear_class", "bitlinear") == "bitlinear":
        scale = tensors.take_divisor(f"{name}_scale")
    else:
        scale = tensors.take(f"{name}_scale", *WIDE_DTYPES)
    quarter, columns = data.shape
    layout = f"[r mod {quarter}, c, r/{quarter}]"
    format = name_format("ternary", (None, None), scale)
    return Layer(wrap_layout(data, layout, scale, format, (4 * quarter, columns), zero=1))


def _finish(tensors: Tensors, settings: Settings, checkpoint: Checkpoint) -> None:
    if _is_online(settings):
        checkpoint.online = as_format("ternary"), settings.get("modules_to_not_convert")
    if not settings.get("use_rms_norm"):
        return
    if checkpoint.online:
        raise Error("use_rms_norm is not supported together with the quantization_mode online")
    for name, layer in checkpoint.layers.items():
        if (norm := name_prefix(name) + _NORM) not in tensors:
            raise Error(f"the tensor {norm} is missing")
        epsilon = settings.get("rms_norm_eps", 1e-6)
        layer.inputs[NORM_EPSILON] = spread("rms_norm_eps", epsilon, layer.weight)
        read_channel_scale(layer, tensors, norm)
        checkpoint.consumed.add(norm)


FAMILY = Family(_KEYS, _read, finish=_finish)
