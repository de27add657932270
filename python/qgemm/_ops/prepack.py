"""`prepack`."""

from .. import _native
from .._arrays.devices import usable_view
from .._arrays.stacks import stack
from .._formats.number_types import WIDE
from .._formats.storage import Storage
from .._ir.builder import Function, Operand
from .._native import Error
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor, assemble
from .._runtime.programs import make_own_launcher, resolve_target


def prepack(w: QTensor, *, target: str = "auto") -> QTensor:
    """Return weights in the layout that a target multiplies fastest, with the same values.

    The result works on every target. Its `data` is private to this version of qgemm. Where the
    weights' present layout is the best, the result is `w` itself.

    Args:
        w: The weights.
        target: The default is for wherever `w` is.
    """
    if not isinstance(w, QTensor):
        raise Error(f"prepack takes a QTensor, not {type(w).__name__}")
    if len(w.shape) == 3:
        return _prepack_stack(w, target)
    if isinstance(w, PermutedQTensor):
        return PermutedQTensor(prepack(w.sorted, target=target), w.order)
    old, place, rows = w._storage, w._place, w.shape[0]
    target = resolve_target(target, place)
    form = _native.find_packed_storage(
        target, place.gpu or 0, old.element.ir, old.encoding, *w.shape
    )
    new = old._replace(packed_grid=_find_packed_grid(old, rows, target, place.gpu or 0))
    if form:
        layout, encoding, constant_zero, shape = form
        new = new._replace(layout=layout, fixed_rows=(rows, shape[0]), stored_columns=shape[1])
        # New codes would change what the zero points mean.
        if encoding != old.encoding and w.zero is None:
            new = new._replace(encoding=encoding, constant_zero=constant_zero)
    if new == old:
        return w
    # The grids no longer tell how many rows there are.
    new = new._replace(fixed_rows=new.fixed_rows or (rows, rows))

    data = w._given[0]
    arrays = list(w._arrays)
    if form:
        launch = make_own_launcher(write_repack(old, new, rows), place, target)
        arrays[0] = data = launch((usable_view(arrays[0]),), place.aligned_bytes(*shape))
    if new.packed_grid:
        launch = make_own_launcher(_write_repack_grids(old, new, rows), place, target)
        grids = launch(w._make_views())
        arrays[1 : 3 if new.zero else 2] = grids if new.zero else [grids]
    return assemble(w.format, new, rows, tuple(arrays), (data, *w._given[1:]))


def _find_packed_grid(
    storage: Storage, rows: int, target: str, device: int
) -> tuple[str, tuple[int, int]] | None:
    """A target wants each row's scale for a block side by side, as it does a matrix of floats."""
    if storage.block[0] != 1 or storage.block[1] is None:
        return None
    grid_rows, grid_columns = (size or 0 for size in storage.grid(rows))
    form = _native.find_packed_storage(target, device, "f32", "signed", grid_rows, grid_columns)
    if form is None:
        return None
    layout, _, _, (panels, panel_bytes) = form
    return layout, (panels, panel_bytes // 4)


def _write_repack_grids(old: Storage, new: Storage, rows: int) -> str:
    function = Function("prepack_grids")
    operand = function.operand("w", old, rows)
    grids = [(operand.zero, new.zero), (operand.scale, new.scale)]
    return function.finish(
        *(function.pack_grid(grid, new, element) for grid, element in grids if grid and element)
    )


def _prepack_stack(w: QTensor, target: str) -> QTensor:
    plain = [w[index] for index in range(w.shape[0])]
    packed = [prepack(each, target=target) for each in plain]
    if packed[0] is plain[0]:
        return w
    arrays = tuple(
        old
        if packed[0]._arrays[i] is plain[0]._arrays[i]
        else stack([p._arrays[i] for p in packed])
        for i, old in enumerate(w._arrays)
    )
    return assemble(w.format, packed[0]._storage, w.shape[1], arrays, (arrays[0], *w._given[1:]))


def write_repack(old: Storage, new: Storage, rows: int) -> str:
    """Return a function from the data of `old` to that of `new`."""
    function = Function("prepack")
    operand = function.operand(
        "w", old._replace(zero=None, scale=None, has_global_scale=False), rows
    )
    codes = operand.data
    if new.encoding != old.encoding:
        codes = function.encode(function.dequantize(operand, WIDE["f32"]), Operand(new, codes))
    return function.finish(function.pack_data(codes, new))
