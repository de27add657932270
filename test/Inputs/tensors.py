"""Writes and prints safetensors files for lit tests, with the standard library alone.

    tensors.py write TEST PREFIX OUT    from the lines `PREFIX: name DTYPE 2x4 values...`
    tensors.py print FILE               one such line for each tensor
    tensors.py scale FILE OUT FACTOR [INDEX]    multiplies one element, or all
    tensors.py add FILE OUT NAME INDEX AMOUNT   adds to one element of one tensor

Values repeat until the tensor is full, and `3*7` is three sevens. Types of 8 bits and under are
given as bytes. The shape `-` has rank 0.
"""

import itertools
import json
import math
import re
import struct
import sys
from pathlib import Path
from typing import NamedTuple

FLOAT_BYTES = {"F32": 4, "F16": 2, "BF16": 2}
NARROW_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}


class Tensor(NamedTuple):
    dtype: str
    shape: list[int]
    data: bytes

    def values(self):
        if self.dtype == "I32":
            return [number for (number,) in struct.iter_unpack("<i", self.data)]
        if self.dtype not in FLOAT_BYTES:
            return list(self.data)
        width = FLOAT_BYTES[self.dtype]
        words = [self.data[i : i + width] for i in range(0, len(self.data), width)]
        if self.dtype == "F16":
            return [struct.unpack("<e", word)[0] for word in words]
        return [struct.unpack("<f", word.rjust(4, b"\0"))[0] for word in words]


def encode(dtype, value):
    if dtype in ("I32", "I64"):
        return struct.pack("<i" if dtype == "I32" else "<q", int(value))
    if dtype not in FLOAT_BYTES:
        return bytes([int(value) % 256])
    if dtype == "F16":
        return struct.pack("<e", value)
    return struct.pack("<f", value)[-FLOAT_BYTES[dtype] :]


def load(path):
    content = Path(path).read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    data = content[start:]
    return {
        name: Tensor(entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in json.loads(content[8:start]).items()
    }


def save(path, tensors):
    """Leaves the data at an odd offset, which readers must accept."""
    header, data = {}, b""
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + len(tensor.data)]
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets}
        data += tensor.data
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)


def parse(dtype, sizes, *words):
    shape = [] if sizes == "-" else [int(size) for size in sizes.split("x")]
    values = []
    for word in words:
        count, _, number = word.rpartition("*")
        values += [float.fromhex(number) if "x" in number else float(number)] * int(count or 1)
    count = math.prod(shape) * NARROW_BITS.get(dtype, 8) // 8
    values = itertools.islice(itertools.cycle(values), count)
    return Tensor(dtype, shape, b"".join(encode(dtype, value) for value in values))


def write(test, prefix, out):
    lines = re.findall(rf"^(?:// *)?{prefix}: (.*)", Path(test).read_text(), re.MULTILINE)
    save(out, {line.split()[0]: parse(*line.split()[1:]) for line in lines})


def show(path):
    for name, tensor in load(path).items():
        spell = "{}" if tensor.dtype == "I32" else "0x{:02X}"
        spell = "{:.9g}" if tensor.dtype in FLOAT_BYTES else spell
        runs = [
            (text, len(list(run)))
            for text, run in itertools.groupby(map(spell.format, tensor.values()))
        ]
        words = [
            f"{count}*{text}" if count > 3 else " ".join([text] * count) for text, count in runs
        ]
        print(name, tensor.dtype, "x".join(map(str, tensor.shape)), *words)


def scale(path, out, factor, index=None):
    tensors = load(path)
    for name, tensor in tensors.items():
        values = tensor.values()
        for i in range(len(values)) if index is None else [int(index)]:
            values[i] *= float(factor)
        tensors[name] = tensor._replace(data=b"".join(encode(tensor.dtype, v) for v in values))
    save(out, tensors)


def add(path, out, name, index, amount):
    tensors = load(path)
    tensor = tensors[name]
    values = tensor.values()
    values[int(index)] += float(amount)
    tensors[name] = tensor._replace(data=b"".join(encode(tensor.dtype, v) for v in values))
    save(out, tensors)


if __name__ == "__main__":
    {"write": write, "print": show, "scale": scale, "add": add}[sys.argv[1]](*sys.argv[2:])
