"""`load`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from .._checks import check_flag
from .._native import Error
from .._qtensor.transfer import check_device, move_to_torch
from .config import find_configs, read_config
from .families import read_layers
from .families.torchao import read_torchao
from .files import fetch, list_files
from .layer import Checkpoint
from .layer_state import read_layer_states
from .own_format import VERSION_KEY, read_own
from .safetensors_file import map_safetensors
from .tensors import Tensors, naming


def load(
    source: str | os.PathLike[str],
    *,
    device: Any = None,
    copy: bool = False,
    config: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Return a checkpoint's tensors by name, with a `QTensor` for each quantized layer.

    A layer's weight is named ``<layer>.weight``, whatever its parts are called in the file. Nothing
    is requantized. Files are mapped, and writes to the arrays do not reach them.

    Args:
        source: A safetensors or GGUF file, a model's folder, or ``hf://owner/name``, which may go
            on with ``@revision`` and with ``/path``.
        device: A PyTorch device, to get tensors on it in place of NumPy arrays.
        copy: Whether to read the arrays into memory, so that later changes to the files do not
            affect them.
        config: A ``quantization_config``, to use in place of those beside the files.
    """
    device = None if device is None else check_device(device)
    is_copied = check_flag("copy", copy)
    checkpoint = read_checkpoint(source, config)
    if device is None and not is_copied:
        return checkpoint
    for name, stored in checkpoint.items():
        tensor = deepcopy(stored) if is_copied else stored
        checkpoint[name] = tensor if device is None else move_to_torch(tensor, device)
        if layer := checkpoint.layers.get(name):
            inputs = deepcopy(layer.inputs)
            checkpoint.layers[name] = dataclasses.replace(
                layer, weight=checkpoint[name], inputs=inputs
            )
    return checkpoint


def read_checkpoint(
    source: str | os.PathLike[str], config: Mapping[str, Any] | None = None
) -> Checkpoint:
    """Map a checkpoint."""
    try:
        path = fetch(source)
        files, index = list_files(path)
        return read_files(files, path, index, config)
    except OSError as error:
        raise Error(f"{source} cannot be read: {error}") from error


def read_files(
    files: Sequence[Path],
    path: Path,
    index: Mapping[str, str],
    config: Mapping[str, Any] | None = None,
) -> Checkpoint:
    """Map the files of the checkpoint `path`. `index` has the tensors that they must hold."""
    checkpoint = Checkpoint()
    # A layer's parts may lie in different files, so they are gathered first.
    parts = Tensors()
    metadata: dict[str, str] = {}
    stored: dict[str, Path] = {}
    for file in files:
        with naming(file):
            if _is_gguf(file):
                from .gguf_file import read_gguf

                names = list(found := read_gguf(file))
            else:
                tensors, notes = map_safetensors(file)
                names = list(tensors)
                found = read_own(tensors, notes) if VERSION_KEY in notes else {}
                parts |= tensors
                metadata |= notes
            _add(stored, dict.fromkeys(names, file))
            checkpoint |= found
    for name, file_name in index.items():
        if name not in stored:
            raise Error(f"the index puts {name} in {file_name}, but no file holds it")

    with naming(path):
        checkpoint.layers = read_layer_states(parts)
        checkpoint.is_saved_model = bool(checkpoint.layers)
        checkpoint.is_own = checkpoint.is_saved_model or VERSION_KEY in metadata
        if parts and not checkpoint.layers:
            folder = path if path.is_dir() else path.parent
            family, settings = read_config({"config": config} if config else find_configs(folder))
            if "tensor_names" in metadata:
                checkpoint.layers = read_torchao(parts, metadata, checkpoint.consumed)
            read_layers(family, settings, parts, checkpoint)
        _add(checkpoint, {name: layer.weight for name, layer in checkpoint.layers.items()})
        _add(checkpoint, parts)
    for name in sorted(checkpoint):
        checkpoint[name] = checkpoint.pop(name)
    return checkpoint


def _is_gguf(file: Path) -> bool:
    if not file.is_file():
        raise Error("it is not a regular file" if file.exists() else "it is missing")
    with file.open("rb") as stream:
        return stream.read(4) == b"GGUF"


def _add(known: dict[str, Any], new: Mapping[str, Any]) -> None:
    for name in known.keys() & new.keys():
        raise Error(f"the checkpoint holds {name} twice")
    known.update(new)
