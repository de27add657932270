"""`prepack`."""

import functools

from .. import _native
from .._arrays.devices import Array, align_rows
from .._arrays.stacks import stack
from .._formats.number_types import WIDE
from .._formats.storage import Extra, Storage
from .._ir.builder import Function
from .._ir.operand import Operand
from .._native import Error
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor, assemble
from .._qtensor.transfer import show_scales
from .._runtime.programs import find_own_launcher, resolve_target
from .bounded_scales import has_bounded_scales, mark_scales


def prepack(w: QTensor, *, target: str = "auto") -> QTensor:
    """Return weights in the layout that a target multiplies fastest, with the same values.

    The result works on every target. Its `data` is private to this version of qgemm. Where the
    weights' present layout is the best, the result is `w` itself. For a GPU it reads the scales of
    MXFP4 weights, since those of a usual range multiply faster.

    Args:
        w: The weights.
        target: The default is for wherever `w` is.
    """
    if not isinstance(w, QTensor):
        raise Error(f"prepack takes a QTensor, not {type(w).__name__}")
    packed = repack(w, target)
    # Only arrays that nobody else holds keep their values.
    is_private = packed._storage.packed_scales and packed._storage.layout != w._storage.layout
    if is_private and not isinstance(w, PermutedQTensor) and _is_for_gpu(w, target):
        return mark_scales(packed, has_bounded_scales(w))
    return packed


def _is_for_gpu(w: QTensor, target: str) -> bool:
    return resolve_target(target, w._device).split(":")[-1].startswith(("sm_", "cuda"))


def repack(w: QTensor, target: str = "auto") -> QTensor:
    """Do what `prepack` does, with a result whose type does not depend on the values."""
    if isinstance(w, PermutedQTensor):
        return PermutedQTensor(repack(w.sorted, target), w.order)
    packed = _prepack_stack(w, target) if len(w.shape) == 3 else _prepack_matrix(w, target)
    data, *rest = packed._arrays
    if (aligned := align_rows(data)) is data:
        return packed
    given = (aligned, *packed._given[1:])
    return assemble(w.format, packed._storage, w.shape[-2], (aligned, *rest), given)


# A model has thousands of matrices of a few shapes, and each of these takes longer than a launch.
_remember = functools.lru_cache(maxsize=256)
_find_form = _remember(_native.find_packed_storage)


def _prepack_matrix(w: QTensor, target: str) -> QTensor:
    old, device, rows = w._storage, w._device, w.shape[0]
    target = resolve_target(target, device)
    form = _find_form(target, device.gpu or 0, old.element.ir, old.encoding, *w.shape)
    new = old._replace(
        packed_scales=_find_packed_scales(old, rows, target, device.gpu or 0),
        extras=tuple(_pack_extra(each, w.shape, target, device.gpu) for each in old.extras),
    )
    if form:
        layout, encoding, constant_zero, shape = form
        new = new._replace(layout=layout, fixed_rows=(rows, shape[0]), stored_columns=shape[1])
        # New codes would change what the zero points or the table mean.
        if encoding != old.encoding and w._given[2] is None and not old.table:
            new = new._replace(encoding=encoding, constant_zero=constant_zero)
    if new == old:
        return w
    # The scales' shape no longer tells how many rows there are.
    new = new._replace(fixed_rows=new.fixed_rows or (rows, rows))

    arrays = list(w._arrays)
    if form:
        launch = find_own_launcher(write_repack(old, new, rows), device, target)
        arrays[0] = launch((arrays[0],), device.aligned_bytes(*shape))
    if new.packed_scales:
        launch = find_own_launcher(_write_repack_scales(old, new, rows), device, target)
        packed = launch(w._make_arguments())
        arrays[1 : 3 if new.zero else 2] = packed if new.zero else [packed]
    if new.extras != old.extras:
        arrays[-len(new.extras) :] = convert_extras(w, new.extras, target)
    return _assemble_packed(w, new, arrays)


