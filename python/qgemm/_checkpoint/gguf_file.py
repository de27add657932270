"""Reads a GGUF file. Its blocks interleave scales with codes, so they are taken apart once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np

from .._arrays.devices import NUMPY
from .._formats.format import Format
from .._native import Error
from .._qtensor.tensor import QTensor
from .bits import check_ternary, join_bits, split_bits
from .gguf_bounds import check_header
from .mapping import map_file
from .tensors import Stored, naming

_PLAIN_TYPES = ("F32", "F16", "BF16", "F64", "I8", "I16", "I32", "I64")


def _spread(stored: Stored, bits: int, run: int) -> Stored:
    """Return the codes of blocks in which a byte holds codes j, j + run, j + 2 run and so on."""
    runs = stored.reshape(len(stored), stored.shape[1] // run, run, 1)
    return split_bits(runs, bits).swapaxes(2, 3).reshape(len(stored), stored.shape[1] * 8 // bits)


def _split_q8_0(blocks: Stored) -> tuple[Stored, Stored]:
    return blocks[:, 2:].view(np.int8), blocks[:, :2].view(np.float16)


def _split_q4_0(blocks: Stored) -> tuple[Stored, Stored]:
    # Flipping the top bit makes q + 8 a signed code.
    return join_bits(_spread(blocks[:, 2:], 4, 16), 4) ^ 0x88, blocks[:, :2].view(np.float16)


def _split_mxfp4(blocks: Stored) -> tuple[Stored, Stored]:
    return join_bits(_spread(blocks[:, 1:], 4, 16), 4), blocks[:, :1]


def _split_tq2_0(blocks: Stored) -> tuple[Stored, Stored]:
    check_ternary(blocks[:, :64])
    return join_bits(_spread(blocks[:, :64], 2, 32) + 1, 2), blocks[:, 64:].view(np.float16)


def _split_q6_k(blocks: Stored) -> tuple[Stored, Stored]:
    low, high = _spread(blocks[:, :128], 4, 64), _spread(blocks[:, 128:192], 2, 32)
    # An f16 times an int8 is exact in f32.
    scale = blocks[:, 208:].view(np.float16).astype(np.float32) * blocks[:, 192:208].view(np.int8)
    return (low | high << 4).view(np.int8) - 32, scale


class _Type(NamedTuple):
    format: Format
    #: Takes a matrix with the bytes of one block in each row, and gives data and scales likewise.
    split: Callable[[Stored], tuple[Stored, Stored]]


_TYPES = {
    "Q8_0": _Type(Format("int8", (1, 32), "f16"), _split_q8_0),
    "Q4_0": _Type(Format("int4", (1, 32), "f16"), _split_q4_0),
    "MXFP4": _Type(Format.preset("mxfp4"), _split_mxfp4),
    "TQ2_0": _Type(Format("ternary", (1, 256), "f16"), _split_tq2_0),
    # Files of the other types keep their output layer in this one.
    "Q6_K": _Type(Format("int8", (1, 16)), _split_q6_k),
}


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
    format, split = _TYPES[kind.name]
    _, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    *rows, row_bytes = np.atleast_2d(stored).shape
    data, scale = (
        np.array(part).reshape(*rows, row_bytes // block_bytes * part.shape[1])
        for part in split(stored.reshape(-1, block_bytes))
    )
    return QTensor(data, scale, format)
