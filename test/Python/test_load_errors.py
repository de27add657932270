"""A bad checkpoint gets an error that names the tensor and the cause."""

import contextlib
import json
import struct

import numpy as np
import pytest

import checkpoints
import qgemm as qg
from checkpoints import write

FP8 = checkpoints.block_fp8()[0]
NVFP4 = checkpoints.modelopt_nvfp4()[0]
GPTQ, _, GPTQ_CONFIG = checkpoints.gptq()
AWQ, _, AWQ_CONFIG = checkpoints.awq()
BITNET = {"l.weight": np.zeros((2, 8), np.uint8), "l.weight_scale": np.ones(1, np.float32)}
BITNET_CONFIG = {"quant_method": "bitnet"}
MARLIN = {"l.B": np.zeros((4, 8), np.int32), "l.s": np.ones((1, 4), np.float16)}
BYTES = {"dtype": "U8", "shape": [8], "data_offsets": [0, 8]}
PACKED = {
    "l.weight_packed": np.zeros((4, 24), np.int32),
    "l.weight_scale": np.ones((4, 2), np.float16),
    "l.weight_shape": np.array([4, 192]),
}


def without(tensors, name):
    return {key: each for key, each in tensors.items() if key != name}


def grouped(**weights):
    return {"config_groups": {"a": {"weights": {"group_size": 96, "num_bits": 4} | weights}}}


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        (without(FP8, "l.weight_scale_inv"), None, "l.weight: .* its scale is missing"),
        (without(FP8, "l.weight"), None, "l.weight_scale_inv: the quantized weight .* missing"),
        (FP8 | {"l.weight_scale_inv": np.ones((7, 7), "f4")}, None, r"inv has a grid of \(7, 7\)"),
        (FP8 | {"l.weight_scale_inv": np.ones((2, 3))}, None, "l.weight_scale_inv holds float64"),
        (FP8, {"weight_block_size": [64, 64]}, "l.weight: .* under the config's blocks"),
        (FP8, {"weight_block_size": [0, 128]}, "config: weight_block_size is 0"),
        (FP8, {"quant_method": "hqq"}, "the config: quant_method is 'hqq'"),
        (FP8, "fp8", "quantization_config is 'fp8', but must be an object"),
        (without(NVFP4, "l.weight_scale_2"), None, "l.weight: its global scale is missing"),
        (NVFP4 | {"l.weight": NVFP4["l.weight"][:, 8:]}, None, "l.weight_scale: scale has shape"),
        (without(GPTQ, "l.qzeros"), GPTQ_CONFIG, "l.qweight: the tensor l.qzeros is missing"),
        (GPTQ | {"l.g_idx": np.zeros(160, np.int32)}, GPTQ_CONFIG, "l.g_idx must give 64 columns"),
        (without(GPTQ, "l.g_idx"), GPTQ_CONFIG | {"desc_act": True}, "l.g_idx is missing"),
        (GPTQ, GPTQ_CONFIG | {"bits": "4"}, "config: bits is '4', but must be one of 4, 8"),
        (GPTQ, GPTQ_CONFIG | {"bits": 8}, "l.qzeros has 3 words .* the config's 8 bits"),
        (checkpoints.gptq((32, 64), bits=2)[0], {"quant_method": "gptq"}, "its codes have 2 bits"),
        (GPTQ, GPTQ_CONFIG | {"checkpoint_format": "marlin"}, "checkpoint_format is 'marlin'"),
        (AWQ, AWQ_CONFIG | {"version": "gemv"}, "config: version is 'gemv'"),
        (AWQ | {"l.qweight": AWQ["l.qweight"][:, 1:]}, AWQ_CONFIG, "but l.scales has shape"),
        (BITNET | {"l.weight_scale": np.zeros(1, "f4")}, BITNET_CONFIG, r"l.weight_scale is \[0"),
        (BITNET | {"l.weight": np.full((2, 8), 12, "u1")}, BITNET_CONFIG, "l.weight: .* code 3"),
        (BITNET, BITNET_CONFIG | {"linear_class": "x"}, "config: linear_class is 'x'"),
        (PACKED, None, "l.weight_scale fits blocks of any of .* no config says which"),
        (PACKED | {"l.weight_shape": np.array([5, 192])}, grouped(), "shape .* it has 4 rows"),
        (PACKED, grouped(symmetric=False), "l.weight_zero_point is missing"),
        (BITNET, None, "l.weight: it looks like BitNet.* name the format"),
        (
            GPTQ,
            GPTQ_CONFIG | {"rotation": "hadamard"},
            "rotation is 'hadamard', but qgemm does not",
        ),
        (
            GPTQ,
            GPTQ_CONFIG | {"shuffle": True},
            "shuffle is True, but qgemm does not know that key",
        ),
        (GPTQ, GPTQ_CONFIG | {"dynamic": {"l": {"bits": 3}}}, "dynamic.l.bits is 3"),
        (GPTQ, GPTQ_CONFIG | {"dynamic": {"(": {}}}, "pattern '.' is invalid"),
        (GPTQ, GPTQ_CONFIG | {"format": "gptq", "checkpoint_format": "gptq_v2"}, "disagree"),
        (GPTQ | {"l.lora_A": np.ones(2)}, GPTQ_CONFIG, "l.lora_A is part of a quantized layer"),
        (GPTQ, {"quant_method": "fp8"}, "l.(qweight|qzeros|g_idx): the quantized weight"),
        (MARLIN, GPTQ_CONFIG | {"checkpoint_format": "marlin"}, "checkpoint_format is 'marlin'"),
        (MARLIN, {"bits": 4, "is_marlin_format": True}, "is_marlin_format is True"),
        (AWQ, AWQ_CONFIG | {"backend": "llm-awq"}, "backend is 'llm-awq'"),
        (AWQ | {"act.scales": np.ones(8, "f4")}, AWQ_CONFIG, "act.scales scales the input of a"),
        (FP8 | {"m.pre_quant_scale": np.ones(2)}, None, "m.pre_quant_scale: the quantized weight"),
        (FP8, {"quant_algo": "W4A8_AWQ"}, "quant_algo is 'W4A8_AWQ'"),
        (FP8, {"tile": 3}, "the config with the keys tile: quant_method is None"),
        (PACKED, grouped(observer="mse", twist=2), "config_groups.a.weights.twist is 2"),
        (PACKED, grouped() | {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparsity_"),
    ],
)
def test_inconsistent_or_unsupported_layers(tmp_path, tensors, config, message):
    with pytest.raises(qg.Error, match=message):
        qg.load(write(tmp_path, tensors, config))


