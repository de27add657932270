"""Maps a safetensors file.

The `safetensors` package judges the file, but it would copy each tensor into NumPy, and its errors
name none. So the offsets are read here.
"""

import json
import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays.devices import NUMPY
from .._native import MAX_FILE_ENTRIES, MAX_HEADER_BYTES, MAX_STORED_RANK, Error
from ._tensors import Stored, Tensors, naming

_LENGTH_BYTES = 8

_NARROW_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}
DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **dict.fromkeys(_NARROW_BITS, "uint8"),
}


def map_safetensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    """Return the tensors and the metadata. Writes to the arrays do not reach the file."""
    import safetensors

    if (size := path.stat().st_size) < _LENGTH_BYTES:
        raise Error(f"it has only {size} bytes, so it is truncated")
    with path.open("rb") as file:
        content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
    header, data = _split(content)
    metadata = header.pop("__metadata__", None)
    tensors = Tensors()
    for name, entry in header.items():
        with naming(name):
            tensors[name] = _map_entry(entry, data)
    try:
        safetensors.safe_open(path, "numpy")
    except safetensors.SafetensorError as error:
        raise Error(str(error)) from None
    return tensors, metadata or {}


def _split(content: Stored) -> tuple[dict[str, Any], Stored]:
    length = int.from_bytes(content[:_LENGTH_BYTES].tobytes(), "little")
    rest = content[_LENGTH_BYTES:]
    if content[:64].tobytes().startswith(b"version https://git-lfs"):
        raise Error("it is a Git LFS pointer, and `git lfs pull` fetches the file itself")
    if length > MAX_HEADER_BYTES and rest[:1].tobytes() != b"{":
        raise Error("it is neither a safetensors file nor a GGUF one")
    if length > MAX_HEADER_BYTES:
        raise Error(f"its header has {length} bytes, but the limit is {MAX_HEADER_BYTES >> 20} MiB")
    if length > rest.size:
        raise Error(f"its header needs {length} bytes, but {rest.size} follow, so it is truncated")
    try:
        header = json.loads(rest[:length].tobytes(), object_pairs_hook=_refuse_repeats)
    except Error:
        raise
    except (ValueError, RecursionError) as error:
        raise Error(f"its header is not JSON: {error}") from None
    if not isinstance(header, dict):
        raise Error("its header is not a JSON object")
    if len(header) > MAX_FILE_ENTRIES:
        raise Error(f"its header has more than the limit of {MAX_FILE_ENTRIES} entries")
    return header, rest[length:]


def _refuse_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    """The format forbids them, but its package keeps the last."""
    found = {}
    for key, value in members:
        if key in found:
            raise Error(f"its header has the key {key!r} twice")
        found[key] = value
    return found


def _map_entry(entry: Any, data: Stored) -> Stored:
    match entry:
        case {"dtype": str(code), "shape": [*shape], "data_offsets": [start, stop]} if all(
            type(count) is int and count >= 0 for count in (*shape, start, stop)
        ):
            pass
        case _:
            raise Error("its entry must have a dtype, a shape and two data_offsets")
    if len(shape) > MAX_STORED_RANK:
        raise Error(f"its shape has {len(shape)} numbers, but the limit is {MAX_STORED_RANK}")
    if code not in DTYPES:
        raise Error(f"its dtype {code} is not supported")
    if stop > data.size:
        raise Error(f"it ends at byte {stop} of {data.size} of data, so the file is truncated")
    dtype = NUMPY.dtype(DTYPES[code])
    bits = _NARROW_BITS.get(code, 8 * dtype.itemsize)
    if math.prod(shape) * bits != 8 * (stop - start):
        raise Error(f"it has {stop - start} bytes, which is wrong for {code} of shape {shape}")
    if bits < 8:
        shape[-1], spare_bits = divmod(shape[-1] * bits, 8)
        if spare_bits:
            raise Error(f"its rows of {code} do not end on a byte")
    try:
        array: Stored = data[start:stop].view(dtype).reshape(shape)
    except ValueError as error:
        raise Error(f"its shape {shape} is too large: {error}") from None
    return array if array.flags.aligned else array.copy()
