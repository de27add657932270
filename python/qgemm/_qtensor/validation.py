"""Checks the arrays that a `QTensor` is given, and finds the matrices that kernels read."""

import math
import numbers
from typing import Any

import numpy as np

from .._arrays.devices import Array, Device, check_together, find_view, locate
from .._arrays.stacks import reshape_view
from .._checks import check_choice, check_integer, check_matrix, check_pair
from .._formats.format import Format
from .._formats.number_types import ELEMENTS, SCALES, WIDE, NumberType, name_dtype
from .._formats.storage import (
    SCALE_LAYOUTS,
    Shape,
    Storage,
    count_bytes,
    count_columns,
    store_scales,
)
from .._native import Error, is_usable

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def as_array(what: str, value: Array | float, device: Device) -> Array:
    """Return an array that can be used with those of `device`, making one of a number."""
    if isinstance(value, np.generic) and not isinstance(value, np.floating):
        value = np.asarray(value)
    if isinstance(value, numbers.Real):
        if not abs(value if isinstance(value, int) else float(value)) <= _FLOAT32_MAX:
            raise Error(f"{what} is {value}, but must be finite in f32")
        return device.scalar(float(value))
    check_together(what, locate(what, value), "the data", device)
    return value


def read_global_scale(array: Array) -> Array:
    """Return a global scale as a matrix."""
    if math.prod(array.shape) != 1 or name_dtype(array.dtype) != "float32":
        raise Error(
            f"global_scale holds {name_dtype(array.dtype)} and has shape {tuple(array.shape)}, "
            "but must be one float32"
        )
    return array.reshape(1, 1)


def read_data(data: Array, format: Format, shape: object, has_zero: bool) -> tuple[Storage, int]:
    """Return what the codes are, and the number of rows."""
    element, dtype = ELEMENTS[format.element], name_dtype(data.dtype)
    own = "uint4" if has_zero and format.element == "int4" else element.dtype
    if format._is_extended and element.bits < 8:
        own = "uint8"
    if has_zero and (own, dtype) == ("int8", "uint8"):
        raise Error(
            "data holds uint8, but int8 data with zero points must be int8, which is signed; "
            "subtract 128 from unsigned codes and from their zero points"
        )
    is_pairs = dtype == f"{own}_x2" and format.packing == "dense"
    if dtype not in (own, "uint8") and not is_pairs:
        choices = " or ".join(dict.fromkeys([own, "uint8"]))
        raise Error(f"data holds {dtype}, but {format.element} data must be {choices}")
    # An array of a sub-byte dtype spends a byte on each element.
    packing = "byte" if element.bits < 8 and dtype == own != "uint8" else format.packing

    found = check_matrix("data", data.shape)
    if shape is None:
        shape = (found[0], count_columns(found[1], element.bits, packing))
    rows, columns = check_pair("shape", shape)
    wanted = (rows, count_bytes(columns, element.bits, packing))
    if found != wanted:
        raise Error(f"data has shape {found}, but {(rows, columns)} in {format} needs {wanted}")
    return Storage.quantized(format, columns, packing), rows


def find_scale_type(scale: Array, format: Format) -> NumberType:
    """Return the type that the scales' dtype stands for."""
    own, dtype = SCALES[format.scale], name_dtype(scale.dtype)
    if own.bits == 8:
        choices = {own.dtype: own, "uint8": own}
    else:
        choices = {kind.dtype: kind for kind in (*WIDE.values(), SCALES["e8m0"])}
    return choices[check_choice(f"the dtype of the scales of {format}", dtype, choices)]


def _as_per_block(what: str, array: Array, grid: Shape) -> Array:
    """Return an array as a matrix with an entry for each block. It may lack axes of size 1."""
    shape = tuple(array.shape)
    if shape == grid:
        return array
    if len(shape) < 2 and [n for n in shape if n != 1] == [n for n in grid if n != 1]:
        return array.reshape(grid)
    raise Error(f"{what} has shape {shape}, but the grid of blocks is {grid}")


def read_scale(scale: Array, grid: Shape, layout: str | None) -> tuple[Array, str]:
    """Return the matrix that stores the scales, and its layout."""
    if layout is not None and check_choice("layout", layout, SCALE_LAYOUTS) == "128x4":
        rows, columns = store_scales(grid, layout)
        found, wanted = math.prod(scale.shape), (rows or 0) * (columns or 0)
        if found != wanted:
            raise Error(f"scale has {found} entries, but a grid of {grid} in 128x4 needs {wanted}")
        return reshape_view("scale", scale, (rows or 0, columns or 0)), layout
    scale = _as_per_block("scale", scale, grid)
    if layout is None:
        # JAX's arrays have no strides, and may have no memory yet.
        is_strided = locate("scale", scale).is_mutable and not is_usable(find_view(scale))
        is_m_major = is_strided and is_usable(find_view(scale.T))
        layout = "m_major" if is_m_major else "row_major"
    return (scale.T if layout == "m_major" else scale), layout


def read_zero(
    zero: Any, format: Format, storage: Storage, rows: int, device: Device
) -> tuple[Storage, list[Array]]:
    """Return `storage` with the zero points, and their matrix unless they are a number."""
    if format.element not in ("int4", "int8"):
        raise Error(f"zero points need int4 or int8 data, not {format.element}")
    is_int4 = format.element == "int4"
    storage = storage._replace(encoding="unsigned" if is_int4 else "signed")
    if isinstance(zero, numbers.Number):
        return storage._replace(constant_zero=check_integer("zero", zero, -255, 255)), []

    check_together("zero", locate("zero", zero), "the data", device)
    dtype = "uint8" if is_int4 else "int8"
    if name_dtype(zero.dtype) != dtype:
        raise Error(f"zero holds {name_dtype(zero.dtype)}, but must be {dtype} for {format}")
    grid = storage.grid(rows)
    packed = (grid[0], count_bytes(grid[1] or 0, 4, "dense"))
    if is_int4 and tuple(zero.shape) == packed != grid:
        return storage._replace(zero=ELEMENTS["int4"]), [zero]
    return storage._replace(zero=ELEMENTS["int8"]), [_as_per_block("zero", zero, grid)]


def read_extras(
    given: dict[str, Array | None], format: Format, storage: Storage, rows: int, device: Device
) -> list[Array]:
    """Return the arrays of the storage's extras. `given` has each one that a format can have."""
    wanted = {extra.name: extra for extra in storage.extras}
    for name, array in given.items():
        if (array is None) == (name in wanted):
            verb = "needs" if array is None else "has no"
            raise Error(f"{format} {verb} {name}")
    for name, extra in wanted.items():
        array, shape = given[name], extra.store(rows, storage.columns)
        check_together(name, locate(name, array), "the data", device)
        assert array is not None
        if (name_dtype(array.dtype), tuple(array.shape)) != (extra.element.dtype, shape):
            raise Error(
                f"{name} holds {name_dtype(array.dtype)} and has shape {tuple(array.shape)}, "
                f"but {format} needs {extra.element.dtype} and {shape}"
            )
    return [given[name] for name in wanted]
