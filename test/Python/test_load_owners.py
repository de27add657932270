"""`load`, on checkpoints that their owners' libraries write and decode."""

import json

import numpy as np
import pytest

import qgemm as qg
from checkpoints import assert_means, compress, is_mapped, write
from machine import from_torch


@pytest.fixture
def weight(torch):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(256, 384, generator=generator) * torch.rand(256, 1, generator=generator)


def save_torch(folder, tensors, metadata=None):
    from safetensors.torch import save_file

    tensors = {name: each.detach().contiguous() for name, each in tensors.items()}
    save_file(tensors, folder / "model.safetensors", metadata)
    return folder


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0", "TQ2_0", "MXFP4", "TQ1_0"])
def test_gguf(tmp_path, kind, write_gguf):
    gguf, random = pytest.importorskip("gguf"), np.random.default_rng(0)
    kind = gguf.GGMLQuantizationType[kind]
    stored = gguf.quantize(random.standard_normal((5, 512), np.float32), kind)
    norm = np.arange(7, dtype=np.float32)
    path = write_gguf({"l.weight": (stored, kind), "norm.weight": (norm, None)})
    weights = qg.load(path)
    assert_means(weights["l.weight"], gguf.dequantize(stored, kind))
    assert np.array_equal(qg.load(tmp_path)["norm.weight"], norm)
    assert is_mapped(weights["norm.weight"], path)


@pytest.mark.parametrize(
    ("preset", "format"),
    [
        ("W4A16", "int4_g128"),
        ("W4A16_ASYM", "int4_g128"),
        ("W8A16", None),
        ("W8A8", "int8_row"),
        ("FP8", "fp8_tensor"),
        ("FP8_DYNAMIC", "fp8_row"),
        ("FP8_BLOCK", "fp8_128x128"),
        ("NVFP4A16", "nvfp4"),
        ("MXFP4A16", "mxfp4"),
        ("MXFP6A16", "mxfp6_e2m3"),
        ("MXFP8A16", "mxfp8"),
    ],
)
def test_compressed_tensors(tmp_path, torch, weight, preset, format):
    model = torch.nn.Sequential(torch.nn.Linear(*weight.T.shape, bias=False))
    model[0].weight.data = weight
    values = compress(model, preset, tmp_path)["0"]
    loaded = qg.load(save_torch(tmp_path, model.state_dict()))["0.weight"]
    assert format is None or loaded.format == format
    assert_means(loaded, values.numpy(), ulps=2 if format == "nvfp4" else 0)
    assert preset == "W8A16" or is_mapped(loaded.data, tmp_path / "model.safetensors")


@pytest.mark.parametrize("scale_format", ["float", "ue8m0"])
def test_transformers_fp8(tmp_path, torch, transformers, weight, scale_format):
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
    from transformers.quantizers import AutoHfQuantizer

    config = transformers.FineGrainedFP8Config(scale_fmt=scale_format)
    quantizer = AutoHfQuantizer.from_config(config)
    tensors = Fp8Quantize(quantizer).convert({"l.weight": weight})
    values = Fp8Dequantize(quantizer)._dequantize_one(*tensors.values(), torch.float32)
    write(tmp_path, {name: from_torch(each) for name, each in tensors.items()}, config.to_dict())
    assert_means(qg.load(tmp_path)["l.weight"], values.numpy())


@pytest.mark.parametrize("linear_class", ["bitlinear", "autobitlinear"])
def test_transformers_bitnet(tmp_path, torch, transformers, weight, linear_class):
    from transformers.integrations.bitnet import pack_weights

    codes, scale = weight[:72].round().clamp(-1, 1), torch.tensor([1.7], dtype=torch.bfloat16)
    tensors = {"l.weight": pack_weights(codes.clone()), "l.weight_scale": scale}
    config = transformers.BitNetQuantConfig(linear_class=linear_class).to_dict()
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": config}))
    loaded = qg.load(save_torch(tmp_path, tensors))["l.weight"]
    values = codes / scale if linear_class == "bitlinear" else codes * scale
    assert loaded.format == "ternary"
    assert_means(loaded, values.numpy())
    assert is_mapped(loaded.data, tmp_path / "model.safetensors")


@pytest.mark.parametrize(
    "kind", ["fp8_row", "fp8_128x128", "int8_row", "intx", "mxfp4", "mxfp8", "fp6", "nvfp4"]
)
def test_torchao(tmp_path, torch, weight, kind):
    ao = pytest.importorskip("torchao.quantization")
    from torchao.prototype.mx_formats.mx_tensor import MXTensor
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor
    from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict

    tensor = {
        "fp8_row": lambda: ao.Float8Tensor.from_hp(weight),
        "fp8_128x128": lambda: ao.Float8Tensor.from_hp(weight, granularity=ao.PerBlock([128, 128])),
        "int8_row": lambda: ao.Int8Tensor.from_hp(weight, ao.PerRow()),
        "intx": lambda: ao.IntxUnpackedToInt8Tensor.from_hp(
            weight, (1, 32), torch.int4, mapping_type=ao.MappingType.ASYMMETRIC
        ),
        "mxfp4": lambda: MXTensor.to_mx(weight, torch.float4_e2m1fn_x2),
        "mxfp8": lambda: MXTensor.to_mx(weight, torch.float8_e4m3fn, is_swizzled_scales=True),
        "fp6": lambda: MXTensor.to_mx(weight, "fp6_e3m2"),
        "nvfp4": lambda: NVFP4Tensor.to_nvfp4(
            weight, per_tensor_scale=torch.tensor(0.003), is_swizzled_scales=True
        ),
    }[kind]()
    (loaded,) = qg.load(
        save_torch(tmp_path, *flatten_tensor_state_dict({"l.weight": tensor}))
    ).values()
    assert kind in ("intx", "fp6") or loaded.format == kind
    assert_means(loaded, tensor.dequantize().numpy())


def test_onto_a_device(tmp_path, torch, weight):
    w = qg.quantize(weight, "nvfp4")
    qg.save({"w": w, "x": weight.bfloat16()}, tmp_path / "w")
    loaded = qg.load(tmp_path / "w", device="cpu")
    assert torch.equal(loaded["x"], weight.bfloat16())
    assert loaded["w"].scale.dtype == torch.float8_e4m3fn
    assert torch.equal(qg.dequantize(loaded["w"]), qg.dequantize(w))
    with pytest.raises(qg.Error, match="device is 'gpu'"):
        qg.load(tmp_path / "w", device="gpu")
