"""Whole `transformers` models, from and to their folders."""

import json
import os
import re
from typing import Any

import torch

from .._checkpoint._config import Config, read_json
from .._checkpoint._files import as_path, fetch
from .._checkpoint._save import save
from .._formats.format import Format
from .._native import Error
from ._convert import convert
from ._weight import Weight


def from_pretrained(
    source: str | os.PathLike[str],
    format: Format | str | None = None,
    *,
    dtype: torch.dtype | None = None,
    **options: Any,
) -> Any:
    """Make the `transformers` model that a checkpoint describes, and `convert` it from there.

    The floating-point weights of converted layers are never allocated.

    Args:
        source: A model's folder, or ``hf://owner/name``.
        format: What its floating-point layers are quantized to, if they are to be.
        dtype: That of the activations and of all other weights. The default is the config's.
        **options: For `convert`.
    """
    import transformers

    folder = fetch(source)
    settings = read_json(folder / "config.json")
    _check_transforms(Config(folder).settings.get("transform_config"))
    # These describe the checkpoint's layers, and not the model's.
    for key in ("quantization_config", "compression_config"):
        settings.pop(key, None)
    match settings.get("architectures"):
        case [str(name), *_] if hasattr(transformers, name):
            architecture = getattr(transformers, name)
        case other:
            raise Error(
                f"{folder}: the config's architectures are {other}, which transformers lacks"
            )
    config = architecture.config_class.from_dict(settings)
    with torch.device("meta"):
        model = architecture._from_config(config, dtype=dtype or config.dtype)
    if model.can_generate() and (generation := folder / "generation_config.json").exists():
        model.generation_config = transformers.GenerationConfig.from_dict(read_json(generation))
    return convert(model.eval(), format, checkpoint=folder, **options)


def _check_transforms(settings: Any) -> None:
    """compressed-tensors can rotate activations too, which no tensor need show."""
    for location in re.findall(r'"location": "(\w+)"', json.dumps(settings)):
        if not location.startswith("weight_"):
            raise Error(
                f"the config has a transform of each layer's {location}, which is not supported"
            )


def save_pretrained(model: Any, folder: str | os.PathLike[str]) -> None:
    """Write a converted `transformers` model, for `from_pretrained` to read."""
    folder = as_path("folder", folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"{folder} cannot be written: {error.strerror}") from error
    save(_gather(model), folder / "model.safetensors")
    model.config.architectures = [type(model).__name__]
    model.config.dtype = model.dtype
    model.config.save_pretrained(folder)
    if model.can_generate():
        model.generation_config.save_pretrained(folder)


def _gather(model: torch.nn.Module) -> dict[str, Any]:
    """Name each weight as `qgemm.load` would. Tied tensors are kept once."""
    tensors, seen = {}, set()
    for prefix, module in model.named_modules():
        if isinstance(module, Weight):
            tensors[f"{prefix.removesuffix('.packed')}.weight"] = module.restore()
            continue
        for name, tensor in (module._parameters | module._buffers).items():
            if tensor is None or tensor in seen or name in module._non_persistent_buffers_set:
                continue
            seen.add(tensor)
            tensors[f"{prefix}.{name}".removeprefix(".")] = tensor
    return tensors
