"""Maps a file into memory."""

import mmap
from pathlib import Path

import numpy as np

from .tensors import Stored

#: Without it Linux refuses a writable mapping larger than memory. `mmap` names it from Python 3.13.
_MAP_NORESERVE = 0x4000


def map_file(path: Path) -> Stored:
    """Return a file's bytes. They take no memory until read, and writes do not reach the file."""
    with path.open("rb") as file:
        flags = mmap.MAP_PRIVATE | _MAP_NORESERVE
        return np.frombuffer(mmap.mmap(file.fileno(), 0, flags), np.uint8)
