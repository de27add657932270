"""Integers packed in 32-bit words: compressed-tensors, GPTQ and AWQ."""

import numpy as np

from .._checks import check_integer
from .._formats.format import Block
from .._formats.storage import ceil_divide
from .._native import Error
from .._ops.relayout import wrap_layout
from .._qtensor.tensor import QTensor
from ._bits import make_signed, split_bits
from ._config import Config
from ._layers import as_grid, name_format, simplify_zero, sort_columns, take_order
from ._tensors import WIDE_DTYPES, Stored, Tensors, naming

#: A word holds 8 neighbours along K.
_GPTQ_LAYOUT = "[c/8, r, c mod 8]"
#: A word holds 8 neighbours along N, the even ones first.
_AWQ_LAYOUT = "[c, r/8, r mod 2, r/2 mod 4]"
_AWQ_NIBBLES = [0, 4, 1, 5, 2, 6, 3, 7]


def _find_bits(config: Config, count: int, words: int, name: str) -> int:
    """Return the width at which `count` codes take the `words` that the tensor `name` has."""
    keys = ("num_bits", "bits", "w_bit")
    stated = [
        check_integer(f"the config's {key}", scheme[key], 1)
        for scheme in config.schemes
        for key in keys
        if key in scheme
    ]
    fitting = [bits for bits in range(1, 9) if ceil_divide(count * bits, 32) == words]
    found = [bits for bits in fitting if bits in (stated or (4, 8))]
    if not (found or fitting) or (stated and not found):
        under = f" of the config's {stated[0]} bits" if stated else ""
        raise Error(
            f"{name} has {words} words along an axis, which is wrong for {count} codes{under}"
        )
    bits = (found or fitting)[0]
    if bits not in (4, 8):
        raise Error(f"its codes have {bits} bits, but only 4 and 8 are supported")
    return bits


def _wrap_rows(
    codes: Stored,
    columns: int,
    bits: int,
    zero: Stored,
    scale: Stored,
    order: Stored | None,
    block: Block,
) -> QTensor:
    """Return the weights whose rows of words hold unsigned codes."""
    format, data = name_format(f"int{bits}", block, scale), codes.view(np.uint8)
    if order is not None:
        data = split_bits(data, bits)[:, :columns]
    else:
        data = data[:, : ceil_divide(columns * bits, 8)]
    if bits == 8:
        data, zero = make_signed(data), make_signed(zero)
    if order is not None:
        return sort_columns(data, order, scale, format, simplify_zero(zero))
    return QTensor(data, scale, format, shape=(len(data), columns), zero=simplify_zero(zero))


def read_compressed(tensors: Tensors, prefix: str, config: Config) -> QTensor:
    """Read compressed-tensors' ``pack-quantized``."""
    name, scale_name = f"{prefix}weight_packed", f"{prefix}weight_scale"
    shape = tensors.take(f"{prefix}weight_shape", "int64", "int32", shape=(2,))
    rows, columns = shape.tolist()
    words = tensors.take(name, "int32", shape=(None, None))
    with naming(f"with {prefix}weight_shape {(rows, columns)}"):
        if len(words) != rows:
            raise Error(f"it has {len(words)} rows")
        bits = _find_bits(config, columns, words.shape[1], name)
    scale = as_grid(scale_name, tensors.take(scale_name, *WIDE_DTYPES), words)
    block = config.find_block((rows, columns), scale_name, scale.shape)

    # Codes and zero points are both stored with this offset.
    zero = np.full((1, 1), 2 ** (bits - 1), np.uint8)
    zero_name = f"{prefix}weight_zero_point"
    if zero_name in tensors and tensors[zero_name].dtype == np.int32:
        packed = (ceil_divide(rows * bits, 32), scale.shape[1])
        zero = split_bits(tensors.take(zero_name, shape=packed).T, bits).T[:rows]
    elif zero_name in tensors or config.demands("symmetric", False):
        zero = zero + as_grid(zero_name, tensors.take(zero_name, "int8"), words).view(np.uint8)
    is_permuted = config.demands("actorder", "group")
    order = take_order(tensors, f"{prefix}weight_g_idx", columns, block, is_permuted)
    return _wrap_rows(words, columns, bits, zero, scale, order, block)


def read_gptq_or_awq(tensors: Tensors, prefix: str, config: Config) -> QTensor:
    """Read a layer that has a ``qweight``. GPTQ packs it along K, and AWQ along N."""
    if config.settings.get("quant_method") == "awq" or "w_bit" in config.settings:
        config.choose("version", "gemm")
    words = tensors.take(f"{prefix}qweight", "int32", shape=(None, None))
    scales = tensors.take(f"{prefix}scales", *WIDE_DTYPES, shape=(None, None))
    zeros = tensors.take(f"{prefix}qzeros", "int32", shape=(len(scales), None))
    rows = scales.shape[1]
    bits = _find_bits(config, rows, zeros.shape[1], f"{prefix}qzeros")
    zero, scale = split_bits(zeros, bits), np.ascontiguousarray(scales.T)
    is_awq = bits == 4 and words.shape[1] * 8 == rows
    if not is_awq and words.shape[1] != rows:
        raise Error(f"it has shape {words.shape}, but {prefix}scales has shape {scales.shape}")
    columns = len(words) if is_awq else len(words) * 32 // bits
    block = config.find_block((rows, columns), f"{prefix}scales", scale.shape)

    order = None
    if is_awq:
        zero = zero.reshape(len(zero), -1, 8)[:, :, _AWQ_NIBBLES].reshape(zero.shape)
    else:
        is_permuted = config.demands("desc_act", True) and len(scales) > 1
        order = take_order(tensors, f"{prefix}g_idx", columns, block, is_permuted)
        config.warn_if_absent("GPTQ's zero points are read as in its first version, less one")
        key = "checkpoint_format" if "checkpoint_format" in config.settings else "format"
        if config.choose(key, "gptq", "gptq_v2") == "gptq":
            zero = (zero + 1) & (2**bits - 1)
    zero = zero[:, :rows].T
    if bits == 8 or order is not None:
        return _wrap_rows(np.ascontiguousarray(words.T), columns, bits, zero, scale, order, block)
    format, layout = name_format("int4", block, scale), _AWQ_LAYOUT if is_awq else _GPTQ_LAYOUT
    return wrap_layout(
        words.view(np.uint8), layout, scale, format, (rows, columns), simplify_zero(zero)
    )
