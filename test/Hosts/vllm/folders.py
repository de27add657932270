"""Writes tiny checkpoints of each family, beside floating-point ones with the same values."""

import json
import re
import shutil

import numpy as np
from safetensors.numpy import load_file, save_file

import checkpoints
import qgemm as qg
from models import make_model

#: With two ranks, each holds half a block of o_proj's scales, and they share the one key head.
DENSE = {"num_key_value_heads": 1, "attention_bias": True, "hidden_size": 256}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 192}


def _scale(tensors, values, name, factor):
    tensors[name] = tensors[name] * tensors[name].dtype.type(factor)
    return tensors, values * np.float32(factor)


def block_fp8(name, shape, factor):
    config = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128] * 2}
    return *_scale(*checkpoints.block_fp8(shape), "l.weight_scale_inv", factor / 128), config


def static_fp8(name, shape, factor):
    tensors, values = checkpoints.block_fp8(shape, shape, scale="weight_scale")
    tensors, values = _scale(tensors, values, "l.weight_scale", factor / 128)
    tensors["l.input_scale"] = np.float32(2**-5)
    return tensors, values, {"quant_method": "fp8", "activation_scheme": "static"}


def gptq(name, shape, factor):
    # A layer that is split by columns cannot have them permuted.
    is_permuted = not name.endswith(("o_proj", "down_proj"))
    tensors, values, config = checkpoints.gptq(
        shape, is_permuted=is_permuted, seed=sum(name.encode())
    )
    return *_scale(tensors, values, "l.scales", factor / 8), config | {"desc_act": True}


def awq(name, shape, factor):
    tensors, values, config = checkpoints.awq(shape)
    return *_scale(tensors, values, "l.scales", factor / 8), config


def nvfp4(name, shape, factor):
    tensors, values = checkpoints.modelopt_nvfp4(shape)
    channels = np.linspace(0.5, 2, shape[1], dtype=np.float32)
    if "experts" not in name:
        tensors["l.pre_quant_scale"], values = channels, values * channels
    config = {"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 16}
    return *_scale(tensors, values, "l.weight_scale_2", factor / 256), config


def rounded(format):
    """Return a writer that leaves a layer in floating point, for qgemm to quantize."""

    def write(name, shape, factor):
        values = np.random.default_rng(sum(name.encode())).normal(0, factor / 32, shape)
        values = values.astype(np.float32)
        return {"l.weight": values}, qg.dequantize(qg.quantize(values, format)), None

    return write


def replace(folder, tensors, config=None):
    save_file(
        {k: np.asarray(v, order="C") for k, v in tensors.items()}, folder / "model.safetensors"
    )
    if config:
        settings = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(settings | {"quantization_config": config}))


def write_pair(folder, kind, write, pattern=r"_proj", **settings):
    """Quantize the layers that match a pattern. Return the two folders."""
    served, plain = folder / "served", folder / "plain"
    make_model(kind, **settings).save_pretrained(plain)
    shutil.copytree(plain, served)
    values = load_file(plain / "model.safetensors")
    tensors, config = dict(values), None
    layers = [key for key in sorted(values) if re.search(rf"{pattern}\.weight$", key)]
    for number, key in enumerate(layers):
        name = key.removesuffix(".weight")
        parts, values[key], config = write(name, tensors.pop(key).shape, 2.0 ** (number % 4 - 2))
        tensors |= {name + part.removeprefix("l"): each for part, each in parts.items()}
    replace(served, tensors, config)
    replace(plain, values)
    return served, plain


def write_gpt_oss(folder):
    served, plain = folder / "served", folder / "plain"
    settings = {"num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 96}
    make_model("gpt_oss", **settings).save_pretrained(plain)
    shutil.copytree(plain, served)
    values = load_file(plain / "model.safetensors")
    tensors = dict(values)
    for key in [key for key in values if key.endswith(("gate_up_proj", "down_proj"))]:
        weight = qg.quantize(np.ascontiguousarray(4 * tensors.pop(key).swapaxes(1, 2)), "mxfp4")
        tensors[f"{key}_blocks"] = weight.data.reshape(*weight.scale.shape, 16)
        tensors[f"{key}_scales"] = weight.scale.view(np.uint8)
        values[key] = qg.dequantize(weight).swapaxes(1, 2)
    replace(served, tensors, {"quant_method": "mxfp4"})
    replace(plain, values)
    return served, plain
