"""Models from other quantizers' checkpoints: their names, experts and activations."""

import copy
import json

import numpy as np
import pytest

import checkpoints
import qgemm as qg
from machine import from_torch
from models import TOKENS, assert_same_logits, make_model, torch, transformers

qt = pytest.importorskip("qgemm.torch")
make_config = pytest.importorskip("tiny_configs").make_config

FP8 = torch.float8_e4m3fn
EXPERTS = {"num_experts": 4, "num_local_experts": 4, "num_experts_per_tok": 2}


def quantize_folder(folder, model, encode, config, is_chosen=lambda name: "_proj" in name):
    """Save a model with some weights encoded. Return what `transformers` makes of their values.

    `encode` takes a weight, and returns the tensors of a layer named `l`, and their values.
    """
    model.save_pretrained(folder)
    stored = dict(values := qg.load(folder, copy=True))
    for name in [name for name in stored if stored[name].ndim > 1 and is_chosen(name)]:
        tensors, values[name] = encode(stored.pop(name))
        prefix = name.removesuffix("weight") if name.endswith(".weight") else f"{name}_"
        for key, each in tensors.items():
            stored[name if key == "l.weight" else prefix + key.removeprefix("l.")] = each
    checkpoints.write(folder, values)
    wanted = copy.deepcopy(type(model).from_pretrained(folder))
    checkpoints.write(folder, stored)
    set_config(folder, config)
    return wanted


def set_config(folder, config):
    settings = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(settings | {"quantization_config": config}))


def load(folder, **options):
    """Load a checkpoint, and check that saving the model loses nothing of it."""
    model = qt.from_pretrained(folder, progress=False, **options)
    model.save_pretrained(folder / "saved")
    again = type(model).from_pretrained(folder / "saved").to(model.device)
    tokens = TOKENS.to(model.device)
    assert torch.equal(*(each(tokens, use_cache=False).logits for each in (again, model)))
    return model


def count(model, kind):
    return sum(isinstance(each, kind) for each in model.modules())


def gptq(**options):
    random = np.random.default_rng(0)

    def encode(weight):
        tensors, values, _ = checkpoints.gptq(weight.shape, seed=random, **options)
        tensors["l.scales"] = tensors["l.scales"] / np.float16(16)
        return tensors | {"l.bias": np.zeros(len(weight), "f2")}, values / 16

    return encode, checkpoints.gptq(**options)[2]


def fp8(block=None, **inputs):
    def encode(weight):
        format = qg.Format("e4m3", block or "tensor")
        w = qg.quantize(weight, format)
        name = "l.weight_scale_inv" if block else "l.weight_scale"
        given = {f"l.{key}": np.float32(each) for key, each in inputs.items()}
        return {"l.weight": w.data, name: w.scale, **given}, qg.dequantize(w)

    return encode


def round_inputs(model, function):
    for name, layer in model.named_modules():
        if name.endswith("_proj"):
            layer.register_forward_pre_hook(lambda _, x: function(x[0]))
    return model


def assert_same_rounding(found, wanted, unrounded):
    """A sum that differs in its last bit moves a code now and then. Other rounding moves all."""
    found, wanted, unrounded = (
        each(TOKENS.to(each.device)).logits.cpu() for each in (found, wanted, unrounded)
    )
    assert (found - wanted).norm() < (unrounded - wanted).norm() / 4


@pytest.mark.parametrize("is_permuted", [False, True])
def test_gptq_experts_with_biases_that_the_model_lacks(tmp_path, device, is_permuted):
    model = make_model("qwen3_moe", moe_intermediate_size=128, **EXPERTS)
    wanted = quantize_folder(tmp_path, model, *gptq(is_permuted=is_permuted))
    found = load(tmp_path, activations=None, device=device)
    assert (count(found, qt.Linear), count(found, qt.Experts)) == (4, 1)
    assert_same_logits(found.cpu(), wanted)


