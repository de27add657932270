"""Reads the header of a GGUF file, with the `gguf` package."""

import struct
from typing import Any

import gguf
import numpy as np

from .._native import MAX_FILE_ENTRIES, MAX_HEADER_BYTES, Error
from ._tensors import naming

_Kind = gguf.GGUFValueType


def _check_count(count: int) -> int:
    if count > MAX_FILE_ENTRIES:
        raise Error(f"its header has more than the limit of {MAX_FILE_ENTRIES} entries")
    return count


class Reader(gguf.GGUFReader):
    """Unlike the stock one it notices the file's end, has limits, and names tensors in errors."""

    _is_in_header = True

    def _get(self, offset: int, dtype: Any, count: int = 1, *rest: Any, **named: Any) -> Any:
        self._check_end(offset + np.dtype(dtype).itemsize * int(count))
        return super()._get(offset, dtype, count, *rest, **named)

    def _check_end(self, stop: int) -> None:
        if stop > self.data.size:
            raise Error(f"it needs {stop} bytes of the file's {self.data.size}, which is truncated")
        if stop > MAX_HEADER_BYTES and self._is_in_header:
            raise Error(f"its header is larger than the limit of {MAX_HEADER_BYTES >> 20} MiB")

    def _get_field_parts(self, start: int, raw_type: int) -> Any:
        """Step over a list. The stock reader makes arrays of each word in a vocabulary."""
        if raw_type != _Kind.ARRAY:
            return super()._get_field_parts(start, raw_type)
        kind = _Kind(self._get(start, np.uint32)[0])
        count, stop = int(self._get(start + 4, np.uint64)[0]), start + 12
        if kind == _Kind.STRING:
            stop = self._skip_strings(stop, count)
        elif kind == _Kind.ARRAY:
            for _ in range(_check_count(count)):
                stop += self._get_field_parts(stop, kind)[0]
        else:
            stop += count * np.dtype(self.gguf_scalar_to_np[kind]).itemsize
        return stop - start, [self._get(start, np.uint8, stop - start)], [], [_Kind.ARRAY]

    def _skip_strings(self, offset: int, count: int) -> int:
        content, length = self.data.data, struct.Struct("=Q")
        self._check_end(offset + count * length.size)
        for _ in range(count):
            self._check_end(offset + length.size)
            offset += length.size + length.unpack_from(content, offset)[0]
        return offset

    def _build_fields(self, offset: int, count: int) -> Any:
        if self.byte_order != "I":
            raise Error("its byte order is not this machine's")
        return super()._build_fields(offset, _check_count(count))

    def _build_tensor_info(self, offset: int, count: int) -> Any:
        return super()._build_tensor_info(offset, _check_count(count))

    def _build_tensors(self, start: int, fields: list[Any]) -> None:
        self._is_in_header, tensors = False, {}
        for field in fields:
            with naming(field.name):
                if field.name in tensors:
                    raise Error("the file holds it twice")
                try:
                    super()._build_tensors(start, [field])
                except ValueError as error:
                    raise Error(str(error)) from None
            tensors[field.name] = self.tensors[0]
        self.tensors: list[Any] = list(tensors.values())
