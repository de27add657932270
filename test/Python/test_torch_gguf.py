"""Models from GGUF and bitsandbytes files, and models with a format for each layer."""

import json

import numpy as np
import pytest

import qgemm as qg
from models import TOKENS, assert_same_logits, make_model, round_weights, torch, transformers

qt = pytest.importorskip("qgemm.torch")
gguf = pytest.importorskip("gguf")

LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 1e4,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}


def write_model(path, model, architecture, types, change=lambda writer: None):
    """Write a model as llama.cpp converts it, and round its weights to what the file holds."""
    config, writer = model.config, gguf.GGUFWriter(path, architecture)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_token_list([f"<{number}>" for number in range(config.vocab_size)])
    change(writer)

    def add(name, parameter):
        kind = gguf.GGMLQuantizationType[next((t for end, t in types if end in name), "F32")]
        stored = gguf.quantize(parameter.numpy().copy(), kind)
        parameter.copy_(torch.from_numpy(gguf.dequantize(stored, kind)))
        if architecture == "llama" and name.split(".")[-2] in ("attn_q", "attn_k"):
            # Its rotary embedding pairs neighbours, and not the halves of a head.
            halves = stored.reshape(-1, 2, config.head_dim // 2, stored.shape[1])
            stored = halves.swapaxes(1, 2).reshape(stored.shape)
        writer.add_tensor(name, stored, raw_dtype=kind)

    number = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(number, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        if name.endswith("gate_up_proj"):
            for half, values in zip(("gate", "up"), parameter.data.chunk(2, 1), strict=True):
                add(f"blk.0.ffn_{half}_exps.weight", values)
        elif name.endswith("experts.down_proj"):
            add("blk.0.ffn_down_exps.weight", parameter.data)
        else:
            add(names.get_name(name, (".weight", ".bias")), parameter.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def list_formats(model):
    return {
        name.rpartition(".")[2]: str(module.packed.restore().format)
        for name, module in model.named_modules()
        if isinstance(module, qt.Linear)
    }


def test_llama_with_tied_embeddings_and_scaled_frequencies(tmp_path):
    model = make_model(
        num_key_value_heads=1, head_dim=32, tie_word_embeddings=True, rope_parameters=dict(LLAMA_3)
    )
    factors = 1e4 ** -(np.arange(0, 32, 2) / 32) / model.model.rotary_emb.inv_freq.numpy()
    types = [("attn_q", "Q5_1"), ("attn_k", "Q4_1"), ("ffn_up", "Q5_0"), ("embd", "Q5_0")]
    path = write_model(
        tmp_path / "model.gguf",
        model,
        "llama",
        [*types, ("ffn_gate", "Q4_1")],
        lambda writer: writer.add_tensor("rope_freqs.weight", factors.astype(np.float32)),
    )
    loaded = qt.from_pretrained(path, activations=None, progress=False)
    assert_same_logits(loaded, model)
    wanted = {"q_proj": "q5_1", "k_proj": "q4_1", "lm_head": "q5_0"}
    assert list_formats(loaded).items() >= wanted.items()
    loaded.save_pretrained(tmp_path / "saved")
    again = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "saved")
    assert torch.equal(again(TOKENS).logits, loaded(TOKENS).logits)


def test_experts(tmp_path):
    model = make_model(
        "qwen3_moe",
        num_experts=4,
        num_experts_per_tok=2,
        moe_intermediate_size=64,
        norm_topk_prob=True,
    )

    def add_experts(writer):
        writer.add_expert_count(4)
        writer.add_expert_used_count(2)
        writer.add_expert_feed_forward_length(64)

    write_model(tmp_path / "model.gguf", model, "qwen3moe", [("exps", "Q5_1")], add_experts)
    loaded = qt.from_pretrained(tmp_path, activations=None, progress=False)
    assert any(isinstance(module, qt.Experts) for module in loaded.modules())
    assert_same_logits(loaded, model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.add_logit_scale(2.0), "has the key llama.logit_scale, which is not supported"),
        (lambda w: w.add_rope_dimension_count(16), "not the size of a head"),
        (lambda w: w.add_tensor("extra", np.ones(2, np.float32)), "no place for extra"),
    ],
)
def test_what_would_change_the_model_is_refused(tmp_path, change, message):
    path = write_model(tmp_path / "model.gguf", make_model(), "llama", [], change)
    with pytest.raises(qg.Error, match=message):
        qt.from_pretrained(path)


@pytest.mark.parametrize("is_nested", [False, True])
def test_bitsandbytes(tmp_path, is_nested):
    save_file, random = pytest.importorskip("safetensors.numpy").save_file, np.random.default_rng(0)
    table = np.array(qg.Format.preset("nf4").table, np.float32)
    codes, scale = random.integers(0, 16, 1280, np.uint8), random.random(20, np.float32)
    state = {"quant_type": "nf4", "blocksize": 64, "dtype": "float16", "shape": [10, 128]}
    parts = {"": (codes[::2] << 4 | codes[1::2])[:, None], ".quant_map": table, ".absmax": scale}
    if is_nested:
        inner, outer = random.integers(0, 256, 20, np.uint8), random.random(2, np.float32)
        nested = np.linspace(-1, 1, 256, dtype=np.float32)
        parts |= {".absmax": inner, ".nested_absmax": outer, ".nested_quant_map": nested}
        state |= {"nested_blocksize": 16, "nested_dtype": "float32", "nested_offset": 0.5}
        scale = nested[inner] * outer.repeat(16)[:20] + np.float32(0.5)
    parts[".quant_state.bitsandbytes__nf4"] = np.frombuffer(json.dumps(state).encode(), np.uint8)
    save_file({f"l.weight{name}": each for name, each in parts.items()}, tmp_path / "m.safetensors")
    config = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    (weight,) = qg.load(tmp_path, config=config).values()
    assert weight.format == "nf4"
    assert np.array_equal(qg.dequantize(weight).ravel(), table[codes] * scale.repeat(64))


def test_a_format_for_each_layer(tmp_path):
    formats = {"*": "q4_k", "lm_head": "int8_row", "v_proj": None, "self_attn": "q6_k"}
    make_model().save_pretrained(tmp_path / "float")
    loaded = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "float", quantization_config=qt.QGemmConfig(formats)
    )
    converted = qt.convert(make_model(), formats, progress=False)
    found = list_formats(converted)
    assert (found["lm_head"], found["q_proj"], found["down_proj"]) == ("int8_row", "q6_k", "q4_k")
    assert "v_proj" not in found
    assert torch.equal(loaded(TOKENS).logits, converted(TOKENS).logits)
    loaded.save_pretrained(tmp_path / "saved")
    again = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "saved")
    assert list(again.config.quantization_config.format.items()) == list(formats.items())
    with pytest.raises(qg.Error, match="format has 'head', which matches no module"):
        qt.convert(make_model(), {"head": "int8_row"})


def test_convert_searches_unless_it_is_told_not_to():
    def convert(**options):
        return qt.convert(make_model(), "int4_g128", activations=None, progress=False, **options)

    searched, plain = convert(), convert(search=False)
    assert_same_logits(searched, round_weights(make_model(), "int4_g128"))
    values = make_model().model.layers[0].self_attn.q_proj.weight.data
    weight = plain.model.layers[0].self_attn.q_proj.packed.restore()
    assert torch.equal(qg.dequantize(weight), qg.dequantize(qg.quantize(values, "int4_g128")))
    searched.load_state_dict(plain.state_dict())
    assert torch.equal(searched(TOKENS).logits, plain(TOKENS).logits)