def test_gptq_on_gpt2_has_rows_of_outputs(tmp_path):
    def encode(weight):
        tensors, values = gptq()[0](weight.T)
        return {name: each for name, each in tensors.items() if name != "l.bias"}, values.T

    model = transformers.GPT2LMHeadModel(make_config("gpt2"))
    wanted = quantize_folder(tmp_path, model, encode, gptq()[1], lambda name: ".c_" in name)
    assert_same_logits(found := load(tmp_path, activations=None), wanted)
    assert count(found, qt.Linear) == 8


@pytest.mark.parametrize(
    ("name", "kind", "layers"),
    [
        ("llava", "LlavaForConditionalGeneration", 0),
        ("qwen3_vl_moe", "Qwen3VLMoeForConditionalGeneration", 2),
        ("nemotron_h", "NemotronHForCausalLM", 1),
        ("mamba2", "Mamba2ForCausalLM", 0),
    ],
)
def test_names_and_layouts_that_transformers_converts(tmp_path, name, kind, layers):
    def encode(weight):
        is_stack = weight.ndim == 3
        tensors, values = fp8((128, 128))(weight.swapaxes(1, 2).copy() if is_stack else weight)
        if is_stack:
            # Qwen3-VL's own checkpoints have K before N.
            tensors["l.scale_inv"] = tensors.pop("l.weight_scale_inv")
        return tensors, values

    config = {"quant_method": "fp8", "weight_block_size": [128, 128], "fmt": "e4m3"}
    settings = make_config(name)
    if name == "nemotron_h":
        settings.layers_block_type = ["full_attention", "moe"]
    if name == "qwen3_vl_moe":
        settings.text_config.moe_intermediate_size = 384
    wanted = quantize_folder(tmp_path, getattr(transformers, kind)(settings), encode, config)
    found = load(tmp_path, activations=None)
    assert count(found, qt.Experts) == layers
    assert not [name for name, _ in found.named_parameters() if name.endswith("_proj.weight")]
    assert_same_logits(found, wanted)


def test_a_fused_layer_that_transformers_splits():
    from transformers.core_model_loading import Chunk

    from qgemm._checkpoint.layer import Layer
    from qgemm.torch._models.stored_weight import Source, StoredWeight

    weight = qg.quantize(torch.randn(192, 128), "fp8_128x128")
    stored = StoredWeight.of(Source("qkv", Layer(weight)), False, torch.float32, "cpu")
    parts = Chunk().convert({"qkv": stored}, ["qkv"], ["q", "k", "v"]).values()
    assert all(isinstance(each, StoredWeight) for each in parts)
    assert torch.equal(torch.cat([each.materialize() for each in parts]), qg.dequantize(weight))


def test_modelopts_fused_experts_in_llama4(tmp_path):
    model = make_model("llama4_text", intermediate_size_mlp=256, **EXPERTS)
    config = {"quant_method": "modelopt", "quant_algo": "FP8"}
    wanted = quantize_folder(tmp_path, model, fp8(), config)
    assert_same_logits(found := load(tmp_path), wanted)
    assert count(found, qt.Experts) == 1


def test_a_layer_for_each_of_llama4s_experts():
    model = make_model("llama4_text", intermediate_size_mlp=256, **EXPERTS)
    state, prefix = model.state_dict(), "model.layers.0.feed_forward.experts"
    gate, up = state.pop(f"{prefix}.gate_up_proj").chunk(2, 2)
    for name, stack in {"gate": gate, "up": up, "down": state.pop(f"{prefix}.down_proj")}.items():
        for index, matrix in enumerate(stack):
            weight = state[f"{prefix}.{index}.{name}_proj.weight"] = qg.quantize(matrix.T, "nvfp4")
            matrix.copy_(qg.dequantize(weight).T)
    other = make_model("llama4_text", intermediate_size_mlp=256, initializer_range=1.0, **EXPERTS)
    assert_same_logits(qt.convert(other, checkpoint=state, activations=None, progress=False), model)
    assert count(other, qt.Experts) == 1


