"""Writes checkpoints for tests, and judges what is loaded from them."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import qgemm as qg

FP8, E8M0, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu, ml_dtypes.bfloat16
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
E2M1 = np.concatenate([E2M1, -E2M1])


def write(folder, tensors, config=None, name="model.safetensors"):
    save_file({key: np.asarray(each, order="C") for key, each in tensors.items()}, folder / name)
    if config is not None:
        (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    return folder


def spread(grid, shape, block):
    """Each element's entry of a grid."""
    rows, columns = (np.arange(size) // step for size, step in zip(shape, block, strict=True))
    return grid.astype(np.float32)[rows][:, columns]


def pack_words(codes, bits, order=None):
    """Along the last axis. Position p of a word holds code order[p]."""
    count = 32 // bits
    groups = codes.astype(np.uint32).reshape(*codes.shape[:-1], -1, count)
    shifted = groups[..., order or slice(None)] << np.arange(0, 32, bits, dtype=np.uint32)
    return shifted.sum(axis=-1, dtype=np.uint32).view(np.int32)


def block_fp8(shape=(200, 320), block=(128, 128), dtype=np.float32, scale="weight_scale_inv"):
    random = np.random.default_rng(0)
    data = random.standard_normal(shape, np.float32).astype(FP8)
    grid = [-(-size // step) for size, step in zip(shape, block, strict=True)]
    scales = random.uniform(0.1, 9, grid).astype(np.float32).astype(dtype)
    values = data.astype(np.float32) * spread(scales, shape, block)
    return {"l.weight": data, f"l.{scale}": scales}, values


def modelopt_nvfp4(shape=(24, 64)):
    random = np.random.default_rng(1)
    codes = random.integers(0, 16, shape, np.uint8)
    scale = random.uniform(1, 400, (shape[0], shape[1] // 16)).astype(np.float32).astype(FP8)
    tensors = {
        "l.weight": codes[:, ::2] | codes[:, 1::2] << 4,
        "l.weight_scale": scale,
        "l.weight_scale_2": np.float32(0.0123),
    }
    return tensors, E2M1[codes] * (spread(scale, shape, (1, 16)) * np.float32(0.0123))


def _integers(shape, bits, group, is_permuted, seed=2):
    random = np.random.default_rng(seed)
    groups = (np.arange(shape[1]) // group).astype(np.int32)
    grid = (shape[0], groups[-1] + 1)
    groups = random.permutation(groups) if is_permuted else groups
    codes, zero = random.integers(0, 2**bits, shape), random.integers(0, 2**bits, grid)
    scale = random.uniform(0.01, 0.1, grid).astype(np.float16)
    values = (codes - zero[:, groups]).astype(np.float32) * scale[:, groups].astype(np.float32)
    return codes, zero, scale, groups, values


def gptq(shape=(24, 160), bits=4, group=64, is_permuted=False, version=1, seed=2):
    codes, zero, scale, groups, values = _integers(shape, bits, group, is_permuted, seed)
    # Version 1 subtracts a one for each zero point from the whole word.
    ones = pack_words(np.full(32 // bits, version == 1), bits)
    tensors = {
        "l.qweight": pack_words(codes, bits).T,
        "l.qzeros": pack_words(zero.T, bits) - ones,
        "l.scales": scale.T,
        "l.g_idx": groups,
    }
    config = {"quant_method": "gptq", "bits": bits, "group_size": group, "desc_act": is_permuted}
    return tensors, values, config | ({} if version == 1 else {"checkpoint_format": "gptq_v2"})


def awq(shape=(24, 192), group=64):
    codes, zero, scale, _, values = _integers(shape, 4, group, False)
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    tensors = {
        "l.qweight": pack_words(codes.T, 4, order),
        "l.qzeros": pack_words(zero.T, 4, order),
        "l.scales": scale.T,
    }
    return tensors, values, {"quant_method": "awq", "group_size": group, "version": "GEMM"}


def compress(model, preset, folder):
    """Have compressed-tensors quantize a model and write its config. Return its layers' values."""
    compressors = pytest.importorskip("compressed_tensors.compressors")
    from compressed_tensors import quantization
    from compressed_tensors.quantization import utils

    scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
    config = quantization.QuantizationConfig(config_groups={"a": scheme}, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    values = {}
    for name, layer in model.named_modules():
        if not hasattr(layer, "weight_scale"):
            continue
        weight, whole = layer.weight.data, None
        rows, columns = (*layer.weight_scale.shape, 1)[:2]
        blocks = weight.reshape(rows, len(weight) // rows, columns, -1)
        if hasattr(layer, "weight_global_scale"):
            whole = layer.weight_global_scale.data = utils.generate_gparam(
                weight.min(), weight.max()
            )
        scale, zero = utils.calculate_qparams(
            blocks.amin((1, 3)), blocks.amax((1, 3)), scheme.weights, whole
        )
        layer.weight_scale.data = scale = scale.reshape(layer.weight_scale.shape)
        layer.weight_zero_point.data = zero = zero.reshape(scale.shape)
        # Its own decompression rounds FP4's values to bf16.
        values[name] = quantization.fake_quantize(
            weight, scale, zero, scheme.weights, global_scale=whole
        )
    compressor = compressors.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    compressor.update_config(folder)
    return values


def is_mapped(array, path):
    """Whether the array's memory is that of a mapping of the file."""
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if line.rstrip().endswith(str(path))]
    return any(int(start, 16) <= array.ctypes.data < int(stop, 16) for start, stop in spans)


def assert_means(weight, values, ulps=0):
    """Check its values, as it is and once prepacked, and that a product uses the same."""
    assert weight.shape == values.shape
    x = np.random.default_rng(3).standard_normal((3, values.shape[1]), np.float32)
    exact, bound = x.astype(np.float64) @ values.T, 2**-18 * (np.abs(x) @ np.abs(values).T)
    for each in (weight, qg.prepack(weight)):
        np.testing.assert_array_max_ulp(qg.dequantize(each, target="reference"), values, ulps)
        assert (np.abs(qg.matmul(x, each, target="reference") - exact) <= bound).all()
