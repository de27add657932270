"""`load`, on what the families' writers put into ordinary checkpoints."""

import json

import numpy as np
import pytest

import checkpoints
import qgemm as qg
from checkpoints import FP8, assert_means, spread, write

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("method", "block"), [("tensor", (256, 384)), ("row", (1, 384)), ("block", (128, 128))]
)
def test_gptqmodels_fp8_scales_divide(tmp_path, method, block):
    tensors, _ = checkpoints.block_fp8((256, 384), block)
    inverse = tensors["l.weight_scale_inv"]
    values = tensors["l.weight"].astype("f4") / spread(inverse, (256, 384), block)
    config = {"quant_method": "fp8", "format": "float8_e4m3fn", "bits": 8, "group_size": -1}
    config |= {"weight_scale_method": method, "weight_scale_semantics": "inverse"}
    config |= {"weight_block_size": block if method == "block" else None, "rotation": None}
    write(tmp_path, tensors | {"l.weight_scale_inv": inverse.squeeze()}, config)
    assert_means(qg.load(tmp_path)["l.weight"], values, ulps=2)


def test_a_gptq_zero_point_of_0_borrows_from_its_neighbour(tmp_path):
    # The zero points 0, 3, 8, 8, 8, 8, 8, 8, as GPTQModel stores them in version 1.
    zeros = np.uint32([[0x88888830 - 0x11111111]]).view(np.int32)
    tensors = {
        "l.qweight": np.zeros((1, 8), "i4"),
        "l.qzeros": zeros,
        "l.scales": np.ones((1, 8), "f2"),
    }
    weight = qg.load(write(tmp_path, tensors, {"quant_method": "gptq"}))["l.weight"]
    assert qg.dequantize(weight, target="reference")[:, 0].tolist() == [0, -3, *[-8] * 6]


def test_gptq_with_overrides_and_a_record_of_calibration(tmp_path):
    first, first_values, config = checkpoints.gptq()
    second, second_values, _ = checkpoints.gptq(bits=8, group=32)
    second = {name.replace("l.", "mlp.down."): each for name, each in second.items()}
    config |= {"dynamic": {"-:.*attn": {}, r"+:.*\.down": {"bits": 8, "group_size": 32}}}
    config |= {"damp_percent": 0.01, "true_sequential": True, "dataset": "c4", "sym": False}
    config |= {"meta": {"quantizer": ["gptqmodel:5.0"]}, "is_marlin_format": False, "new": None}
    weights = qg.load(write(tmp_path, first | second, config))
    assert_means(weights["l.weight"], first_values)
    assert_means(weights["mlp.down.weight"], second_values)


@pytest.mark.parametrize("name", ["GPTQConfig", "AwqConfig"])
def test_the_configs_that_transformers_writes(tmp_path, transformers, name):
    tensors, values, _ = checkpoints.gptq() if name == "GPTQConfig" else checkpoints.awq()
    config = json.loads(getattr(transformers, name)(4, group_size=64).to_json_string())
    assert_means(qg.load(write(tmp_path, tensors, config))["l.weight"], values)


def test_block_fp8_beside_config_groups(tmp_path):
    tensors, values = checkpoints.block_fp8()
    groups = {"a": {"weights": {"num_bits": 8, "type": "float"}, "targets": ["Linear"]}}
    for method in ("fp8", "modelopt", "compressed-tensors"):
        config = {"quant_method": method, "weight_block_size": [128, 128], "config_groups": groups}
        assert_means(qg.load(write(tmp_path, tensors, config))["l.weight"], values)


def test_modelopts_block_scales_have_four_axes(tmp_path):
    tensors, values = checkpoints.block_fp8((256, 384), scale="weight_scale")
    write(tmp_path, tensors | {"l.weight_scale": tensors["l.weight_scale"].reshape(2, 1, 3, 1)})
    config = {"producer": {"name": "modelopt"}, "quantization": {"quant_algo": "FP8_PB_WO"}}
    (tmp_path / "hf_quant_config.json").write_text(json.dumps(config))
    assert_means(qg.load(tmp_path)["l.weight"], values)


@pytest.mark.parametrize("shape", [(), (3, 1, 1), (3, 16)])
def test_modelopts_fused_experts_have_k_first(tmp_path, shape):
    data = RANDOM.standard_normal((3, 32, 16), np.float32).astype(FP8)
    scale = RANDOM.uniform(1, 2, shape).astype("f4")
    tensors = {"e.down_proj": data, "e.down_proj_weight_scale": scale}
    weights = qg.load(write(tmp_path, tensors, {"quant_method": "modelopt", "quant_algo": "FP8"}))
    values = data.astype("f4") * (scale[:, None] if scale.ndim == 2 else scale)
    assert_means(weights["e.down_proj.weight"][2], values[2].T)


def test_modelopts_fused_nvfp4(tmp_path):
    matrix, values = checkpoints.modelopt_nvfp4()
    tensors = {
        name.replace("l.weight", "e.up_proj_weight"): np.stack([each.T] * 2) if each.ndim else each
        for name, each in matrix.items()
    }
    tensors["e.up_proj"] = tensors.pop("e.up_proj_weight")
    weights = qg.load(write(tmp_path, tensors, {"quant_algo": "NVFP4", "group_size": 16}))
    assert_means(weights["e.up_proj.weight"][1], values)


def test_modelopts_int4_pairs_rows(tmp_path):
    codes, scale = RANDOM.integers(-8, 8, (6, 64)), RANDOM.uniform(1, 2, (6, 2)).astype("f4")
    pairs = (codes[::2] & 15 | (codes[1::2] & 15) << 4).astype("u1")
    config = {"quant_algo": "W4A16_AWQ", "group_size": 32, "has_zero_point": False}
    weights = qg.load(write(tmp_path, {"l.weight": pairs, "l.weight_scale": scale}, config))
    assert_means(weights["l.weight"], codes.astype("f4") * spread(scale, (6, 64), (1, 32)))
