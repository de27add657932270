"""Saves a quantized `transformers` model. That library writes the files, into a draft folder."""

import functools
import os
import re
from typing import Any

import safetensors
import torch
from transformers import PreTrainedModel

from ..._checkpoint.config import SIDE_FILES
from ..._checkpoint.drafts import make_draft_folder, replace_files
from ..._checkpoint.files import as_path
from ..._checkpoint.layer_state import name_description
from ..._native import Error
from .._weight import Weight

#: An earlier model's files, which a reader would prefer to the new ones or mix with them.
_WEIGHT_FILES = r"(model|pytorch_model){variant}(-\d+-of-\d+)?\.(safetensors|bin)"
_INDEX_FILES = r"(model\.safetensors|pytorch_model\.bin)\.index{variant}\.json"


def save_pretrained(model: Any, folder: str | os.PathLike[str], **options: Any) -> None:
    """Write a converted `transformers` model, as its own ``save_pretrained`` does.

    An error leaves the folder as it was. Links are replaced, and their targets are left alone.

    Args:
        model: The model.
        folder: It is made if need be. The files of an earlier model go, and other files stay.
        **options: For `transformers`, such as ``max_shard_size``.
    """
    if not isinstance(model, PreTrainedModel):
        raise Error(f"model is of type {type(model).__name__}, but must be a transformers model")
    path, config = as_path("folder", folder), vars(model.config)
    before = config.get("quantization_config")
    if quantizer := getattr(model, "hf_quantizer", None):
        # Only for now, since a floating-point model may share the config.
        config["quantization_config"] = quantizer.quantization_config
    # The original format would have to split and permute quantized weights.
    options["save_original_format"] = False
    try:
        path.mkdir(parents=True, exist_ok=True)
        with make_draft_folder(path) as parent:
            # `transformers` names a repository on the hub after the folder.
            drafts = parent / "model" / (path.resolve().name or "model")
            type(model).save_pretrained(model, drafts, **options)
            is_model = (drafts / "config.json").exists()
            stale = _list_stale(os.listdir(path), options.get("variant")) if is_model else []
            if drafts.exists():
                replace_files(drafts, path, stale, "config.json")
    except (OSError, safetensors.SafetensorError) as error:
        raise Error(f"{folder} cannot be written: {error}") from error
    finally:
        config.pop("quantization_config", None)
        config |= {"quantization_config": before} if before else {}


def _list_stale(names: list[str], variant: str | None) -> list[str]:
    pattern = f"{_WEIGHT_FILES}|{_INDEX_FILES}".replace(
        "{variant}", re.escape(f".{variant}") if variant else ""
    )
    others = (*SIDE_FILES, "generation_config.json")
    return [name for name in names if name in others or re.fullmatch(pattern, name)]


def _save(model: Any, save_directory: Any, is_main_process: bool = True, **options: Any) -> None:
    save_pretrained(model, save_directory, is_main_process=is_main_process, **options)


def make_saving_safe(model: torch.nn.Module, quantizer: Any) -> None:
    """Have each `transformers` model within `model` save itself with `save_pretrained`."""
    for module in model.modules():
        has_layers = isinstance(module, PreTrainedModel) and any(
            isinstance(each, Weight) for each in module.modules()
        )
        if has_layers:
            module.hf_quantizer = quantizer
            # None of a quantizer's hooks is told the folder.
            module.save_pretrained = functools.partial(_save, module)


def gather_state(model: Any) -> dict[str, torch.Tensor]:
    """Return the model's `state_dict`. Layers that `transformers` ties again are kept once."""
    state = model.state_dict()
    modules = model.named_modules(remove_duplicate=False)
    weights = {name_description(name): (name, w) for name, w in modules if isinstance(w, Weight)}
    for copy, original in model.all_tied_weights_keys.items():
        if copy in weights and original in weights and weights[copy][1] is weights[original][1]:
            name, weight = weights[copy]
            for key in [copy, *(f"{name}.plain{index}" for index in range(len(weight.arrays())))]:
                state.pop(key, None)
    return dict(state)
