"""Reads a GGUF file. Its blocks interleave scales with codes, so they are taken apart once."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np

from .. import _native
from .._arrays.devices import NUMPY, find_view
from .._formats.bits import check_ternary
from .._formats.format import Format
from .._formats.storage import Storage, count_bytes
from .._native import Error
from .._qtensor.tensor import QTensor
from .gguf_bounds import check_header
from .mapping import map_file
from .tensors import Stored, naming

_PLAIN_TYPES = ("F32", "F16", "BF16", "F64", "I8", "I16", "I32", "I64")

_PRESETS = ("Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS")
_TYPES = {
    "Q8_0": Format("int8", (1, 32), "f16"),
    "Q4_0": Format("int4", (1, 32), "f16"),
    **{name: Format.preset(name.lower()) for name in (*_PRESETS, "MXFP4")},
    **dict.fromkeys(["TQ1_0", "TQ2_0"], Format("ternary", (1, 256), "f16")),
}

_CLAUSE_ORDER = ("data", "high_bits", "scale", "sub_scale", "minimum", "sub_minimum")


def read_gguf(path: Path) -> dict[str, QTensor | Stored]:
    """Return the file's tensors. Those that are not quantized are mapped."""
    content = map_file(path)
    try:
        last = check_header(content)
    except RecursionError:
        raise Error("its header nests lists too deeply") from None
    try:
        reader = gguf.GGUFReader(path)
    except (ValueError, KeyError, OverflowError, RecursionError) as error:
        raise Error(f"it is damaged, or truncated before the end of {last}: {error}") from None
    # Before any is repacked, which takes a while.
    for tensor in reader.tensors:
        if (kind := tensor.tensor_type.name) not in (*_PLAIN_TYPES, *_TYPES):
            supported = ", ".join(_TYPES)
            raise Error(f"{tensor.name}: its type is {kind}, but must be one of {supported}")
    weights = {}
    for tensor in reader.tensors:
        with naming(tensor.name):
            # The reader's own mapping is read-only.
            data = content[tensor.data_offset :][: tensor.data.nbytes]
            stored = data.view(tensor.data.dtype).reshape(tensor.data.shape)
            weights[tensor.name] = _read_tensor(stored, tensor.tensor_type)
    return weights


def _read_tensor(stored: Stored, kind: Any) -> QTensor | Stored:
    if kind.name in _PLAIN_TYPES:
        return stored.view(NUMPY.dtype("bfloat16")) if kind.name == "BF16" else stored
    format = _TYPES[kind.name]
    block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    *rows, row_bytes = np.atleast_2d(stored).shape
    blocks = stored.reshape(-1, block_bytes)
    storage = Storage.quantized(format, block)
    assert storage.scale
    # The bytes that each array has for a block, and its dtype.
    kinds = {"data": (storage.stored_columns, "uint8")}
    for extra in storage.extras:
        size = count_bytes(extra.count_entries(block), extra.element.bits, "dense")
        kinds[extra.name] = (size, extra.element.dtype)
    kinds["scale"] = (storage.scale.bits // 8, "uint8" if format == "mxfp4" else "float16")
    names = [name for name in _CLAUSE_ORDER if name in kinds]
    parts: dict[str, Any] = {
        name: np.empty((len(blocks), kinds[name][0]), np.uint8) for name in names
    }
    views = tuple(map(find_view, parts.values()))
    _native.split_gguf(kind.name, len(blocks), find_view(blocks), views)

    parts["data"] = _encode(parts["data"], format)
    for name, part in parts.items():
        length = row_bytes // block_bytes * part.shape[1]
        parts[name] = part.reshape(*rows, length).view(
            kinds[name][1] if name != "data" else part.dtype
        )
    return QTensor(format=format, **parts)


def _encode(codes: Stored, format: Format) -> Stored:
    """Turn unsigned codes into those of the format, in place."""
    if format.element == "ternary":
        check_ternary(codes)
        codes += 0x55
    elif format.element == "int8":
        codes ^= 0x80
        return codes.view(np.int8)
    elif format == _TYPES["Q4_0"]:
        codes ^= 0x88
    return codes
