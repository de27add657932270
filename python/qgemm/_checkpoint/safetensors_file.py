"""Maps a safetensors file, whose header the `safetensors` package reads and validates.

The package would copy each tensor into NumPy, so the arrays are cut from a mapping here. The format
allows no gaps, so the tensors' order and sizes give their offsets.
"""

import contextlib
import json
import math
from pathlib import Path
from typing import Any

from .._arrays.devices import NUMPY
from .._native import MAX_FILE_ENTRIES, MAX_HEADER_BYTES, MAX_STORED_RANK, Error
from .mapping import map_file
from .tensors import Stored, Tensors, naming

_LENGTH_BYTES = 8
_TOO_MANY = f"its header has more than the limit of {MAX_FILE_ENTRIES} entries"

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


def check_tensor_count(count: int) -> None:
    """Check that one file may hold so many tensors."""
    if count > MAX_FILE_ENTRIES:
        raise Error(_TOO_MANY)


def map_safetensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    """Return the tensors and the metadata. Writes to the arrays do not reach the file."""
    import safetensors

    if (size := path.stat().st_size) < _LENGTH_BYTES:
        raise Error(f"it has only {size} bytes, so it is truncated")
    header, data = _split(map_file(path))
    tensors = Tensors()
    try:
        with safetensors.safe_open(path, "numpy") as file:
            check_tensor_count(len(names := file.offset_keys()))
            # The format forbids a name to repeat, but the package keeps the last entry.
            if header.count(b'"data_offsets"') > len(names):
                _blame_tensor(header, data.size)
            for name in names:
                entry = file.get_slice(name)
                with naming(name):
                    tensors[name], data = _take_array(data, entry.get_dtype(), entry.get_shape())
            return tensors, file.metadata() or {}
    except safetensors.SafetensorError as error:
        _blame_tensor(header, data.size)
        raise Error(str(error)) from None


def _split(content: Stored) -> tuple[bytes, Stored]:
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
    return rest[:length].tobytes(), rest[length:]


def _blame_tensor(header: bytes, size: int) -> None:
    """Raise an error that names the tensor at fault, if one is. The package's errors name none."""
    seen, fault = set(), None
    with contextlib.suppress(ValueError, TypeError, LookupError, OverflowError, RecursionError):
        entries = json.loads(header, object_pairs_hook=list)
        fault = _TOO_MANY if len(entries) > MAX_FILE_ENTRIES else None
        for name, members in () if fault else entries:
            if name != "__metadata__" and (fault := _find_fault(dict(members), size)):
                fault = f"{name}: {fault}"
                break
            if name in seen:
                fault = f"its header has the key {name!r} twice"
                break
            seen.add(name)
    if fault:
        raise Error(fault) from None


def _find_fault(entry: dict[str, Any], size: int) -> str | None:
    code, shape, (start, stop) = entry["dtype"], entry["shape"], entry["data_offsets"]
    if code not in DTYPES:
        return f"its dtype {code} is not supported"
    if stop > size:
        return f"it ends at byte {stop} of {size} of data, so the file is truncated"
    bits = _NARROW_BITS.get(code, 8 * NUMPY.dtype(DTYPES[code]).itemsize)
    if math.prod(map(float, shape)) * bits != 8 * (stop - start):
        return f"it has {stop - start} bytes, which is wrong for {code} of shape {shape}"
    return None


def _take_array(data: Stored, code: str, shape: list[int]) -> tuple[Stored, Stored]:
    """Return the array at the start of `data`, and the bytes after it."""
    if len(shape) > MAX_STORED_RANK:
        raise Error(f"its shape has {len(shape)} numbers, but the limit is {MAX_STORED_RANK}")
    if code not in DTYPES:
        raise Error(f"its dtype {code} is not supported")
    if code in _NARROW_BITS:
        shape[-1], spare_bits = divmod(shape[-1] * _NARROW_BITS[code], 8)
        if spare_bits:
            raise Error(f"its rows of {code} do not end on a byte")
    dtype = NUMPY.dtype(DTYPES[code])
    size = math.prod(shape) * dtype.itemsize
    try:
        array: Stored = data[:size].view(dtype).reshape(shape)
    except ValueError as error:
        raise Error(f"its shape {shape} is too large: {error}") from None
    return (array if array.flags.aligned else array.copy()), data[size:]
