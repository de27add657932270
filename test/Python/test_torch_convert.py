"""Converting `transformers` models, which are small and random here."""

import copy
import gc
import json
import weakref

import pytest

import checkpoints
import qgemm as qg
from models import (
    HEADS,
    SIZES,
    TOKENS,
    assert_same_logits,
    make_model,
    quantize_as_convert_does,
    round_weights,
    torch,
    transformers,
)

qt = pytest.importorskip("qgemm.torch")


def list_names(model, kind):
    return [name.split(".")[-1] for name, each in model.named_modules() if type(each) is kind]


def test_from_floating_point(capsys):
    model = make_model(tie_word_embeddings=True)
    wanted, old = (
        round_weights(model, "nvfp4"),
        weakref.ref(model.model.layers[0].mlp.up_proj.weight),
    )
    assert qt.convert(model, "nvfp4", activations=None) is model
    assert "7/7" in capsys.readouterr().err
    assert_same_logits(model, wanted)
    assert (list_names(model, qt.GatedMLP), list_names(model, torch.nn.Linear)) == (
        ["mlp"],
        ["lm_head"],
    )
    gc.collect()
    assert old() is None
    held = sum(each.nbytes for each in model.model.layers.buffers())
    assert held < 0.6 * (4 * 128 * 128 + 3 * 128 * 256)

    options = {"max_new_tokens": 4, "do_sample": False}
    assert torch.equal(model.generate(TOKENS, **options), wanted.generate(TOKENS, **options))
    assert_same_logits(torch.compile(model, fullgraph=True, backend="eager"), wanted)


def test_only_a_plain_gated_mlp_is_fused():
    from transformers.models.llama.modeling_llama import LlamaMLP

    class Clamping(LlamaMLP):
        def forward(self, x):
            return self.down_proj(self.act_fn(self.gate_proj(x)) * self.up_proj(x).clamp(max=0))

    for kind, function, fused_as in [
        (LlamaMLP, "gelu_new", "gelu_tanh"),
        (LlamaMLP, "relu6", None),
        (Clamping, "silu", None),
    ]:
        mlp = kind(transformers.LlamaConfig(**SIZES, **HEADS, hidden_act=function))
        qt.convert(mlp, "nvfp4", progress=False)
        assert getattr(mlp, "activation", None) == fused_as
        assert list_names(mlp, qt.Linear) == ["gate_proj", "up_proj", "down_proj"]


def test_skip_and_a_second_format():
    model = qt.convert(make_model(), "nvfp4", skip=["self_attn.[qk]*", "lm_head"], progress=False)
    assert list_names(model, torch.nn.Linear) == ["q_proj", "k_proj", "lm_head"]
    qt.convert(model, "int8_row", skip=[], progress=False)
    assert model.lm_head.weight.format == "int8_row"
    assert model.model.layers[0].self_attn.v_proj.weight.format == "nvfp4"


def test_gpt2_keeps_its_weights_transposed():
    config = transformers.GPT2Config(n_embd=64, n_layer=1, n_head=2, vocab_size=128)
    model = transformers.GPT2LMHeadModel(config).eval()
    wanted = copy.deepcopy(model)
    for layer in wanted.modules():
        if isinstance(layer, transformers.Conv1D):
            layer.weight.data = qg.dequantize(qg.quantize(layer.weight.data.T, "int8_row")).T
    assert_same_logits(qt.convert(model, "int8_row", activations=None, progress=False), wanted)


