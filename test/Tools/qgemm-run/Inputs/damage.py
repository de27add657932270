"""Writes a safetensors file with each kind of damage into a folder."""

import json
import sys
from pathlib import Path


def entry(dtype="U8", shape=(4,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def file(header, data=b"1234"):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


FILES = {
    "empty": b"",
    "text": b"version https://git-lfs.github.com/spec/v1\n",
    "syntax": file(b'{"x": '),
    "list": file([]),
    "nested": file(b"[" * 1_000_000),
    "entry": file({"x": 1}),
    "dtype": file({"x": entry(dtype="F7")}),
    "negative": file({"x": entry(shape=[-4])}),
    "float": file({"x": entry(shape=[2.0**63])}),
    "overflow": file({"x": entry(shape=[2**62 + 1, 4])}),
    "backward": file({"x": entry(offsets=[4, 0])}),
    "truncated": file({"x": entry()}, b"123"),
    "overlap": file({"x": entry(), "y": entry()}),
    "trailing": file({"x": entry()}, b"12345"),
    "hole": file({"x": entry(offsets=[1, 5])}, b"12345"),
    "metadata": file({"__metadata__": {"step": 1}, "x": entry()}),
    # This one is sound.
    "brackets": file({"__metadata__": {"note": '"' + "[:" * 100}, "x": entry()}),
}

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
for name, content in FILES.items():
    (folder / name).write_bytes(content)
