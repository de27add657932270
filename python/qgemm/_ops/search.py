"""Quantizes by the rules that search for the least error.

A tensor of PyTorch is searched where it is, and any other array on the host.
"""

import functools
from typing import Any

import ml_dtypes
import numpy as np

from .. import _native
from .._arrays.devices import NUMPY, Array, Device, find_view, locate
from .._checks import check_matrix
from .._formats.bits import join_bits
from .._formats.format import Format
from .._formats.number_types import ELEMENTS, SCALES, SUB_SCALES, find_wide
from .._formats.scale_rules import MIN_GLOBAL_SCALE, RULES, Rule
from .._formats.storage import Storage, ceil_divide
from .._formats.tables import E2M1
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import from_numpy, rebuild, to_numpy

#: The elements that are held as f32 at once, on the host and on a GPU.
_CHUNK, _GPU_CHUNK = 1 << 20, 1 << 24


def search(x: Array, format: Format, rule_name: str, global_scale: float | None) -> QTensor:
    """Return a matrix in a format, with row-major scales, in the library and device of `x`."""
    rule, home = RULES[rule_name], locate("x", x)
    device = home if home.library == "PyTorch" else NUMPY
    find_wide("the dtype of x", x.dtype)
    rows, columns = check_matrix("x", x.shape)
    height = max((_CHUNK if device.gpu is None else _GPU_CHUNK) // max(columns, 1), 16)
    starts = range(0, max(rows, 1), height)

    def read(start: int) -> Array:
        chunk = x[start : start + height]
        values = device.empty(chunk.shape, device.dtype("float32"))
        device.assign(values, chunk if device is home else to_numpy(chunk))
        return values

    divisor = np.float32(global_scale or 1)
    if rule.has_global_scale and global_scale is None:
        amax = np.max([_find_finite_amax(read(start)) for start in starts]).astype(np.float32)
        largest = ELEMENTS[format.element].largest * SCALES[format.scale].largest
        divisor = np.float32(max(amax / np.float32(largest), MIN_GLOBAL_SCALE))

    storage = Storage.quantized(format, columns)._replace(has_global_scale=rule.has_global_scale)
    if rule.finds_zeros:
        storage = storage._replace(encoding="unsigned", zero=ELEMENTS["int4"])
    parts: dict[str, Array] = {}
    for start in starts:
        values = read(start)
        if divisor != 1:
            # Given a number, PyTorch would multiply by its reciprocal on a GPU.
            values /= device.scalar(float(divisor))
        for name, each in _search_rows(device, values, format, rule).items():
            if not start:
                parts[name] = device.empty((rows, each.shape[1]), each.dtype)
            device.assign(parts[name][start : start + height], each)
    if rule.has_global_scale:
        parts["global_scale"] = device.scalar(float(divisor)).reshape(1, 1)
    arrays = [parts[name] for name in storage.list_names()]
    if device is not home:
        arrays = [from_numpy(each, home) for each in arrays]
    return rebuild(format, storage, rows, arrays, None)


def _find_finite_amax(values: Array) -> float:
    """It overwrites the values."""
    values[~(abs(values) < np.inf)] = 0
    return 0 if 0 in values.shape else float(abs(values).max())


@functools.cache
def _list_levels(format: Format, rule: Rule) -> tuple[Any, Any]:
    """Return what the codes stand for, in increasing order, and the code of each."""
    levels, codes = np.unique(_list_values(format, rule), return_index=True)
    return levels, codes.astype(np.uint8)


def _list_values(format: Format, rule: Rule) -> Any:
    """Return what each code stands for."""
    if format.table or format.element == "e2m1":
        return np.array(format.table or E2M1, np.float32)
    half = int(ELEMENTS[format.element].largest) + 1
    codes = np.arange(2 * half, dtype=np.float32)
    if format.minimum or rule.finds_zeros:
        return codes
    is_twos_complement = format.element in ("int4", "int8")
    return np.roll(codes, half) - half if is_twos_complement else codes - half


def _search_rows(device: Device, values: Array, format: Format, rule: Rule) -> dict[str, Array]:
    """Return the format's arrays, by name."""
    (rows, columns), element = values.shape, ELEMENTS[format.element]
    levels, code_of_level = _list_levels(format, rule)
    block = format.block[1] or max(columns, 1)
    sub_block, sub_scale = format.sub_block or block, SUB_SCALES[format.sub_scale]
    dtype = NUMPY.dtype(SCALES[format.scale].dtype)
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    normal = float(limits.smallest_normal)
    description = (
        len(levels),
        find_view(levels[None]),
        (limits.nmant, normal / 2**limits.nmant, normal, float(limits.max)),
        sub_scale.bits == 8 if format.sub_block else dtype.itemsize > 1,
        2 if format.minimum else int(rule.finds_zeros),
        block,
        sub_block,
        int(sub_scale.largest) if format.sub_block else 0,
    )

    def allocate(length: int, dtype: str) -> Array:
        return device.empty((rows, ceil_divide(columns, length)), device.dtype(dtype))

    def allocate_workspace(count: int) -> "_native.View":
        return find_view(device.empty((1, count), values.dtype))

    codes, scale, offset = allocate(1, "uint8"), *(allocate(block, "float32") for _ in range(2))
    integers = [allocate(sub_block, "int8") for _ in range(2)]
    results = tuple(map(find_view, (codes, scale, offset, *integers)))
    gpu = None if device.gpu is None else (device.gpu, device.stream(), allocate_workspace)
    _native.search(description, (rows, columns), find_view(values), results, gpu)
    if format.block[1] is None and not columns:
        scale = offset = from_numpy(np.zeros((rows, 1), np.float32), device)

    join = functools.partial(join_bits, copy=device.copy)
    if (code_of_level != np.arange(len(levels))).any():
        codes = from_numpy(code_of_level, device)[_convert(device, codes, "int32")]
    if element.bits == 8:
        data = codes.view(device.dtype("int8"))
    else:
        low = codes & (2**element.bits - 1) if element.high_bits else codes
        data = low if format.packing == "byte" else join(low, element.bits)
    parts = {"data": data, "scale": _convert(device, scale, dtype.name)}
    # Libraries and devices differ in the bits that they give a NaN.
    bits = np.array(np.nan, np.float32).astype(dtype).view(f"i{dtype.itemsize}")
    parts["scale"].view(device.dtype(bits.dtype.name))[~(abs(scale) < np.inf)] = int(bits)
    if element.high_bits:
        parts["high_bits"] = join(codes >> element.bits, element.high_bits)
    if rule.finds_zeros:
        parts["zero"] = join(_convert(device, offset, "uint8"), 4)
    if format.minimum:
        parts["minimum"] = _convert(device, offset, dtype.name)
    names = ["sub_scale", *["sub_minimum"] * format.minimum] if format.sub_block else []
    for name, each in zip(names, integers, strict=False):
        is_packed = sub_scale.bits < 8
        parts[name] = join(each.view(codes.dtype), 4) if is_packed else each
    return parts


def _convert(device: Device, array: Array, dtype: str) -> Array:
    result = device.empty(array.shape, device.dtype(dtype))
    device.assign(result, array)
    return result
