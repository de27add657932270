"""`load`, on checkpoints that are written from their formats' definitions."""

import json
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest

import checkpoints
import qgemm as qg
from checkpoints import BF16, E8M0, assert_means, is_mapped, write
from machine import find_tool


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float32, "weight_scale_inv"), (BF16, "weight_scale_inv"), (E8M0, "scale")],
)
def test_block_fp8_is_mapped(tmp_path, dtype, scale):
    tensors, values = checkpoints.block_fp8(dtype=dtype, scale=scale)
    norm = np.arange(5).astype(BF16)
    weights = qg.load(write(tmp_path, tensors | {"norm.weight": norm}))
    assert list(weights) == ["l.weight", "norm.weight"]
    assert weights["l.weight"].format == "fp8_128x128"
    assert_means(weights["l.weight"], values)
    assert weights["norm.weight"].dtype == BF16
    assert np.array_equal(weights["norm.weight"], norm)
    for array in (weights["l.weight"].data, weights["l.weight"].scale, weights["norm.weight"]):
        assert is_mapped(array, tmp_path / "model.safetensors")


def test_writes_do_not_reach_the_file(tmp_path):
    qg.load(write(tmp_path, {"x": np.ones(3)}))["x"][:] = 2
    assert (qg.load(tmp_path)["x"] == 1).all()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_config_settles_the_block_however_it_was_saved(tmp_path, encoding):
    # Blocks of 128x128 would give the same grid.
    tensors, values = checkpoints.block_fp8((200, 200), (100, 100))
    config = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [100, 100]}}
    text = json.dumps(config, indent=2).replace("\n", "\r\n")
    (write(tmp_path, tensors) / "config.json").write_bytes(text.encode(encoding))
    assert_means(qg.load(tmp_path)["l.weight"], values)
    assert_means(qg.load(str(tmp_path / "model.safetensors"))["l.weight"], values)


def test_a_layer_may_span_shards(tmp_path):
    tensors, values = checkpoints.block_fp8()
    files = {name: f"model-{i + 1:05}-of-00002.safetensors" for i, name in enumerate(tensors)}
    for name, file in files.items():
        write(tmp_path, {name: tensors[name]}, name=file)
    (tmp_path / "._model.safetensors").write_text("from macOS")
    assert_means(qg.load(tmp_path)["l.weight"], values)

    write(tmp_path, tensors, name="consolidated.safetensors")
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    assert_means(qg.load(tmp_path)["l.weight"], values)


def test_a_config_with_several_schemes(tmp_path):
    tensors, values = checkpoints.block_fp8(block=(200, 320), scale="weight_scale")
    tensors["l.weight_scale"] = tensors["l.weight_scale"].reshape(())
    schemes = {
        "a": {"weights": {"num_bits": 4, "group_size": 16}},
        "b": {"weights": {"num_bits": 8}},
    }
    weight = qg.load(write(tmp_path, tensors, {"config_groups": schemes}))["l.weight"]
    assert weight.format == "fp8_tensor"
    assert_means(weight, values)


@pytest.mark.parametrize(
    ("blocks", "scales"), [("up_blocks", "up_scales"), ("up.blocks", "up.scales")]
)
def test_stacks_of_experts(tmp_path, blocks, scales):
    x = np.random.default_rng(0).standard_normal((3, 5, 64), np.float32)
    mx, fp8 = (qg.quantize(x, format, target="reference") for format in ("mxfp4", "fp8_128x128"))
    tensors = {blocks: mx.data.reshape(3, 5, 2, 16), scales: mx.scale.view(np.uint8)}
    weights = qg.load(write(tmp_path, tensors | {"down": fp8.data, "down_scale_inv": fp8.scale}))
    assert is_mapped(weights["up.weight"].data, tmp_path / "model.safetensors")
    for found, wanted in [(weights["up.weight"], mx), (weights["down.weight"], fp8)]:
        assert np.array_equal(*(qg.dequantize(w, target="reference") for w in (found, wanted)))


