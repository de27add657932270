"""Shrinks the default config of any `transformers` architecture, by the names of its settings."""

import inspect
import re

import transformers

_SIZES = {
    r"(hidden|embedding|embed|model|true_hidden|intra_bottleneck)_(size|dim|dims)": 128,
    r"d_model|n_embd|dim|emb_dim|word_embed_proj_dim|lru_width|d_embed": 128,
    r".*(intermediate|ffn|ff|inner|mlp|feed_forward|expert_ffn)(_hidden)?_(size|dim)(_mlp)?": 256,
    r"d_ff|dff|d_inner|n_inner|dim_ff": 256,
    r"(num|n)_(hidden_|encoder_|decoder_|sparse_encoder_|sparse_decoder_)?layers?": 2,
    r"(en|de)coder_layers|depth|num_blocks": 2,
    r"(num|n)_(attention_|key_value_|kv_|(en|de)coder_attention_)?heads?": 2,
    r"(en|de)coder_attention_heads|kv_n_heads|index_n_heads": 2,
    r"linear_num_(key|value)_heads": 2,
    r"(attention_|v_|global_|linear_key_|linear_value_|index_)?head_(dim|size)|d_kv|d_head": 64,
    r"dim_head|kv_channels|(q|kv|o)_lora_rank|hidden_size_per_layer_input": 64,
    r"qk_(rope|nope)_head_dim|rotary_dim": 32,
    r"(src_|tgt_|decoder_|unpadded_)?vocab_size(_per_layer_input)?": 256,
    r"(moe_)?(num|n)_(local_|routed_)?experts": 4,
    r"(num_)?experts_per_tok(en)?|(moe_)?top_?k(_experts)?|moe_k": 2,
    r"n_group|topk_group|first_k_dense_replace": 1,
    r"max_position_embeddings|n_positions|max_seq_len": 512,
    r"num_kv_shared_layers|num_nextn_predict_layers": 0,
}

_ROPE = {"rope_type": "default", "rope_theta": 1e4}
#: Settings that depend on one another in ways that their names don't show.
_OVERRIDES = {
    "blt": {"encoder_hash_byte_group_vocab": 64},
    "blt_local_encoder": {"hidden_size_global": 128},
    "blt_local_decoder": {"hidden_size_global": 128},
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": _ROPE | {"mrope_section": [12, 12, 8]}}
    },
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0, "kv_n_heads": 2}},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "dots1": {"n_shared_experts": 1, "n_routed_experts": 4, "num_experts_per_tok": 2},
    "dots3_note_text": {"per_layer_config": {}},
    "dots3_note_vision_encoder": {
        "adapter_in_dim": 128,
        "adapter_out_dim": 128,
        "per_layer_config": {},
    },
    "dots3_note_audio_encoder": {"adapter_input_size": 128, "adapter_out_dim": 128},
    **{name: {"head_dim": 64} for name in ("hunyuan_v1_dense", "hunyuan_v1_moe", "ministral")},
    "kolibri1": {"num_local_experts": 4},
    "kolibri1_1": {"num_local_experts": 4, "num_key_value_heads": 1, "index_num_heads": 1}
    | {"index_layers": [1], "kv_source_layers": [0, 1], "mlp_only_layers": [0]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "longcat_flash": {"head_dim": 32, "zero_expert_num": 2},
    "mamba2": {"num_heads": 4, "n_groups": 1},
    "mimo_v2_flash": {"num_key_value_heads": 1, "head_dim": 96},
    "nemotron": {"num_key_value_heads": 2},
    "nemotron3_diarization_audio": {"hidden_size": 512},
    "qwen4_exp_text": {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 64}
    | {"indexer_budget": 8, "indexer_compress_ratio": 2, "hc_lowrank": 64},
    "reformer": {"is_decoder": True, "axial_pos_embds": False},
    "vibevoice_acoustic_tokenizer_encoder": {"num_filters": 4, "depths": [1] * 7},
    "xmod": {"default_language": "en_XX"},
    "zamba": {
        "num_hidden_layers": 3,
        "layers_block_type": ["linear_attention", "hybrid", "hybrid"],
    },
    "zaya": {"num_experts_per_tok": 1},
}


def _shrink(key, value):
    if key.endswith("_token_id") or key.endswith("_token_index"):
        return value if not isinstance(value, int) or value < 250 else 250
    size = next((size for name, size in _SIZES.items() if re.fullmatch(name, key)), None)
    return size if size is not None and type(value) is int and value > 0 else value


def _list_settings(config):
    """Return the arguments that make a small copy of a config."""
    kind = type(config)
    defaults = {k: p.default for k, p in inspect.signature(kind.__init__).parameters.items()}
    settings = {}
    for key, value in (vars(config) | {k: getattr(config, k) for k in kind.sub_configs}).items():
        if isinstance(value, transformers.PreTrainedConfig):
            settings[key] = _list_settings(value) | {"model_type": value.model_type}
        elif key in defaults and (small := _shrink(key, value)) != value:
            settings[key] = small
        elif isinstance(value, list) and len(value) == getattr(config, "num_hidden_layers", 0) > 2:
            # A choice for each layer. The two that are left differ, if they can.
            other = next((each for each in value if each != value[0]), value[0])
            settings[key] = [_shrink(key, value[0]), _shrink(key, other)]
    return settings | _OVERRIDES.get(config.model_type, {})


def make_config(name):
    kind = transformers.CONFIG_MAPPING[name]
    if name.startswith("musicgen"):
        kind = kind.sub_configs["decoder"]
        return kind(**_list_settings(kind()) | {"num_codebooks": 2})
    return kind(**_list_settings(kind()))