def convert_extras(w: QTensor, extras: tuple[Extra, ...], target: str) -> list[Array]:
    """Return the arrays of a matrix's extras, laid out as `extras` says."""
    (rows, columns), device, results = w.shape, w._device, []
    for old, new, array in zip(w._storage.extras, extras, w._arrays[-len(extras) :], strict=True):
        function = Function("convert_extra")
        packed = function.pack_extra(function.extra("w", old, rows, columns), new, columns)
        launch = find_own_launcher(function.finish(packed), device, target)
        # A kernel reads high bits as it reads the data.
        out = device.aligned_bytes(*new.packed[1]) if new.packed and new.keyword == "high" else None
        results.append(launch((array,), out).view(device.dtype(new.element.dtype)))
    return results


def _pack_extra(extra: Extra, shape: tuple[int, ...], target: str, gpu: int | None) -> Extra:
    """High bits are packed as data is, and so are a CPU's 4-bit levels. The rest are as scales."""
    rows, entries, bits = shape[0], extra.count_entries(shape[1]), extra.element.bits
    is_like_data = extra.keyword == "high" or (bits < 8 and gpu is None)
    element = extra.element.ir if is_like_data else "f32"
    form = _find_form(target, gpu or 0, element, "signed", rows, entries)
    if form is None:
        return extra
    layout, _, _, (panels, length) = form
    if not is_like_data:
        length = length // 4 * min(bits, 8) // 8
    return extra._replace(packed=(layout, (panels, length)))


def _assemble_packed(w: QTensor, storage: Storage, arrays: list[Array]) -> QTensor:
    """Return `w` in new arrays. It lets go of those that they replace."""
    _, scale, zero, global_scale, *extras = w._given
    at = 2 if storage.zero else 1
    if w._device.track_call and any(getattr(each, "requires_grad", False) for each in w._arrays):
        # Packed bytes cannot carry a history, so a copy of the scales takes that of all the arrays.
        assert storage.scale
        arrays[at] = w._device.copy(arrays[at]).view(w._device.dtype(storage.scale.dtype))
        w._device.track_call(w._arrays, (arrays[at],), False)
        scale = show_scales(storage, arrays[at])
    if storage.packed_scales:
        scale, zero = arrays[at], arrays[1] if storage.zero else zero
    given = (arrays[0], scale, zero, global_scale, *arrays[len(arrays) - len(extras) :])
    return assemble(w.format, storage, w.shape[-2], tuple(arrays), given)


def _find_packed_scales(
    storage: Storage, rows: int, target: str, gpu: int
) -> tuple[str, tuple[int, int]] | None:
    """Scales are packed as a matrix of f32 weights would be, with neighbouring rows together."""
    if storage.block[0] != 1 or storage.block[1] is None:
        return None
    grid_rows, grid_columns = (size or 0 for size in storage.grid(rows))
    form = _find_form(target, gpu, "f32", "signed", grid_rows, grid_columns)
    if form is None:
        return None
    layout, _, _, (panels, panel_bytes) = form
    return layout, (panels, panel_bytes // 4)


@_remember
def _write_repack_scales(old: Storage, new: Storage, rows: int) -> str:
    function = Function("prepack_scales")
    operand = function.operand("w", old, rows)
    parameters = [(operand.zero, new.zero), (operand.scale, new.scale)]
    return function.finish(
        *(function.pack_per_block(each, new, kind) for each, kind in parameters if each and kind)
    )


def _prepack_stack(w: QTensor, target: str) -> QTensor:
    plain = [w[index] for index in range(w.shape[0])]
    packed = [_prepack_matrix(each, target) for each in plain]
    if packed[0] is plain[0]:
        return w
    arrays = [
        old
        if packed[0]._arrays[i] is plain[0]._arrays[i]
        else stack([p._arrays[i] for p in packed])
        for i, old in enumerate(w._arrays)
    ]
    return _assemble_packed(w, packed[0]._storage, arrays)


@_remember
def write_repack(old: Storage, new: Storage, rows: int) -> str:
    """Return a function from the data of `old` to that of `new`."""
    function = Function("prepack")
    bare = old._replace(zero=None, scale=None, has_global_scale=False, extras=())
    operand = function.operand("w", bare, rows)
    codes = operand.data
    if new.encoding != old.encoding:
        codes = function.encode(
            function.dequantize(operand, WIDE["f32"]), Operand(new._replace(extras=()), codes)
        )
    return function.finish(function.pack_data(codes, new))
