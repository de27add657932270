"""Xenova/all-MiniLM-L6-v2, as it is published in int8 and as ONNX Runtime makes it 4 bits."""

import numpy as np
import onnx
from frontends import import_onnx
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from tokenizers import Tokenizer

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
    tokenizer = Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json"))
    tokenizer.enable_padding()
    rows = [(each.ids, each.attention_mask, each.type_ids) for each in tokenizer.encode_batch(sentences)]
    return list(np.array(rows, np.int64).transpose(1, 0, 2).copy())


def pool(states, mask):
    """The sentences' embeddings, of length 1."""
    sums = (states * mask[..., None]).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)
