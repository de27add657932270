"""Reshapes that change the last axis, as from ``[T, H * D]`` to ``[T, H, D]`` and back.

Each head becomes a row of its own, so all that works on rows works on heads. No data moves: a
kernel reads or writes the matrix in memory through a layout.
"""

import math

from .._native import Error
from .._tracing.buffer import Buffer
from .._tracing.trace import Step
from .._tracing.values import Traced, read, refuse
from .sources import Shape
from .trace import count_rows, get_function_trace

_IN_PLACE = (
    "a value cannot be changed in place while it is used with another last axis; "
    "write y = y + ... instead, or copy it"
)


class _Reshaped(Buffer):
    """NumPy's result may be a view or a copy, so nothing may show which."""

    __slots__ = ("_source", "_source_writes")

    def __init__(self, value: Traced, source: Buffer) -> None:
        super().__init__(value._trace, value._position, value._columns)
        self._source, self._source_writes = source, source.count_writes()

    def count_writes(self) -> int:
        return self._source.count_writes()

    def write(self, columns: range, position: int) -> None:
        raise Error(_IN_PLACE)

    def read(self, columns: range) -> int:
        if self._source.count_writes() != self._source_writes:
            raise Error(_IN_PLACE)
        return super().read(columns)


def change_columns(x: Traced, shape: Shape) -> Traced:
    """Return `x` in a shape with as many elements."""
    trace, position = get_function_trace("reshape"), read("reshape", x)
    if not trace.has_rows[position] or position in trace.groups or x._dtype == "bool":
        refuse("changing the last axis of a vector, of a condition or of a group's rows")
    old, new = int(x.shape[-1]), int(shape[-1])
    common = math.gcd(old, new)
    if common < old:
        trace.head_counts.add(old // common)
        heads = (count_rows(x.shape) * (old // common), common)
        position = trace.add_shaped(Step("split", common, (position,), x._dtype), heads)
    if common < new:
        position = trace.add_shaped(Step("merge", new, (position,), x._dtype), shape)
    result = Traced(trace, position, x._dtype)
    result._buffer, result._shape = _Reshaped(result, x._share()), (*shape[:-1], new)
    return result
