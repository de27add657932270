"""Checks the lengths in a GGUF header before the `gguf` package trusts them.

Its reader follows a damaged count past the end of the file, for hours. This steps over the header
without reading its values.
"""

import struct

import gguf

from .._native import MAX_HEADER_BYTES, Error
from .safetensors_file import check_tensor_count
from .tensors import Stored, naming

_MAX_LIST_ITEMS = 1 << 21
_MAX_AXES = 4

_Kind = gguf.GGUFValueType
_NUMBER_BYTES = {
    **dict.fromkeys([_Kind.UINT8, _Kind.INT8, _Kind.BOOL], 1),
    **dict.fromkeys([_Kind.UINT16, _Kind.INT16], 2),
    **dict.fromkeys([_Kind.UINT32, _Kind.INT32, _Kind.FLOAT32], 4),
    **dict.fromkeys([_Kind.UINT64, _Kind.INT64, _Kind.FLOAT64], 8),
}


class _Cursor:
    def __init__(self, content: Stored) -> None:
        self._content, self._offset, self._items = content.data, 0, 0

    def advance(self, size: int) -> memoryview:
        start, self._offset = self._offset, self._offset + size
        self._check_end(self._offset)
        return self._content[start : self._offset]

    def _check_end(self, stop: int) -> None:
        if stop > len(self._content):
            raise Error(f"its header needs {stop} bytes, so the file is truncated")
        if stop > MAX_HEADER_BYTES:
            raise Error(f"its header is larger than the limit of {MAX_HEADER_BYTES >> 20} MiB")

    def read(self, codes: str) -> tuple[int, ...]:
        return struct.unpack(f"<{codes}", self.advance(struct.calcsize(f"<{codes}")))

    def read_string(self) -> memoryview:
        return self.advance(*self.read("Q"))

    def skip_values(self, kind: int, count: int) -> None:
        if kind in _NUMBER_BYTES:
            self.advance(count * _NUMBER_BYTES[kind])
            return
        if kind not in (_Kind.STRING, _Kind.ARRAY):
            raise Error(f"its header has a value of the unknown type {kind}")
        for _ in range(count):
            if kind == _Kind.STRING:
                self.read_string()
                continue
            item, length = self.read("IQ")
            self._check_end(self._offset + length)
            self._items += length
            if self._items > _MAX_LIST_ITEMS:
                raise Error(f"its header's lists exceed the limit of {_MAX_LIST_ITEMS} items")
            self.skip_values(item, length)


def check_header(content: Stored) -> str:
    """Return the name of the tensor that lies last in the file."""
    cursor = _Cursor(content)
    _, version, tensors, keys = cursor.read("IIQQ")
    if version and not version & 0xFFFF:
        raise Error("its byte order is not this machine's")
    check_tensor_count(max(tensors, keys))
    for _ in range(keys):
        cursor.read_string()
        cursor.skip_values(cursor.read("I")[0], 1)
    last = (0, "")
    for _ in range(tensors):
        with naming(name := str(cursor.read_string(), errors="replace")):
            (axes,) = cursor.read("I")
            if not 1 <= axes <= _MAX_AXES:
                raise Error(f"it has {axes} axes, but must have 1 to {_MAX_AXES}")
            last = max(last, (cursor.read(f"{axes}QIQ")[-1], name))
    return last[1]