def test_modelopts_pre_quant_scale_multiplies_the_input(tmp_path):
    def encode(weight):
        factor = np.linspace(0.25, 4, weight.shape[1], dtype="f4")
        tensors, values = fp8(pre_quant_scale=factor)(weight)
        return tensors, values * factor

    model = make_model("qwen3_moe", moe_intermediate_size=128, **EXPERTS)
    wanted = quantize_folder(
        tmp_path, model, encode, {"quant_method": "modelopt", "quant_algo": "FP8"}
    )
    assert_same_logits(found := load(tmp_path), wanted)
    layers = [each.model.layers[0].self_attn.q_proj for each in (found, wanted)]
    assert torch.equal(layers[0].weight, layers[1].weight)


@pytest.mark.parametrize(("name", "activation"), [("bloom", "gelu_impl"), ("gpt_neox", "act")])
def test_awqs_scales_divide_the_activation(tmp_path, name, activation):
    def encode(weight):
        tensors, values, _ = checkpoints.awq(weight.shape)
        return tensors | {"l.scales": tensors["l.scales"] / np.float16(16)}, values / 16

    model = transformers.AutoModelForCausalLM.from_config(make_config(name))
    wanted = quantize_folder(tmp_path, model, encode, checkpoints.awq()[2], lambda n: "mlp" in n)
    scales = {}
    for key, module in wanted.named_modules():
        if key.endswith("mlp"):
            divisor = torch.linspace(0.25, 4, module.dense_4h_to_h.in_features)
            module.dense_4h_to_h.weight.data /= divisor
            scales[f"{key}.{activation}.scales"] = divisor.numpy()
    checkpoints.write(tmp_path, scales, name="scales.safetensors")
    (tmp_path / "model.safetensors").rename(tmp_path / "weights.safetensors")
    assert_same_logits(load(tmp_path, activations=None), wanted)


@pytest.mark.parametrize("mode", ["online", "normalized"])
def test_bitnet_gives_the_logits_of_transformers(tmp_path, mode):
    from transformers.integrations.bitnet import pack_weights

    def encode(weight):
        codes = torch.from_numpy(weight * 50).round().clamp(-1, 1)
        tensors = {
            "l.weight": from_torch(pack_weights(codes)),
            "l.weight_scale": np.float32([0.03]),
        }
        if mode == "normalized":
            tensors["l.rms_norm.weight"] = np.linspace(0.5, 2, weight.shape[1], dtype="f4")
        return ({"l.weight": weight} if mode == "online" else tensors), weight

    config = {"quant_method": "bitnet", "linear_class": "autobitlinear"}
    config |= {"use_rms_norm": True} if mode == "normalized" else {"quantization_mode": "online"}
    quantize_folder(tmp_path, make_model("bitnet"), encode, config)
    with torch.compiler.set_stance("force_eager"):
        wanted = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
        assert_same_rounding(load(tmp_path), wanted, load(tmp_path, activations=None))


def test_transforms_are_refused_on_every_path(tmp_path):
    rotation = {"config_groups": {"v": {"apply": [{"location": "input"}]}}}
    quantize_folder(tmp_path, make_model(), fp8(), {"transform_config": rotation})
    for call in (qg.load, qt.from_pretrained, lambda f: qt.convert(make_model(), checkpoint=f)):
        with pytest.raises(qg.Error, match=r"apply\[0\]\.location is 'input'"):
            call(tmp_path)


def compressed(activations):
    weights = {"num_bits": 8, "type": "float", "strategy": "tensor"}
    group = {"targets": ["Linear"], "weights": weights, "input_activations": activations}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}


@pytest.mark.parametrize(
    ("config", "format"),
    [
        (compressed(None), None),
        ({"quant_method": "modelopt", "quant_algo": "FP8_PB_WO"}, None),
        (compressed({"type": "float", "strategy": "token", "dynamic": True}), "fp8_row"),
        (compressed({"type": "int", "strategy": "token", "dynamic": True}), "int8_row"),
        ({"quant_method": "fp8", "activation_scheme": "dynamic"}, "fp8_row"),
    ],
)
def test_activations_follow_the_config(tmp_path, device, config, format):
    quantize_folder(tmp_path, make_model(), fp8(), config)
    assert load(tmp_path, device=device).model.layers[0].mlp.up_proj.activations == format
    model = qt.convert(make_model(), checkpoint=qg.load(tmp_path), device=device, progress=False)
    assert model.model.layers[0].mlp.up_proj.activations == format


