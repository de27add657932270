"""AWQ in its ``gemm`` layout, as AutoAWQ and GPTQModel write it."""

import re

import numpy as np

from ..._formats.bits import split_bits
from ..._native import Error
from ..._ops.relayout import wrap_layout
from ..layer import CHANNEL_SCALE, Checkpoint, Layer
from ..schema import Settings, each_value, group_size, ignored, nested, one_of
from ..tensors import Tensors, invert
from .family import Family
from .gptq import COMMON_KEYS, list_stated, override
from .inputs import spread
from .packed_int32 import take_qweight
from .weights import find_block, name_format, name_layer, name_prefix, simplify_zero

#: A word holds 8 neighbours along N, the even ones first.
_LAYOUT = "[c, r/8, r mod 2, r/2 mod 4]"
_NIBBLES = [0, 4, 1, 5, 2, 6, 3, 7]

_ACTIVATION_SCALES = re.compile(r"(.*\.)?(act|gelu_impl)\.scales")
#: The layer that follows such an activation, in each model that has one.
_CONSUMERS = ("dense_4h_to_h", "down_proj", "c_proj", "fc_out")


def _check_backend(key: str, value: object) -> None:
    if str(value).lower() == "llm-awq":
        raise Error(f"{key} is {value!r}, but qgemm does not implement its layout")


_LAYER_KEYS = COMMON_KEYS | {
    **dict.fromkeys(["bits", "w_bit"], one_of(4)),
    **dict.fromkeys(["group_size", "q_group_size"], group_size),
    **dict.fromkeys(["version", "format", "checkpoint_format"], one_of("gemm")),
    "pack_dtype": one_of("int32"),
    "backend": _check_backend,
    # Columns in another order would come with a ``g_idx``, which is refused.
    **ignored("zero_point", "desc_act", "do_fuse", "fuse_max_seq_len", "modules_to_fuse"),
}


def read(tensors: Tensors, name: str, settings: Settings) -> Layer | None:
    """Read a layer that has a ``qweight``."""
    if name != f"{(prefix := name_prefix(name))}qweight":
        return None
    words, zeros, scale = take_qweight(tensors, prefix)
    shape = (len(scale), len(words))
    if not words.shape[1] == zeros.shape[1] == len(scale) / 8:
        shapes = f"it has shape {words.shape} and its qzeros {zeros.shape}"
        raise Error(f"{shapes}, but {prefix}scales has shape {scale.T.shape}")
    stated = list_stated(override(settings, name_layer(name)), "group_size", "q_group_size")
    format = name_format("int4", find_block(stated, shape, f"{prefix}scales", scale.shape), scale)
    zero = split_bits(zeros[..., None], 4)[..., _NIBBLES].reshape(scale.T.shape).T
    data = words.view(np.uint8)
    return Layer(wrap_layout(data, _LAYOUT, scale, format, shape, simplify_zero(zero)))


def read_activation_scales(tensors: Tensors, settings: Settings, checkpoint: Checkpoint) -> None:
    """After a GELU there is no weight to fold AWQ's scales into, so they divide its output."""
    for match in filter(None, map(_ACTIVATION_SCALES.fullmatch, tensors)):
        names = [f"{match[1] or ''}{consumer}.weight" for consumer in _CONSUMERS]
        layer = next(filter(None, map(checkpoint.layers.get, names)), None)
        if layer is None:
            raise Error(f"{match[0]} scales the input of a layer that is not quantized")
        factor, columns = invert(match[0], tensors[match[0]]), layer.weight.shape[-1]
        layer.inputs[CHANNEL_SCALE] = spread(match[0], factor, layer.weight, columns)
        checkpoint.consumed.add(match[0])


FAMILY = Family(
    _LAYER_KEYS | {"dynamic": each_value(nested(_LAYER_KEYS))}, read, finish=read_activation_scales
)
