"""The checkpoints of compressed-tensors, which llm-compressor writes."""

import numpy as np

from ..._formats.bits import split_bits
from ..._formats.format import NAMED_BLOCKS, Block, Format
from ..._formats.storage import ceil_divide
from ..._native import Error
from ..._qtensor.tensor import QTensor
from ..layer import Layer, Unsupported, keep_activations
from ..schema import (
    Settings,
    block_size,
    each_item,
    each_value,
    flag,
    group_size,
    ignored,
    matches,
    nested,
    one_of,
    text,
    unsupported,
)
from ..tensors import WIDE_DTYPES, Tensors, naming
from .family import CACHE_SCALES, Family
from .inputs import FP8_TENSOR, INT8_TENSOR, NVFP4, read_static_scale
from .packed_int32 import find_bits, take_order, wrap_rows
from .scaled import find_scale, read_scaled
from .weights import as_grid, find_block, name_layer, name_prefix

_ARGUMENTS = {
    "num_bits": one_of(4, 6, 8, 16),
    "type": one_of("int", "float"),
    "symmetric": flag,
    "strategy": one_of("tensor", "channel", "group", "block", "token", "tensor_group"),
    "group_size": group_size,
    "block_structure": block_size,
    "sub_block_structure": unsupported("sub-blocks"),
    "dynamic": one_of(True, False, "local"),
    "actorder": one_of(True, False, "weight", "static", "group", "dynamic"),
    "scale_dtype": text,
    **ignored("zp_dtype", "observer", "observer_kwargs"),
}
_FORMAT = one_of(
    *("dense", "fakequant", "mixed-precision", "naive-quantized", "int-quantized"),
    *("float-quantized", "pack-quantized", "nvfp4-pack-quantized", "mxfp4-pack-quantized"),
    *("mxfp6-pack-quantized", "mxfp8-quantized"),
)
_GROUP = {
    "targets": each_item(text),
    "weights": nested(_ARGUMENTS),
    "input_activations": nested(_ARGUMENTS),
    "output_activations": unsupported("quantized outputs"),
    "format": _FORMAT,
}
CONFIG_GROUPS = each_value(nested(_GROUP))

_TRANSFORM = {
    # The others rotate activations at run time. These two are folded into the weights.
    "apply": each_item(
        nested(
            {"location": one_of("weight_input", "weight_output")}
            | ignored("targets", "inverse", "ignore")
        )
    ),
    **ignored("type", "randomize", "requires_grad", "head_dim", "precision"),
}
_SPARSITY = {
    "format": one_of("dense"),
    **ignored("targets", "ignore", "global_sparsity", "sparsity_structure"),
    **ignored("registry_requires_subclass"),
}
_KEYS = {
    "config_groups": CONFIG_GROUPS,
    "format": _FORMAT,
    "weight_block_size": block_size,
    "transform_config": nested({"config_groups": each_value(nested(_TRANSFORM))}),
    "sparsity_config": nested(_SPARSITY),
    **ignored("quant_method", "version", "quantization_status", "global_compression_ratio"),
    **ignored("ignore", "kv_cache_scheme"),
}
_DEFAULTS: Settings = {"num_bits": 8, "type": "int", "symmetric": True}


def _find_groups(settings: Settings, layer: str) -> list[Settings]:
    """Return the group that names a layer, or else those that may apply by its unknown class."""
    groups = [each for each in settings.get("config_groups", {}).values() if "weights" in each]
    targets = [(target, group) for group in groups for target in group.get("targets", ())]
    for target, group in sorted(targets, key=lambda pair: ("re:" in pair[0], pair[0])):
        if matches(target[3:], layer) if target.startswith("re:") else target == layer:
            return [group]
    return [group for target, group in targets if target == "Linear"] or groups


def _list_blocks(arguments: Settings) -> list[Block]:
    block = arguments.get("block_structure", arguments.get("group_size"))
    return [block] if block else list(NAMED_BLOCKS.values())


def read(tensors: Tensors, name: str, settings: Settings) -> Layer | None:
    """Read a layer that has a ``weight`` or a ``weight_packed`` of codes."""
    if (scale_name := find_scale(tensors, name)) is None:
        return None
    prefix, groups = name_prefix(name), _find_groups(settings, name_layer(name))
    schemes = [group["weights"] for group in groups]
    blocks = {block for each in schemes for block in _list_blocks(each)}
    if "weight_block_size" in settings:
        blocks.add(settings["weight_block_size"])
    is_asymmetric = schemes and not any(each.get("symmetric", True) for each in schemes)
    if is_asymmetric and f"{prefix}weight_zero_point" not in tensors:
        raise Error(f"the tensor {prefix}weight_zero_point is missing")

    if tensors[name].dtype == np.int32:
        layer = Layer(_read_packed(tensors, prefix, schemes, blocks))
    else:
        has_fp6 = any(each.get("num_bits") == 6 for each in schemes)
        layer = Layer(read_scaled(tensors, name, scale_name, blocks, has_fp6), is_transposed=False)
    if groups:
        _read_activations(layer, groups, tensors, prefix)
    return layer


