"""`from_pretrained`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers

from ..._checkpoint.config import CONFIG_KEYS
from ..._checkpoint.files import fetch
from ..._checkpoint.json_file import read_json
from ..._checkpoint.layer import Activations
from ..._native import Error
from ..._qtensor.transfer import check_device
from .config import Formats, QGemmConfig
from .convert import finish
from .gguf_model import find_gguf, read_gguf_model
from .install import Installer
from .loading import apply_checkpoint, check_none_missing, load_model, make_skeleton
from .state import as_checkpoint


def from_pretrained(
    source: str | os.PathLike[str],
    format: Formats = None,
    *,
    dtype: torch.dtype | None = None,
    activations: Activations = "auto",
    skip: Iterable[str] | None = None,
    search: bool = True,
    device: Any = None,
    progress: bool = True,
    **options: Any,
) -> Any:
    """Load the `transformers` model of a checkpoint, which may be quantized in any family.

    The floating-point weights of quantized layers are never held together.

    Args:
        source: A model's folder, a GGUF file, or either of those as ``hf://owner/name/path``.
        format: What its floating-point layers are quantized to, if they are to be.
        dtype: That of the activations and of all other weights. The default is the config's.
        activations: As for `convert`.
        skip: As for `convert`.
        search: As for `QGemmConfig`.
        device: Where the model goes. The default is the CPU.
        progress: As for `convert`.
        **options: For ``from_pretrained`` of `transformers`, such as ``device_map``.
    """
    config = QGemmConfig(format, activations=activations, skip=skip, search=search)
    if device is not None:
        options["device_map"] = {"": check_device(device)}
    folder = fetch(source)
    if file := find_gguf(folder):
        skeleton, checkpoint = read_gguf_model(file)
    else:
        skeleton = _make_model(folder, read_json(folder / "config.json"))
        checkpoint = as_checkpoint(folder)
    if skeleton.can_generate() and (generation := folder / "generation_config.json").exists():
        options["generation_config"] = transformers.GenerationConfig.from_dict(
            read_json(generation)
        )
    config = apply_checkpoint(config, checkpoint, skeleton)
    dtype = dtype or skeleton.config.dtype or torch.get_default_dtype()
    model, missing = load_model(skeleton, checkpoint, config, progress, dtype=dtype, **options)
    check_none_missing(missing)
    del checkpoint

    model.name_or_path = model.config.name_or_path = str(folder)
    # `transformers` would refuse `half()`, which these layers allow.
    model.is_quantized = False
    model.config.quantization_config = config
    finish(model, Installer(model, config), config, None, progress)
    return model


def _make_model(folder: Path, settings: dict[str, Any]) -> Any:
    match settings.get("architectures"):
        case [str(name), *_] if hasattr(transformers, name):
            architecture = getattr(transformers, name)
        case other:
            raise Error(
                f"{folder}: the config's architectures are {other}, which transformers lacks"
            )
    settings = {key: each for key, each in settings.items() if key not in CONFIG_KEYS}
    return make_skeleton(architecture, architecture.config_class.from_dict(settings))