def test_from_a_checkpoint_of_compressed_tensors(tmp_path):
    from safetensors.torch import save_file

    model = make_model(attention_bias=True)
    wanted = copy.deepcopy(model)
    model.config.architectures = ["LlamaForCausalLM"]
    model.config.save_pretrained(tmp_path)
    for name, values in checkpoints.compress(model, "W4A16_ASYM", tmp_path).items():
        wanted.get_submodule(name).weight.data = values
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    config = tmp_path / "config.json"
    config.write_text(config.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert_same_logits(qt.from_pretrained(tmp_path, activations=None, progress=False), wanted)

    other = make_model(attention_bias=True, initializer_range=1.0)
    assert_same_logits(qt.convert(other, checkpoint=tmp_path, activations=None), wanted)


def test_saved_and_loaded_again(tmp_path):
    original = make_model(tie_word_embeddings=True)
    original.generation_config.max_new_tokens = 3
    original.save_pretrained(tmp_path / "float", max_shard_size="200KB")
    model = qt.from_pretrained(tmp_path / "float", "nvfp4", activations=None, progress=False)
    assert_same_logits(model, round_weights(original, "nvfp4"))

    qt.save_pretrained(model, tmp_path / "small")
    again = qt.from_pretrained(tmp_path / "small", activations=None, progress=False)
    assert torch.equal(again(TOKENS).logits, model(TOKENS).logits)
    assert again.lm_head.weight is again.model.embed_tokens.weight
    assert again.generation_config.max_new_tokens == 3


def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path):
    model, layer = make_model(), "model.layers.0.mlp.up_proj"
    good = model.state_dict() | {f"{layer}.weight": qg.quantize(torch.ones(256, 128), "nvfp4")}
    for changes, message in [
        ({"model.norm.weight": None}, "needs model.norm.weight, which is not in the checkpoint"),
        ({"model.norm.weight": torch.ones(3)}, r"model.norm.weight has shape \(3,\)"),
        ({f"{layer}.weight": qg.quantize(torch.ones(8, 128), "nvfp4")}, "up_proj.weight has shape"),
        ({f"{layer}.lora_A": torch.ones(128)}, "lora_A is part of a quantized layer"),
        ({f"{layer}.bias": torch.ones(256)}, "has a bias that is not zero, but the model has none"),
        ({"mtp.weight": good[f"{layer}.weight"]}, "mtp.weight is a quantized layer that the model"),
    ]:
        tensors = {name: each for name, each in (good | changes).items() if each is not None}
        with pytest.raises(qg.Error, match=message):
            qt.convert(model, checkpoint=tensors)
        assert not list_names(model, qt.Linear)
    extra = {f"{layer}.input_scale": torch.ones(1), "mtp.weight": torch.ones(1)}
    qt.convert(model, checkpoint=good | extra, progress=False)
    assert model.get_submodule(layer).activations == "nvfp4"

    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["Mine"]}))
    with pytest.raises(qg.Error, match=r"architectures are \['Mine'\]"):
        qt.from_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="no layer is quantized"):
        qt.convert(make_model(), checkpoint=make_model().state_dict(), progress=False)


def test_what_stays_in_floating_point_is_reported(capsys):
    model = make_model()
    model.model.layers[0].table = torch.nn.Parameter(torch.ones(250, 1000))
    with pytest.warns(UserWarning, match=r"cannot quantize: model.layers.\*.table \(1.0 MB\)"):
        qt.convert(model, "int8_row")
    assert "lm_head.weight (65.5 kB)" in capsys.readouterr().err


def test_a_tied_head_can_be_quantized_and_tied_again(tmp_path):
    model = qt.convert(make_model(tie_word_embeddings=True), "int8_row", skip=[], progress=False)
    wanted = model(TOKENS).logits
    model.tie_weights()
    model.save_pretrained(tmp_path)
    for each in (model, transformers.AutoModelForCausalLM.from_pretrained(tmp_path)):
        assert isinstance(each.lm_head, qt.Linear)
        assert torch.equal(each(TOKENS).logits, wanted)


@pytest.mark.parametrize("is_converted_first", [False, True])
def test_a_state_is_assigned_to_a_model_on_meta(is_converted_first):
    source = qt.convert(make_model(), "int4_g128", progress=False)
    model = make_model(initializer_range=1.0)
    layers = model.model.layers
    if is_converted_first:
        qt.convert(layers, "int4_g128", progress=False).to("meta")
    else:
        qt.convert(layers.to("meta"), "int4_g128", progress=False)
    with pytest.raises(qg.Error, match="must be on one device"):
        layers[0].mlp(torch.ones(1, 128))
    model.load_state_dict(source.state_dict(), assign=True)
    # The last norm is outside the layers, so only `source` has a converted one.
    model.model.norm = source.model.norm
    assert torch.equal(model(TOKENS).logits, source(TOKENS).logits)


def test_a_checkpoint_fills_models_on_meta():
    source = make_model()
    state = {
        name: quantize_as_convert_does(each, "mxfp4") if name.endswith("_proj.weight") else each
        for name, each in source.state_dict().items()
    }
    options = {"activations": None, "progress": False}
    model = qt.convert(make_model().to("meta"), checkpoint=state, **options)
    assert_same_logits(model, wanted := round_weights(source, "mxfp4"))

    prefix, x = "model.layers.0.mlp.", torch.randn(3, 128)
    own = {name.removeprefix(prefix): each for name, each in state.items() if prefix in name}
    mlp = qt.convert(source.model.layers[0].mlp.to("meta"), checkpoint=own, **options)
    torch.testing.assert_close(mlp(x), wanted.model.layers[0].mlp(x))


def test_bad_arguments():
    model = make_model()
    for arguments, options, message in [
        ((model,), {}, "needs a format, a checkpoint or both"),
        ((model, "int9"), {}, "format is 'int9'"),
        ((model, "nvfp4"), {"skip": "lm_haed"}, "'lm_haed', which matches no module"),
        ((torch.nn.ReLU(), "nvfp4"), {}, "no floating-point layer"),
        ((make_model().double(), "nvfp4"), {}, "q_proj.weight: its dtype is float64"),
    ]:
        with pytest.raises(qg.Error, match=message):
            qt.convert(*arguments, **options)
