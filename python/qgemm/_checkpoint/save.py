"""`save`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._native import Error
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import to_numpy
from .drafts import finish_draft, make_draft_folder
from .files import as_path
from .own_format import split_weight, write_metadata
from .safetensors_file import DTYPES, check_tensor_count, map_safetensors
from .tensors import Stored, naming


def save(tensors: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write arrays and `QTensor` objects as a safetensors file, for `load` to read.

    The file is replaced in one step, so it is whole even if this is interrupted. A link is
    replaced, and its target is left alone. Prepacked weights are written in the plain layout.

    Args:
        tensors: By name. They may be of any library, on any device.
        path: The file.
    """
    import safetensors

    if not isinstance(tensors, Mapping):
        raise Error(f"tensors is of type {type(tensors).__name__}, but must map names to tensors")
    destination = as_path("path", path)
    if destination.exists() and not destination.is_file():
        raise Error(f"{path} cannot be written: it is not a regular file")
    arrays, descriptions = _gather(tensors)
    try:
        _write(arrays, write_metadata(descriptions), destination)
    except (OSError, Error, safetensors.SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Error(f"{path} cannot be written: {cause}") from error


def _gather(tensors: Mapping[str, Any]) -> tuple[dict[str, Stored], dict[str, Any]]:
    arrays: dict[str, Stored] = {}
    descriptions = {}
    for name, tensor in tensors.items():
        if not isinstance(name, str) or name == "__metadata__" or not _is_unicode(name):
            raise Error(f"a safetensors file cannot hold a tensor named {name!r}")
        with naming(name):
            if isinstance(tensor, QTensor):
                descriptions[name], parts = split_weight(name, tensor)
            else:
                parts = {name: to_numpy(tensor)}
            for part, array in parts.items():
                if part in arrays:
                    raise Error(f"two tensors would both be named {part}")
                if array.dtype.name not in DTYPES.values():
                    raise Error(f"safetensors has no dtype for {array.dtype}")
                arrays[part] = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    return arrays, descriptions


def _is_unicode(text: str) -> bool:
    return text == text.encode(errors="replace").decode()


def _write(arrays: dict[str, Stored], metadata: dict[str, str], destination: Path) -> None:
    import safetensors.numpy

    check_tensor_count(len(arrays))
    with make_draft_folder(destination.parent) as folder:
        safetensors.numpy.save_file(arrays, draft := folder / "draft", metadata)
        # What `load` would refuse, such as a header past the limit, never replaces a file.
        map_safetensors(draft)
        finish_draft(draft, destination)
        draft.replace(destination)