def test_modelopt_nvfp4(tmp_path):
    tensors, values = checkpoints.modelopt_nvfp4()
    weights = qg.load(write(tmp_path, tensors | {"l.input_scale": np.float32(2)}))
    assert weights["l.weight"].format == "nvfp4"
    assert weights["l.input_scale"] == 2
    assert_means(weights["l.weight"], values)


@pytest.mark.parametrize(
    "options",
    [{}, {"version": 2}, {"bits": 8}, {"is_permuted": True}, {"is_permuted": True, "bits": 8}],
    ids=str,
)
def test_gptq(tmp_path, options):
    tensors, values, config = checkpoints.gptq(**options)
    (weight,) = qg.load(write(tmp_path, tensors, config)).values()
    assert_means(weight, values)
    assert np.array_equal(qg.dequantize(pickle.loads(pickle.dumps(weight))), values)
    if options.keys() <= {"version"}:
        assert is_mapped(weight.data, tmp_path / "model.safetensors")


def test_gptq_needs_a_config_which_may_be_its_own_file(tmp_path):
    tensors, values, config = checkpoints.gptq()
    with pytest.raises(qg.Error, match=r"looks like GPTQ.* qgemm\.load\(\.\.\., config="):
        qg.load(write(tmp_path, tensors))
    assert_means(qg.load(tmp_path, config={"quant_method": "gptq"})["l.weight"], values)
    tensors, values, config = checkpoints.gptq(group=160, version=2)
    (tmp_path / "quantize_config.json").write_text(json.dumps(config | {"group_size": -1}))
    assert_means(qg.load(write(tmp_path, tensors))["l.weight"], values)


def test_permuted_weights_take_options_but_not_other_roles(tmp_path):
    tensors, values, config = checkpoints.gptq(is_permuted=True)
    w = qg.load(write(tmp_path, tensors, config))["l.weight"]
    x = np.eye(160, dtype=np.float32)
    y = qg.matmul(x, w, quantize="int8_row", epilogue=lambda acc: -acc)
    np.testing.assert_allclose(y, -values.T, rtol=2**-20)
    for call in (
        lambda: qg.matmul(w, x),
        lambda: qg.matmul(qg.quantize(x, "int8_row"), w),
        lambda: qg.matmul(x, (w, w), epilogue=lambda g, u: g * u),
    ):
        with pytest.raises(qg.Error, match="permuted columns"):
            call()
    with pytest.raises(qg.Error, match=r"a has shape \(160, 320\)"):
        qg.matmul(np.hstack([x, x]), w)


def test_awq(tmp_path):
    tensors, values, config = checkpoints.awq()
    (weight,) = qg.load(write(tmp_path, tensors, config)).values()
    assert_means(weight, values)
    assert np.array_equal(qg.dequantize(weight), values)
    assert is_mapped(weight.data, tmp_path / "model.safetensors")


def test_qgemm_run_reads_the_same_layer(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/checkpoints.md").read_text()
    (tmp_path / "awq.mlir").write_text(manual.split("```mlir\n")[1].split("```")[0])
    tensors, values, _ = checkpoints.awq((64, 256), 128)
    write(tmp_path, tensors | {"x": np.eye(256, dtype="f4"), "c": np.zeros((256, 64), "f4")})
    flags = [f"--bind={name.removeprefix('l.')}={name}" for name in tensors]
    flags += ["--input=model.safetensors", "--output=out", "--target=cpu"]
    subprocess.run([find_tool("qgemm-run"), "awq.mlir", *flags], cwd=tmp_path, check=True)
    assert np.array_equal(qg.load(tmp_path / "out")["d"], values.T)


@pytest.mark.usefixtures("hub")
def test_a_model_from_the_hub(checkpoint):
    weights = qg.load("hf://HuggingFaceTB/SmolLM2-135M-Instruct@main")
    name = "model.layers.0.mlp.up_proj.weight"
    assert weights[name].shape == (1536, 576)
    assert np.array_equal(weights[name], qg.load(checkpoint)[name])
