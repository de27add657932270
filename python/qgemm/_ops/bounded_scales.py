"""Finds the MXFP4 weights that keep the promise of ``qgemm.bounded_scales``."""

import numpy as np

from .._formats.storage import ROW_MAJOR
from .._qtensor.tensor import QTensor, assemble
from .._qtensor.transfer import to_numpy

#: The E8M0 codes of 2^-17 and 2^9.
LEAST, MOST = 110, 136


def has_bounded_scales(w: QTensor) -> bool:
    """Return whether a matrix or a stack is known to. That waits for its device."""
    storage, (data, *grids) = w._storage, w._arrays
    is_mxfp4 = (w.format.element, w.format.scale, len(grids)) == ("e2m1", "e8m0", 1)
    if not is_mxfp4 or storage.packed_scales or not all(map(w._device.has_values, w._arrays)):
        return storage.has_bounded_scales
    codes = to_numpy(grids[0]).view(np.uint8)
    if codes.max(initial=0) > MOST:
        return False
    if codes.min(initial=LEAST) >= LEAST:
        return True
    # A block of zeros usually has the least scale there is.
    block = storage.block[1] or 1
    is_plain = (storage.layout, storage.scale_layout) == (ROW_MAJOR, "row_major")
    if not is_plain or any(storage.origin) or block % 2 or storage.columns % block:
        return False
    blocks = to_numpy(data).view(np.uint8).reshape(*codes.shape, block // 2)
    return not (blocks[codes < LEAST] & 0x77).any()


def mark_scales(w: QTensor, are_bounded: bool) -> QTensor:
    """Return the same arrays, with or without the promise."""
    if w._storage.has_bounded_scales == are_bounded:
        return w
    storage = w._storage._replace(has_bounded_scales=are_bounded)
    return assemble(w.format, storage, w.shape[-2], w._arrays, w._given)
