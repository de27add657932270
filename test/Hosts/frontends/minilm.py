"""Xenova/all-MiniLM-L6-v2, as it is published in int8 and as ONNX Runtime makes it 4 bits."""

import numpy as np
import onnx
from frontends import import_onnx
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from transformers import PreTrainedTokenizerFast

NAME = "Xenova/all-MiniLM-L6-v2"
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


def prepare(kind, folder):
    """The ONNX file, and its IR."""
    if kind == "int8":
        model = hf_hub_download(NAME, "onnx/model_quantized.onnx")
        return model, import_onnx(model, folder, "--opset-version=17")
    # The importer needs the type of each product, which it cannot infer for MatMulNBits.
    floats = onnx.load(hf_hub_download(NAME, "onnx/model.onnx"))
    floats = onnx.version_converter.convert_version(floats, 17)
    quantizer = MatMulNBitsQuantizer(
        onnx.shape_inference.infer_shapes(floats, data_prop=True), block_size=32
    )
    quantizer.process()
    model = folder / "model.onnx"
    onnx.save(quantizer.model.model, model)
    return model, import_onnx(model, folder)


def tokenize(sentences):
    """The model's inputs, padded to the longest sentence."""
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=hf_hub_download(NAME, "tokenizer.json"), pad_token="[PAD]"
    )
    encoded = tokenizer(sentences, padding=True, return_token_type_ids=True)
    return [np.array(encoded[name], np.int64) for name in INPUTS]


def pool(states, mask):
    """The sentences' embeddings, of length 1."""
    sums = (states * mask[..., None]).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)
