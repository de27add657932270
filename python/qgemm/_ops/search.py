"""Quantizes by the rules that search for the least error. They run on the host."""

from typing import Any

import ml_dtypes
import numpy as np

from .. import _native
from .._arrays.devices import NUMPY, Array, find_view, locate
from .._checks import check_matrix
from .._formats.bits import join_bits
from .._formats.format import Format
from .._formats.number_types import ELEMENTS, SCALES, SUB_SCALES, find_wide
from .._formats.scale_rules import MIN_GLOBAL_SCALE, RULES, Rule
from .._formats.storage import Storage, ceil_divide
from .._formats.tables import E2M1
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import from_numpy, rebuild, to_numpy

#: The elements that are held as f32 at once.
_CHUNK = 1 << 20


def search(x: Array, format: Format, rule_name: str, global_scale: float | None) -> QTensor:
    """Return a matrix in a format, with row-major scales, in the library and device of `x`."""
    rule, device = RULES[rule_name], locate("x", x)
    find_wide("the dtype of x", x.dtype)
    rows, columns = check_matrix("x", x.shape)
    height = max(_CHUNK // max(columns, 1), 16)
    starts = range(0, max(rows, 1), height)

    def read(start: int) -> Any:
        return np.ascontiguousarray(to_numpy(x[start : start + height]), np.float32)

    divisor = np.float32(global_scale or 1)
    if rule.has_global_scale and global_scale is None:
        amax = max(np.abs(each[np.isfinite(each)]).max(initial=0) for each in map(read, starts))
        largest = ELEMENTS[format.element].largest * SCALES[format.scale].largest
        divisor = np.float32(max(amax / np.float32(largest), MIN_GLOBAL_SCALE))
    chunks = [_search_rows(read(start) / divisor, format, rule) for start in starts]
    parts = {name: np.concatenate([each[name] for each in chunks]) for name in chunks[0]}
    if rule.has_global_scale:
        parts["global_scale"] = np.array([[divisor]])

    storage = Storage.quantized(format, columns)._replace(has_global_scale=rule.has_global_scale)
    if rule.finds_zeros:
        storage = storage._replace(encoding="unsigned", zero=ELEMENTS["int4"])
    arrays = [from_numpy(parts[name], device) for name in storage.list_names()]
    return rebuild(format, storage, rows, arrays, None)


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


def _search_rows(values: Any, format: Format, rule: Rule) -> dict[str, Any]:
    """Return every array that the format may have, by name."""
    (rows, columns), element = values.shape, ELEMENTS[format.element]
    levels, code_of_level = np.unique(_list_values(format, rule), return_index=True)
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
    codes = np.empty((rows, columns), np.uint8)
    scale, offset = np.zeros((2, rows, ceil_divide(columns, block)), np.float32)
    integers = np.zeros((2, rows, ceil_divide(columns, sub_block)), np.int8)
    results = tuple(map(find_view, (codes, scale, offset, *integers)))
    _native.search(description, (rows, columns), find_view(values), results)
    if format.block[1] is None and not columns:
        scale = offset = np.zeros((rows, 1), np.float32)

    codes = code_of_level.astype(np.uint8)[codes]
    if element.bits == 8:
        data = codes.view(np.int8)
    else:
        low = codes & (2**element.bits - 1)
        data = low if format.packing == "byte" else join_bits(low, element.bits)
    parts = {"data": data, "scale": scale.astype(dtype)}
    if element.high_bits:
        parts["high_bits"] = join_bits(codes >> element.bits, element.high_bits)
    if rule.finds_zeros:
        parts["zero"] = join_bits(offset.astype(np.uint8), 4)
    if format.minimum:
        parts["minimum"] = offset.astype(dtype)
    for name, each in zip(("sub_scale", "sub_minimum"), integers, strict=True):
        parts[name] = each if sub_scale.bits == 8 else join_bits(each.view(np.uint8), 4)
    return parts
