"""bitsandbytes' 4-bit checkpoints, in NF4 or in its own FP4."""

import json
from typing import Any

import numpy as np

from ..._formats.format import Format
from ..._native import Error
from ..._qtensor.tensor import QTensor
from ..layer import Layer
from ..schema import Settings, ignored, one_of
from ..tensors import Stored, Tensors
from .family import Family

_STATE_KEYS = {"quant_type", "blocksize", "dtype", "shape"}
_NESTED_KEYS = {"nested_blocksize", "nested_dtype", "nested_offset"}


def _read_state(stored: Stored) -> dict[str, Any]:
    """It is JSON, in a tensor of bytes."""
    try:
        state: dict[str, Any] = json.loads(stored.tobytes())
        sizes = [*state["shape"], state["blocksize"], state.get("nested_blocksize", 1)]
        is_whole = len(sizes) == 4 and all(type(each) is int and each > 0 for each in sizes)
        float(state.get("nested_offset", 0))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise Error(f"its quant_state is damaged: {error!r}") from None
    if not is_whole or set(state) not in (_STATE_KEYS, _STATE_KEYS | _NESTED_KEYS):
        raise Error(f"its quant_state is {state}, which is not that of a 4-bit matrix")
    return state


def _take_scales(tensors: Tensors, name: str, state: dict[str, Any], count: int) -> Stored:
    """With double quantization they are bytes, under a table and scales of their own."""
    if "nested_offset" not in state:
        return tensors.take(f"{name}.absmax", "float32", shape=(count,))
    codes = tensors.take(f"{name}.absmax", "uint8", shape=(count,))
    table = tensors.take(f"{name}.nested_quant_map", "float32", shape=(256,))
    block = state["nested_blocksize"]
    outer = tensors.take(f"{name}.nested_absmax", "float32", shape=(-(-count // block),))
    scales: Stored = table[codes] * outer[np.arange(count) // block]
    return scales + np.float32(state["nested_offset"])


def read(tensors: Tensors, name: str, settings: Settings) -> Layer | None:
    """Read the weight that `name` is the ``quant_state`` of."""
    weight, is_state, kind = name.partition(".quant_state.bitsandbytes__")
    if not is_state:
        return None
    if kind not in ("nf4", "fp4") or not weight.endswith(".weight"):
        raise Error("only the nf4 or fp4 weight of a linear layer is supported")
    state = _read_state(tensors.take(name, "uint8"))
    (rows, columns), block = state["shape"], state["blocksize"]
    if columns % block or block % 2:
        raise Error(f"its blocks of {block} span its rows of {columns}, which is not supported")
    # The bytes may be stored in any dtype, for the sake of sharded training.
    codes = np.ascontiguousarray(tensors.take(weight)).reshape(-1).view(np.uint8)
    if 2 * len(codes) != rows * columns:
        raise Error(f"{weight} has {len(codes)} bytes, but its shape is {(rows, columns)}")
    table = tensors.take(f"{weight}.quant_map", "float32", shape=(16,))
    scale = _take_scales(tensors, weight, state, rows * columns // block)
    # The first code of a byte is in its high bits.
    data = (codes << 4 | codes >> 4).reshape(rows, -1)
    format = Format("int4", (1, block), table=table.tolist())
    return Layer(QTensor(data, scale.reshape(rows, -1), format), activations=None)


FAMILY = Family(
    {
        **dict.fromkeys(["load_in_8bit", "_load_in_8bit"], one_of(False)),
        **dict.fromkeys(["load_in_4bit", "_load_in_4bit"], one_of(True)),
        # Each weight says these of itself, and the rest are for 8 bits or for other devices.
        **ignored(
            "quant_method",
            "bnb_4bit_quant_type",
            "bnb_4bit_use_double_quant",
            "bnb_4bit_quant_storage",
            "bnb_4bit_compute_dtype",
            "llm_int8_skip_modules",
            "llm_int8_threshold",
            "llm_int8_has_fp16_weight",
            "llm_int8_enable_fp32_cpu_offload",
        ),
    },
    read,
)
