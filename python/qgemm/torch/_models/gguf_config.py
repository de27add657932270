"""The config of the model in a GGUF file.

`transformers` reads the keys that it has names for, and passes over the rest. Some of those change
the model, so each one is applied here or refused.
"""

from pathlib import Path
from typing import Any

import gguf
import transformers
from transformers.modeling_gguf_pytorch_utils import GGUF_TO_TRANSFORMERS_MAPPING

from ..._native import Error

#: Keys that only restate the tensors' shapes, or say how the model was trained.
_RESTATED = {"vocab_size", "rope.scaling.finetuned"}

_SETTINGS = {
    "attention.key_length": "head_dim",
    "attention.value_length": "head_dim",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
}

_ROPE_SCALING = {
    "rope.scaling.type": "rope_type",
    "rope.scaling.factor": "factor",
    "rope.scaling.original_context_length": "original_max_position_embeddings",
}


def read_config(file: Path, rope_factors: list[float] | None) -> tuple[Any, str]:
    """Return the config, and GGUF's name for the architecture.

    `rope_factors` divide the frequencies of the rotary embedding, as in Llama 3.
    """
    fields = gguf.GGUFReader(file).fields
    if "general.architecture" not in fields:
        raise Error("it names no architecture, so it holds tensors but no model")
    architecture = fields["general.architecture"].contents()
    try:
        config = transformers.AutoConfig.from_pretrained(file.parent, gguf_file=file.name)
    except (ValueError, KeyError) as error:
        raise Error(f"transformers cannot make a model of {architecture}: {error}") from error

    tables = GGUF_TO_TRANSFORMERS_MAPPING["config"]
    mapped = tables.get(config.model_type.removesuffix("_text"), {})
    keys = {
        name.removeprefix(f"{architecture}."): field.contents()
        for name, field in fields.items()
        if name.startswith(f"{architecture}.")
    }
    for key, value in keys.items():
        if key in _SETTINGS:
            setattr(config, _SETTINGS[key], value)
        elif key not in (*_RESTATED, *_ROPE_SCALING, "rope.dimension_count") and (
            mapped.get(key) in (None, -1)
        ):
            raise Error(f"it has the key {architecture}.{key}, which is not supported")
    _apply_rope(config, keys, rope_factors)
    return config, architecture


def _apply_rope(config: Any, keys: dict[str, Any], factors: list[float] | None) -> None:
    rope = getattr(config, "rope_parameters", None) or {}
    # Where only some layers see the whole context, only their frequencies are scaled.
    rope = rope.get("full_attention", rope)
    if "rope.dimension_count" in keys:
        head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        if keys["rope.dimension_count"] != int(head * rope.get("partial_rotary_factor", 1)):
            raise Error(
                "its rope.dimension_count is not the size of a head, which is not supported"
            )
    kind = keys.get("rope.scaling.type", "none")
    if kind not in ("none", "linear", "yarn") or (kind != "none" and factors):
        raise Error(f"its rope.scaling.type is {kind}, which is not supported")
    if kind != "none":
        rope |= {name: keys[key] for key, name in _ROPE_SCALING.items() if key in keys}
    elif factors:
        # This is the one kind that takes a factor for each frequency.
        rope |= {"rope_type": "longrope", "short_factor": factors, "long_factor": factors}
        rope |= {"factor": 1.0, "attention_factor": 1.0}
        rope["original_max_position_embeddings"] = config.max_position_embeddings