def test_a_truncated_safetensors_file(tmp_path):
    path = write(tmp_path, FP8) / "model.safetensors"
    content = path.read_bytes()
    for size, message in [(-1, "l.weight: it ends"), (20, "its header needs"), (0, "it has only")]:
        path.write_bytes(content[:size])
        with pytest.raises(qg.Error, match=f"model.safetensors: {message}.* truncated"):
            qg.load(tmp_path)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"x": {"dtype": "F32", "shape": [3], "data_offsets": [0, 8]}}, "x: it has 8 bytes"),
        ({"x": {"dtype": "F9", "shape": [8], "data_offsets": [0, 8]}}, "x: its dtype F9"),
        ({"x": {"dtype": "U8", "shape": [-8], "data_offsets": [0, 8]}}, "x: it has 8 bytes"),
        ({"x": {"dtype": "U8", "shape": [4], "data_offsets": [4, 8]}}, "offset for tensor `x`"),
        ({"x": BYTES, "X": BYTES | {"dtype": "I8"}}, "has the key 'x' twice"),
        ({"x": BYTES, "y": BYTES}, "offset for tensor"),
        ({"x": BYTES | {"shape": [4], "data_offsets": [0, 4]}}, "not fully covered"),
        ({"x": BYTES, "__metadata__": {"step": 1}}, "expected a string"),
        ([], "invalid JSON in header"),
    ],
)
def test_a_damaged_header(tmp_path, header, message):
    text = json.dumps(header).replace("X", "x").encode()
    (tmp_path / "x").write_bytes(len(text).to_bytes(8, "little") + text + bytes(8))
    with pytest.raises(qg.Error, match=message):
        qg.load(tmp_path / "x")


