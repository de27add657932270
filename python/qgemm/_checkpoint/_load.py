"""`load`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._native import Error
from .._qtensor.transfer import check_device, move_to_torch
from ._config import Config
from ._families import read_layers
from ._files import fetch, list_files
from ._own import VERSION_KEY, read_own
from ._safetensors import map_safetensors
from ._tensors import Tensors, naming
from ._torchao import read_torchao


def load(source: str | os.PathLike[str], *, device: Any = None) -> dict[str, Any]:
    """Return a checkpoint's tensors by name, with a `QTensor` for each quantized layer.

    A layer's weight is named ``<layer>.weight``, whatever its parts are called in the file. Nothing
    is requantized. Files are mapped, and writes to the arrays do not reach them.

    Args:
        source: A safetensors or GGUF file, a model's folder, or ``hf://owner/name``, which may go
            on with ``@revision`` and with ``/path``.
        device: A PyTorch device, to get tensors on it in place of NumPy arrays.
    """
    device = None if device is None else check_device(device)
    try:
        weights = _read(fetch(source))
    except OSError as error:
        raise Error(f"{source} cannot be read: {error}") from error
    if device is None:
        return weights
    return {name: move_to_torch(each, device) for name, each in weights.items()}


def _read(path: Path) -> dict[str, Any]:
    files, listed = list_files(path)
    weights: dict[str, Any] = {}
    # A layer's parts may lie in different files, so they are gathered first.
    parts = Tensors()
    metadata: dict[str, str] = {}
    stored: dict[str, Path] = {}
    for file in files:
        with naming(file):
            if _is_gguf(file):
                from ._gguf import read_gguf

                names = list(found := read_gguf(file))
            else:
                tensors, notes = map_safetensors(file)
                names = list(tensors)
                found = read_own(tensors, notes) if VERSION_KEY in notes else {}
                parts |= tensors
                metadata |= notes
            _add(stored, dict.fromkeys(names, file))
            weights |= found
    for name, file_name in listed.items():
        if name not in stored:
            raise Error(f"the index puts {name} in {file_name}, but no file holds it")

    with naming(path):
        if "tensor_names" in metadata:
            _add(weights, read_torchao(parts, metadata))
        _add(weights, read_layers(parts, Config(path if path.is_dir() else path.parent)))
        _add(weights, parts)
    return dict(sorted(weights.items()))


def _is_gguf(file: Path) -> bool:
    if not file.is_file():
        raise Error("it is not a regular file" if file.exists() else "it is missing")
    with file.open("rb") as stream:
        return stream.read(4) == b"GGUF"


def _add(known: dict[str, Any], new: Mapping[str, Any]) -> None:
    for name in known.keys() & new.keys():
        raise Error(f"the checkpoint holds {name} twice")
    known.update(new)
