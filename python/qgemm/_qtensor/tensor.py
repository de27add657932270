"""Quantized matrices."""

from __future__ import annotations

import math
import numbers
from typing import Any, NoReturn

from .. import _native
from .._arrays.devices import Array, find_view, locate
from .._arrays.stacks import count_matrices, take, view_as_stack
from .._checks import check_integer, check_pair
from .._formats.format import NAMED_BLOCKS, Format, as_format
from .._formats.storage import (
    Storage,
    identify,
)
from .._native import MAX_SIZE, Error
from .parts import Given, check_unchanged, describe, list_movable, may_have_tangents, store_parts
from .validation import (
    as_array,
    find_scale_type,
    read_data,
    read_extras,
    read_global_scale,
    read_scale,
    read_zero,
)


class QTensor:
    """A matrix that stands for ``(data - zero) * scale * global_scale + minimum``.

    It wraps the arrays without a copy, so later writes to them are seen. With a leading axis on
    each array it is a stack of matrices, such as experts, and ``tensor[g]`` is one of them.

    Args:
        data: The codes, in their own dtype or as ``uint8`` bytes.
        scale: One for each block. FP8 scales may be ``uint8`` bytes too.
        format: A `Format`, or the name of a preset.
        shape: Rows and columns. It is needed where the last byte of a row is not full.
        zero: An integer, or one for each block. It makes ``int4`` codes unsigned.
        global_scale: One f32 for the whole matrix.
        layout: The order of the scales: ``row_major``, ``m_major`` or ``128x4``. The strides of
            `scale` tell the first two apart.
        origin: The position of the first element in the grid of blocks, for a shard that starts
            inside a block.
        high_bits: For ``int3``, ``int5`` and ``int6``: the bits above those of `data`, as bytes.
        minimum: For a format with a minimum, one for each block.
        sub_scale: For a format with a ``sub_block``, an integer for each. ``uint4`` ones are two
            to a byte.
        sub_minimum: The same, for the minimums.
    """

    def __init__(
        self,
        data: Array,
        scale: Array | float,
        format: Format | str,
        *,
        shape: tuple[int, ...] | None = None,
        zero: Array | int | None = None,
        global_scale: Array | float | None = None,
        layout: str | None = None,
        origin: tuple[int, int] = (0, 0),
        high_bits: Array | None = None,
        minimum: Array | None = None,
        sub_scale: Array | None = None,
        sub_minimum: Array | None = None,
    ) -> None:
        format, device = as_format(format), locate("data", data)
        extras = {
            "high_bits": high_bits,
            "sub_scale": sub_scale,
            "minimum": minimum,
            "sub_minimum": sub_minimum,
        }
        if format._is_extended and (
            zero is not None or global_scale is not None or any(check_pair("origin", origin))
        ):
            raise Error(f"{format} takes no zero, global_scale or origin")
        if data.ndim == 3:
            extras = {name: each for name, each in extras.items() if each is not None}
            given = (data, scale, zero, global_scale, *extras.values())
            self._wrap_stack(format, given, list(extras), shape, layout, origin)
            return
        storage, rows = read_data(data, format, shape, zero is not None)
        storage = storage._replace(origin=check_pair("origin", origin))
        scale = as_array("scale", scale, device)
        if format.element == "ternary" and storage.block == NAMED_BLOCKS["tensor"]:
            block = "tensor" if math.prod(scale.shape) == 1 else "row"
            storage = storage._replace(block=NAMED_BLOCKS[block])

        arrays = [data]
        if zero is not None:
            storage, zeros = read_zero(zero, format, storage, rows, device)
            arrays += zeros
        stored_scale, layout = read_scale(scale, storage.grid(rows), layout)
        arrays.append(stored_scale)
        if global_scale is not None:
            global_scale = as_array("global_scale", global_scale, device)
            arrays.append(read_global_scale(global_scale))
        storage = storage._replace(
            scale=find_scale_type(scale, format),
            scale_layout=layout,
            has_global_scale=global_scale is not None,
        )
        rest = read_extras(extras, format, storage, rows, device)
        self._set(format, storage, rows, (*arrays, *rest), (data, scale, zero, global_scale, *rest))

    def _wrap_stack(
        self,
        format: Format,
        given: Given,
        names: list[str],
        shape: Any,
        layout: str | None,
        origin: tuple[int, int],
    ) -> None:
        """The first matrix says what all of them are. `names` are those of the extras."""
        count = count_matrices("data", given[0].shape)
        if isinstance(shape, tuple | list) and len(shape) == 3 and shape[0] == count:
            shape = shape[1:]
        data, scale, zero, global_scale, *extras = _take_parts(given, count, 0)
        options = {"shape": shape, "zero": zero, "global_scale": global_scale, "layout": layout}
        options |= zip(names, extras, strict=True)
        first = QTensor(data, scale, format, origin=origin, **options)
        data, scale, zero, global_scale, *extras = given
        if first.layout == "m_major" and getattr(scale, "ndim", 0) == 3:
            scale = scale.swapaxes(1, 2)
        parts = [data, *[zero] * bool(first._storage.zero), scale]
        parts += [*[global_scale] * first._storage.has_global_scale, *extras]
        arrays = [view_as_stack(*pair, count) for pair in zip(parts, first._arrays, strict=True)]
        # Numbers have become arrays.
        given = tuple(
            own if isinstance(part, numbers.Number) else part
            for part, own in zip(given, first._given, strict=True)
        )
        self._set(format, first._storage, first.shape[0], tuple(arrays), given)

    def __getitem__(self, index: int) -> QTensor:
        """Return one matrix of a stack, with no copy."""
        if len(self._shape) != 3:
            raise Error(f"a QTensor of shape {self._shape} is not a stack, so it has no entries")
        count, rows, _ = self._shape
        index = range(count)[check_integer("the index", index, -MAX_SIZE)]
        arrays = tuple(array[index] for array in self._arrays)
        given = _take_parts(self._given, count, index)
        return assemble(self._format, self._storage, rows, arrays, given)

    def _set(
        self,
        format: Format,
        storage: Storage,
        rows: int,
        arrays: tuple[Array, ...],
        given: Given,
    ) -> None:
        self._format = format
        self._storage = storage
        self._shape: tuple[int, ...] = (*arrays[0].shape[:-2], rows, storage.columns)
        self._stored = arrays
        self._given = given
        self._device = locate("data", arrays[0])
        #: Equal for tensors that the same kernels read.
        self._key = identify(self._device, storage, len(self._shape))
        #: The launcher's arguments, if they can never change.
        self._views: tuple[_native.View, ...] | None = None
        #: The same for PyTorch tensors, which hold only while those are as they were last seen.
        self._checked_views: tuple[_native.View, ...] | None = None
        self._movable = list_movable(given)
        self._seen = describe(self._movable)
        #: The same in a form that is quicker to compare, once a call has made it.
        self._fingerprint: bytes | None = None

    @property
    def _arrays(self) -> tuple[Array, ...]:
        """The matrices that the storage describes, as views of what the given arrays hold now."""
        if self._movable and describe(self._movable) != self._seen:
            self._follow_tensors()
        return self._stored

    def _follow_tensors(self) -> None:
        check_unchanged(self._movable, self._seen, self._device)
        # A given array that kernels read as it is has kept its shape.
        shapes = [tuple(array.shape) for array in self._stored]
        self._stored, self._checked_views = store_parts(self._storage, self._given, shapes), None
        self._seen, self._fingerprint = describe(self._movable), None

    def _make_arguments(self) -> tuple[Any, ...]:
        """Return what a launcher takes, for a call that is about to be made."""
        if not self._device.is_mutable:
            # JAX's launcher may trace the call, which takes the arrays themselves.
            return self._stored
        if self._movable:
            fingerprint = _native.fingerprint_tensors(self._movable)
            if not fingerprint or fingerprint != self._fingerprint:
                if describe(self._movable) != self._seen:
                    self._follow_tensors()
                self._fingerprint = fingerprint
            if self._checked_views and not may_have_tangents():
                return self._checked_views
            # Autograd must see the tensors themselves.
            if may_have_tangents() or any(each.requires_grad for each in self._movable):
                return self._stored
        views = tuple(map(find_view, self._stored))
        if not all(map(_native.is_usable, views)):
            return self._stored
        if self._movable:
            self._checked_views = views
        else:
            self._views = views
        return views

    def _show_parts(self) -> Given:
        if not self._storage.packed_scales:
            return self._given
        from .._ops.relayout import unpack_scales

        return unpack_scales(self)

    @property
    def data(self) -> Array:
        """The codes."""
        return self._given[0]

    @property
    def scale(self) -> Array:
        """The blocks' scales. Those that `prepack` has reordered come as a read-only copy."""
        return self._show_parts()[1]

    @property
    def zero(self) -> Array | int | None:
        """The zero points, if there are any. They are read-only where the scales are."""
        return (self._show_parts() if self._storage.zero else self._given)[2]

    @property
    def global_scale(self) -> Array | None:
        """The scale of the whole matrix, if there is one."""
        return self._given[3]

    def _show_extra(self, name: str) -> Array | None:
        names = [extra.name for extra in self._storage.extras]
        if name not in names:
            return None
        if not any(extra.packed for extra in self._storage.extras):
            return self._given[4 + names.index(name)]
        from .._ops.relayout import unpack_extras

        return self._device.freeze(unpack_extras(self)[names.index(name)])

    @property
    def high_bits(self) -> Array | None:
        """The codes' high bits, if the format has any. These four are read-only once prepacked."""
        return self._show_extra("high_bits")

    @property
    def minimum(self) -> Array | None:
        """The blocks' minimums, if the format has any."""
        return self._show_extra("minimum")

    @property
    def sub_scale(self) -> Array | None:
        """The integers by which sub-blocks multiply their block's scale, if there are any."""
        return self._show_extra("sub_scale")

    @property
    def sub_minimum(self) -> Array | None:
        """The same for their block's minimum."""
        return self._show_extra("sub_minimum")

    @property
    def nbytes(self) -> int:
        """The memory that its arrays take, prepacked or not."""
        return sum(math.prod(each.shape) * int(each.itemsize) for each in self._arrays)

    @property
    def shape(self) -> tuple[int, ...]:
        """The rows and columns of the matrix that it stands for, after a stack's length."""
        return self._shape

    @property
    def format(self) -> Format:
        """The format."""
        return self._format

    @property
    def layout(self) -> str:
        """The order of the scales."""
        return self._storage.scale_layout

    @property
    def origin(self) -> tuple[int, int]:
        """The position of the first element in the grid of blocks."""
        return self._storage.origin

    def __repr__(self) -> str:
        prepacked = ", prepacked" if self._storage.fixed_rows else ""
        return f"<QTensor {self._shape}, {self._format}{prepacked}, in {self._device}>"

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        # NumPy would otherwise wrap it in an array of one object.
        raise Error("a QTensor is not an array: use qgemm.matmul, qgemm.dequantize or its data")

    def __reduce__(self) -> tuple[Any, ...]:
        # Views of one array would come back as separate copies, so only the given arrays go.
        given = tuple(
            part.detach() if getattr(part, "requires_grad", False) else part for part in self._given
        )
        shapes = [tuple(array.shape) for array in self._arrays]
        return _restore, (self._format, self._storage, self._shape[-2], given, shapes)


def assemble(
    format: Format,
    storage: Storage,
    rows: int,
    arrays: tuple[Array, ...],
    given: Given,
) -> QTensor:
    """Make a QTensor of parts that need no checks."""
    tensor = QTensor.__new__(QTensor)
    tensor._set(format, storage, rows, arrays, given)
    return tensor


def _restore(
    format: Format, storage: Storage, rows: int, given: Given, shapes: list[tuple[int, ...]]
) -> QTensor:
    return assemble(format, storage, rows, store_parts(storage, given, shapes), given)


def _take_parts(given: tuple[Any, ...], count: int, index: int) -> Given:
    data, scale, zero, global_scale, *extras = given
    return (
        data[index],
        take("scale", scale, count, index),
        take("zero", zero, count, index),
        take("global_scale", global_scale, count, index),
        *(take("an array", extra, count, index) for extra in extras),
    )