def test_configs_that_disagree(tmp_path):
    (tmp_path / "quantize_config.json").write_text(json.dumps(GPTQ_CONFIG | {"group_size": 80}))
    with pytest.raises(qg.Error, match=r"group_size is \(1, 64\), but another config has"):
        qg.load(write(tmp_path, GPTQ, GPTQ_CONFIG))


def test_a_gguf_tensor_with_no_axes(tmp_path):
    header = struct.pack("<4sIQQQcIIQ", b"GGUF", 3, 1, 0, 1, b"w", 0, 0, 0)
    (tmp_path / "model.gguf").write_bytes(header.ljust(128, b"\0"))
    with pytest.raises(qg.Error, match="w: it has 0 axes, but must have 1 to 4"):
        qg.load(tmp_path)


def test_a_bad_gguf_file(write_gguf):
    gguf = pytest.importorskip("gguf")
    kinds, values = gguf.GGMLQuantizationType, np.ones((2, 64), np.float32)
    path = write_gguf({"l.weight": (np.zeros((2, 66), np.uint8), kinds.IQ2_XXS)})
    with pytest.raises(qg.Error, match=r"l\.weight: its type is IQ2_XXS, but must be one of Q8_0"):
        qg.load(path)

    path = write_gguf({"l.weight": (gguf.quantize(values, kinds.Q8_0), kinds.Q8_0)})
    content = path.read_bytes()
    path.write_bytes(content[:-40])
    with pytest.raises(qg.Error, match=r"truncated before the end of l\.weight"):
        qg.load(path)
    for size in range(4, 128):
        path.write_bytes(content[:size])
        with pytest.raises(qg.Error, match="truncated"):
            qg.load(path)


@pytest.mark.parametrize("kind", ["safetensors", "own", "gguf"])
def test_any_damaged_byte_of_a_header_loads_or_is_an_error(tmp_path, kind, request):
    path = write(tmp_path, GPTQ, GPTQ_CONFIG) / "model.safetensors"
    if kind == "own":
        qg.save(qg.load(path), path)
    if kind == "gguf":
        q8_0 = pytest.importorskip("gguf").GGMLQuantizationType.Q8_0
        path = request.getfixturevalue("write_gguf")({"w": (np.zeros((2, 34), np.uint8), q8_0)})
    content, refused = path.read_bytes(), 0
    for position in range(min(len(content), 500)):
        for byte in b"9\xff":
            path.write_bytes(content[:position] + bytes([byte]) + content[position + 1 :])
            refused += 1
            with contextlib.suppress(qg.Error):
                qg.load(path)
                refused -= 1
    assert refused > 100


def test_bad_folders(tmp_path):
    def refuses(message, source=tmp_path):
        with pytest.raises(qg.Error, match=message):
            qg.load(source)

    refuses("holds no .safetensors or .gguf file")
    refuses("does not exist", tmp_path / "absent")
    refuses("of type int, but must be a path", 3)
    refuses("must be hf://owner/name", "hf://name")
    (tmp_path / "a.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    refuses("a.safetensors: it is a Git LFS pointer")
    write(tmp_path, FP8, name="a.safetensors")
    (tmp_path / "config.json").write_text("{")
    refuses("config.json cannot be read as JSON")
    write(tmp_path, FP8, name="b.safetensors")
    refuses("b.safetensors: the checkpoint holds l.weight.* twice")
    write(tmp_path, {}, name="a-00001-of-00002.safetensors")
    refuses("a-00002-of-00002.safetensors: it is missing")
    for file, message in [
        ("c.safetensors", "puts x in c.safetensors, which is missing"),
        ("../a.safetensors", "which is not a file beside it"),
        ("a.safetensors", "puts x in a.safetensors, but no file holds it"),
    ]:
        index = json.dumps({"weight_map": {"x": file}})
        (tmp_path / "model.safetensors.index.json").write_text(index)
        refuses(message)
