"""`save`."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._native import Error
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import to_numpy
from ._files import as_path
from ._own import describe, write_metadata
from ._safetensors import DTYPES
from ._tensors import Stored, naming


def save(tensors: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write arrays and `QTensor` objects as a safetensors file, for `load` to read.

    The file is replaced in one step, so it is whole even if this is interrupted. Prepacked weights
    are written in the plain layout.

    Args:
        tensors: By name. They may be of any library, on any device.
        path: The file.
    """
    if not isinstance(tensors, Mapping):
        raise Error(f"tensors is of type {type(tensors).__name__}, but must map names to tensors")
    # A link goes on pointing to the file.
    destination = Path(os.path.realpath(as_path("path", path)))
    if destination.exists() and not destination.is_file():
        raise Error(f"{path} cannot be written: it is not a regular file")
    arrays, descriptions = _gather(tensors)
    try:
        _write(arrays, write_metadata(descriptions), destination)
    except OSError as error:
        raise Error(f"{path} cannot be written: {error.strerror or error}") from error


def _gather(tensors: Mapping[str, Any]) -> tuple[dict[str, Stored], dict[str, Any]]:
    arrays: dict[str, Stored] = {}
    descriptions = {}
    for name, tensor in tensors.items():
        if not isinstance(name, str) or name == "__metadata__" or not _is_unicode(name):
            raise Error(f"a safetensors file cannot hold a tensor named {name!r}")
        with naming(name):
            if isinstance(tensor, QTensor):
                descriptions[name], parts = describe(name, tensor)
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

    with tempfile.TemporaryDirectory(prefix=".qgemm-", dir=destination.parent) as folder:
        draft, blank = Path(folder, "draft"), Path(folder, "blank")
        try:
            safetensors.numpy.save_file(arrays, draft, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error
        # The package makes its files private, whatever the umask is.
        blank.touch()
        shutil.copymode(destination if destination.exists() else blank, draft)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(destination)
