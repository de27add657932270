"""What a traced value shares with its views, so that an in-place operation shows in all of them."""

import math

from .._native import Error
from .trace import Trace


class Buffer:
    """The columns of one traced matrix, as the steps that were last written to them."""

    __slots__ = ("_trace", "_writes")

    def __init__(self, trace: Trace, position: int, columns: range) -> None:
        self._trace = trace
        #: Ranges of columns and their steps' positions, oldest first. The first is the whole.
        self._writes = [(columns, position)]

    @property
    def is_changed(self) -> bool:
        """Whether anything has been written."""
        return len(self._writes) > 1

    def count_writes(self) -> int:
        """Return a number that grows with each write."""
        return len(self._writes)

    def write(self, columns: range, position: int) -> None:
        """Give some columns the value of a step."""
        self._writes.append((columns, position))

    def read(self, columns: range) -> int:
        """Return the position of a step that holds the present value of some columns."""
        for written, position in reversed(self._writes):
            if written == columns:
                return position
            if (within := _find_within(columns, written)) is not None:
                return self._trace.add_slice(position, within)
            if _may_overlap(columns, written):
                break
        raise Error(
            f"a value cannot be traced in {self._trace.subject} once only some of its columns "
            "have been changed in place, through a slice; use that slice, or qgemm.where"
        )


def _find_within(inner: range, outer: range) -> range | None:
    """Return where in `outer` the columns `inner` are, if it has them all."""
    if not inner:
        return range(0)
    step = inner.step if len(inner) > 1 else outer.step
    if inner[0] not in outer or inner[-1] not in outer or step % outer.step:
        return None
    return range(outer.index(inner[0]), outer.index(inner[-1]) + 1, step // outer.step)


def _may_overlap(first: range, second: range) -> bool:
    if not first or not second or first[-1] < second[0] or second[-1] < first[0]:
        return False
    return (first[0] - second[0]) % math.gcd(first.step, second.step) == 0
