"""Lets layers that read one input, such as q, k and v, be one product.

Their weights lie one after another in memory, so they are one taller matrix too. Each layer still
has tensors of its own, and nothing breaks if it gets others.
"""

import re
from collections.abc import Sequence

import torch

from .._formats.storage import ROW_MAJOR, SCALE_LAYOUTS
from ._layers import Linear
from ._readers import find_readers_of_argument
from ._spec import Spec, parse

_LEADING_ROWS = re.compile(r"\[r(?:/(\d+))?,")


def _find_axis(layout: str, rows: Sequence[int]) -> int | None:
    """Return the axis along which the arrays of such matrices make that of them all."""
    if layout == SCALE_LAYOUTS["m_major"]:
        return 1
    match = _LEADING_ROWS.match(layout)
    return 0 if match and not any(count % int(match[1] or 1) for count in rows) else None


def join_specs(texts: Sequence[str]) -> tuple[Spec, list[int]] | None:
    """Return the spec of the taller matrix and the axis to join each array along, if it has one."""
    specs = [parse(text) for text in texts]
    storages, rows = [spec.storage for spec in specs], [spec.shape[0] for spec in specs]

    def forget_rows(spec: Spec) -> object:
        storage = spec.storage
        scales = storage.packed_scales and storage.packed_scales[0]
        kept = storage._replace(fixed_rows=None, packed_scales=None)
        return spec._replace(storage=kept, shape=spec.shape[1:]), scales, bool(storage.fixed_rows)

    first, height = storages[0], storages[0].block[0]
    if len(set(map(forget_rows, specs))) > 1 or specs[0].inputs or first.extras:
        return None
    if first.has_global_scale or any(first.origin) or not height or any(n % height for n in rows):
        return None
    blocks = [count // height for count in rows]
    layouts = [ROW_MAJOR] * bool(first.zero) + [SCALE_LAYOUTS[first.scale_layout]]
    if first.packed_scales:
        layouts = [first.packed_scales[0]] * len(layouts)
    found = [_find_axis(first.layout, rows), *(_find_axis(each, blocks) for each in layouts)]
    axes = [axis for axis in found if axis is not None]
    if axes != found or axes[0]:
        return None

    if first.fixed_rows:
        stored = sum(each.fixed_rows[1] for each in storages if each.fixed_rows)
        first = first._replace(fixed_rows=(sum(rows), stored))
    if first.packed_scales:
        layout, (panels, length) = first.packed_scales
        total = sum(each.packed_scales[1][axes[-1]] for each in storages if each.packed_scales)
        shape = (panels, total) if axes[-1] else (total, length)
        first = first._replace(packed_scales=(layout, shape))
    return specs[0]._replace(storage=first, shape=(sum(rows), first.columns)), axes


def join_weights(module: torch.nn.Module) -> None:
    """Move together the weights of the children that read a module's first argument."""
    if sum(type(child) is Linear for child in module.children()) < 2:
        return
    readers = find_readers_of_argument(type(module).forward, 0)
    layers = [module._modules.get(name) for name, _ in readers]
    weights = [layer.packed for layer in layers if type(layer) is Linear]
    if len(set(weights)) != len(layers) or len({each.device for each in weights}) != 1:
        return
    if len(weights) < 2 or not (joined := join_specs([each.spec for each in weights])):
        return
    for index, axis in enumerate(joined[1]):
        parts = [each.arrays()[index] for each in weights]
        # A padded row would lose its alignment.
        if not all(part.is_contiguous() and not part.is_meta for part in parts):
            return
        pieces = torch.cat(parts, axis).split([part.shape[axis] for part in parts], axis)
        for weight, piece in zip(weights, pieces, strict=True):
            weight._buffers[f"part{index}"] = piece.detach()