@pytest.mark.parametrize(
    "config",
    [
        {"quant_method": "fp8", "activation_scheme": "static"},
        {"quant_method": "modelopt", "quant_algo": "FP8"},
        compressed({"type": "float", "strategy": "tensor", "dynamic": False}),
    ],
)
def test_static_scales_are_used(tmp_path, device, config):
    # It is so small that values saturate, which no dynamic scale would let them.
    scale = 2.0**-9
    wanted = quantize_folder(tmp_path, make_model(), fp8(input_scale=scale), config)
    round_inputs(wanted, lambda x: (x / scale).clamp(-448, 448).to(FP8).float() * scale)
    unrounded = load(tmp_path, activations=None)
    assert_same_rounding(load(tmp_path, device=device), wanted, unrounded)


def test_fbgemm_bounds_its_activations(tmp_path):
    def encode(weight):
        w = qg.quantize(weight, "fp8_row")
        return {"l.weight": w.data, "l.weight_scale": w.scale}, qg.dequantize(w)

    def round_row(x):
        return qg.dequantize(
            qg.quantize(x.detach().clamp(-0.5, 0.5).flatten(0, 1), "fp8_row")
        ).view_as(x)

    config = {"quant_method": "fbgemm_fp8", "activation_scale_ub": 0.5}
    wanted = round_inputs(quantize_folder(tmp_path, make_model(), encode, config), round_row)
    assert_same_rounding(load(tmp_path), wanted, load(tmp_path, activations=None))


@pytest.mark.parametrize("format", ["fp8_tensor", "nvfp4"])
def test_each_expert_has_its_own_static_scale(device, format):
    model = make_model("qwen3_moe", moe_intermediate_size=128, **EXPERTS)
    state, prefix = model.state_dict(), "model.layers.0.mlp.experts"
    gate, up = state.pop(f"{prefix}.gate_up_proj").chunk(2, 1)
    for name, stack in {"gate": gate, "up": up, "down": state.pop(f"{prefix}.down_proj")}.items():
        for index, matrix in enumerate(stack):
            state[f"{prefix}.{index}.{name}_proj.weight"] = qg.quantize(matrix, format)
            state[f"{prefix}.{index}.{name}_proj.input_scale"] = torch.tensor(
                2.0 ** (-9 - 2 * index)
            )

    def apply(x, layer):
        scale = state[f"{layer}.input_scale"]
        if format == "nvfp4":
            x = qg.dequantize(qg.quantize(x, format, global_scale=scale))
        else:
            x = (x / scale).clamp(-448, 448).to(FP8).float() * scale
        return x @ qg.dequantize(state[f"{layer}.weight"]).T

    qt.convert(model, checkpoint=state, device=device, progress=False)
    x, index = torch.randn(8, 128), torch.arange(8)[:, None] % 4
    found = model.get_submodule(prefix)(x.to(device), index.to(device), torch.ones(8, 1).to(device))
    for row, expert in enumerate(index.flatten().tolist()):
        g, u = (apply(x[row, None], f"{prefix}.{expert}.{name}_proj") for name in ("gate", "up"))
        wanted = apply(torch.nn.functional.silu(g) * u, f"{prefix}.{expert}.down_proj")[0]
        assert (found[row].cpu() - wanted).norm() < 2**-6 * wanted.norm()


def test_activations_that_cannot_be_followed_need_a_choice(tmp_path):
    config = compressed({"strategy": "token", "dynamic": True, "symmetric": False})
    wanted = quantize_folder(tmp_path, make_model(), fp8(), config)
    with pytest.raises(qg.Error, match=r"have zero points\. With activations=None"):
        qt.from_pretrained(tmp_path)
    assert_same_logits(load(tmp_path, activations=None), wanted)