def _read_packed(
    tensors: Tensors, prefix: str, schemes: list[Settings], blocks: set[Block]
) -> QTensor:
    """Read ``pack-quantized``."""
    name, scale_name = f"{prefix}weight_packed", f"{prefix}weight_scale"
    rows, columns = tensors.take(f"{prefix}weight_shape", "int64", "int32", shape=(2,)).tolist()
    words = tensors.take(name, "int32", shape=(None, None))
    with naming(f"with {prefix}weight_shape {(rows, columns)}"):
        if len(words) != rows:
            raise Error(f"it has {len(words)} rows")
        stated = {each["num_bits"] for each in schemes if "num_bits" in each}
        bits = find_bits(stated, columns, words.shape[1], name)
    scale = as_grid(scale_name, tensors.take(scale_name, *WIDE_DTYPES), words)
    block = find_block(blocks, (rows, columns), scale_name, scale.shape)

    # Codes and zero points are both stored with this offset.
    zero = np.full((1, 1), 2 ** (bits - 1), np.uint8)
    zero_name = f"{prefix}weight_zero_point"
    if zero_name in tensors and tensors[zero_name].dtype == np.int32:
        packed = (ceil_divide(rows * bits, 32), scale.shape[1])
        zero = split_bits(tensors.take(zero_name, shape=packed).T, bits).T[:rows]
    elif zero_name in tensors:
        zero = zero + as_grid(zero_name, tensors.take(zero_name, "int8"), words).view(np.uint8)
    orders = [each.get("actorder") in (True, "group", "dynamic") for each in schemes]
    order = take_order(tensors, f"{prefix}weight_g_idx", columns, block, all(orders or [False]))
    return wrap_rows(words, columns, bits, zero, scale, order, block)


def _read_activations(layer: Layer, groups: list[Settings], tensors: Tensors, prefix: str) -> None:
    choices = [group.get("input_activations") for group in groups]
    if any(choice != choices[0] for choice in choices):
        layer.activations = Unsupported("the config's groups differ, and none names this layer")
        return
    arguments: Settings = _DEFAULTS | (choices[0] or {"num_bits": 16})
    kind, is_dynamic = (arguments["type"], arguments["num_bits"]), arguments.get("dynamic") is True
    is_per_tensor = arguments.get("strategy") == "tensor"
    block = arguments.get("group_size", NAMED_BLOCKS["tensor" if is_per_tensor else "row"])

    if kind[1] == 16:
        layer.activations = keep_activations(layer.weight)
    elif not arguments["symmetric"]:
        layer.activations = Unsupported("the config's input_activations have zero points")
    elif kind == ("float", 4) and block == NVFP4.block:
        read_static_scale(layer, NVFP4, tensors, f"{prefix}input_global_scale", divides=True)
    elif is_dynamic and (format := _find_dynamic_format(kind, block, arguments)):
        layer.activations = format
    elif kind[1] == 8 and arguments.get("strategy", "tensor") == "tensor":
        static = FP8_TENSOR if kind[0] == "float" else INT8_TENSOR
        read_static_scale(layer, static, tensors, f"{prefix}input_scale")
    else:
        layer.activations = Unsupported(f"the config's input_activations are {choices[0]}")


def _find_dynamic_format(kind: tuple[str, int], block: Block, arguments: Settings) -> Format | None:
    elements = {
        ("float", 8): "e4m3",
        ("float", 6): "e2m3",
        ("float", 4): "e2m1",
        ("int", 8): "int8",
    }
    if kind not in elements or "block_structure" in arguments:
        return None
    if kind[0] == "float" and "uint8" in arguments.get("scale_dtype", ""):
        return Format(elements[kind], block, "e8m0", rule="even")
    if kind[1] != 8:
        return None
    return Format(elements[kind], block, rule="fp8" if kind[0] == "float" else "bitnet")


COMPANIONS = ("input_scale", "input_zero_point", "input_global_scale", *CACHE_SCALES)
FAMILY = Family(_KEYS, read, COMPANIONS)
