"""A GGUF file as a `transformers` model, through that library's own mapping of names."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from ..._checkpoint.files import list_files
from ..._checkpoint.layer import Checkpoint
from ..._checkpoint.load import read_checkpoint
from ..._checkpoint.tensors import naming
from ..._native import Error
from ..._ops.quantize import dequantize
from ..._qtensor.tensor import QTensor
from ..._qtensor.transfer import rebuild
from .loading import make_skeleton
from .state import as_checkpoint

_EXPERTS = re.compile(r"(?P<stem>.*\.ffn_(?P<half>gate|up|down)_exps)\.weight")


def find_gguf(path: Path) -> Path | None:
    """Return the model's first file, if it is in GGUF."""
    if path.is_dir() and not any(path.glob("*.gguf")):
        return None
    first = list_files(path)[0][0]
    return first if path.is_file() or first.suffix == ".gguf" else None


def read_gguf_model(file: Path) -> tuple[Any, Checkpoint]:
    """Return the model on ``meta``, and its tensors under the names that it has for them."""
    from transformers import modeling_gguf_pytorch_utils as mapping

    from .gguf_config import read_config

    tensors = read_checkpoint(file)
    with naming(file):
        if file.suffix != ".gguf":
            raise Error("a model must be a folder or a .gguf file")
        factors = tensors.pop("rope_freqs.weight", None)
        config, architecture = read_config(file, None if factors is None else factors.tolist())
        if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            raise Error(f"{architecture} is not a causal language model")
        config.tie_word_embeddings = "output.weight" not in tensors
        skeleton = make_skeleton(transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)], config)
        kind = mapping.TENSOR_PROCESSORS.get(architecture, mapping.TensorProcessor)
        processor = kind(config=config.to_dict())
        names = mapping.get_gguf_hf_weights_map(skeleton, processor)

        renamed: dict[str, Any] = {}
        for name, tensor in tensors.items():
            experts = _EXPERTS.fullmatch(name)
            if (own := names.get(experts["stem"] if experts else name)) is None:
                raise Error(f"the model has no place for {name}")
            if experts:
                renamed[f"{own.rpartition('.')[0]}.{experts['half']}_proj"] = tensor
                continue
            with naming(name):
                renamed[own] = _undo_conversion(processor, name, tensor)
        return skeleton, as_checkpoint(_join_float_experts(renamed))


def _undo_conversion(processor: Any, name: str, tensor: Any) -> Any:
    """Give a tensor the order and the values that it had before llama.cpp converted it."""

    def process(values: Any) -> Any:
        result = processor.process(weights=values, name=name, parsed_parameters={"tensors": {}})
        if result.name != name:
            raise Error("transformers would rearrange it in a way that is not supported")
        return np.ascontiguousarray(result.weights)

    if not isinstance(tensor, QTensor):
        return process(tensor)
    # Where the rows' numbers only change places, so can the quantized rows.
    numbers = np.arange(tensor.shape[0], dtype=np.float64)[:, None] + [0, 0.5]
    order = process(numbers.copy())
    if order.shape != numbers.shape or not np.array_equal(order[order[:, 0].argsort()], numbers):
        return process(dequantize(tensor))
    if np.array_equal(order, numbers):
        return tensor
    arrays = [array[order[:, 0].astype(np.int64)] for array in tensor._arrays]
    return rebuild(tensor.format, tensor._storage, tensor.shape[0], arrays, None)


def _join_float_experts(tensors: dict[str, Any]) -> dict[str, Any]:
    """A model holds each expert's gate and up as one matrix. Quantized ones are joined later."""
    for gate in [name for name in tensors if name.endswith(".experts.gate_proj")]:
        halves = [gate, gate.removesuffix("gate_proj") + "up_proj"]
        if halves[1] in tensors and not all(isinstance(tensors[each], QTensor) for each in halves):
            values = [tensors.pop(each) for each in halves]
            values = [dequantize(each) if isinstance(each, QTensor) else each for each in values]
            tensors[gate.removesuffix("_proj") + "_up_proj"] = np.concatenate(values, axis=1)
    return tensors
