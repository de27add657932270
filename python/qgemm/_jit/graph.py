"""The steps that a function's results need, in an order that does not depend on any shapes."""

from collections.abc import Sequence
from typing import NamedTuple

from .._tracing.trace import Step
from .sources import Source
from .trace import FunctionTrace


class Graph(NamedTuple):
    """All that a module depends on, but for the values of numbers."""

    steps: tuple[Step, ...]
    #: Whether each step has rows of its own, and whether it is done for each group.
    has_rows: tuple[bool, ...]
    is_grouped: tuple[bool, ...]
    #: Each one's position, and its element type unless it is quantized.
    results: tuple[tuple[int, str], ...]


class _Extractor:
    def __init__(self, trace: FunctionTrace) -> None:
        self._trace = trace
        self.sources: list[Source] = []
        self.numbers: list[bytes] = []
        #: The new position of each distinct step, with whether it has rows and is grouped.
        self.steps: dict[tuple[Step, bool, bool], int] = {}
        self._positions: dict[int, int] = {}
        #: The number of the first source of each distinct `QTensor`.
        self._stored: dict[tuple[object, ...], int] = {}

    def visit(self, root: int) -> int:
        """Return the new position of a step. Its inputs come first, in their order."""
        stack, positions, trace = [root], self._positions, self._trace
        while stack:
            step = trace.steps[at := stack[-1]]
            if waiting := [each for each in reversed(step.inputs) if each not in positions]:
                stack += waiting
                continue
            stack.pop()
            if at in positions:
                continue
            inputs = tuple([positions[each] for each in step.inputs])
            if step.op == "reshape":
                positions[at] = inputs[0]
                continue
            step = Step(step.op, step.columns, inputs, self._renumber(at), step.is_condition)
            key = step, trace.has_rows[at], at in trace.groups
            positions[at] = self.steps.setdefault(key, len(self.steps))
        return positions[root]

    def _renumber(self, position: int) -> object:
        op, _, _, detail, _ = self._trace.steps[position]
        if op == "number":
            self.numbers.append(self._trace.numbers[detail])
            return len(self.numbers) - 1
        if op not in ("array", "tensor", "stored"):
            return detail
        read = detail[0] if op == "tensor" else detail
        count = len(read.storage.list_names()) if op == "stored" else 1
        sources = self._trace.sources[read.number : read.number + count]
        number = len(self.sources)
        if op == "stored":
            # Each use of a `QTensor` is a step, and products must see that they share it.
            number = self._stored.setdefault((*sources, read._replace(number=0)), number)
        if number == len(self.sources):
            self.sources += sources
        read = read._replace(number=number)
        return (read, detail[1]) if op == "tensor" else read


def extract(
    trace: FunctionTrace, results: Sequence[tuple[int, str]]
) -> tuple[Graph, list[Source], list[bytes]]:
    """Return the graph, the source of each array that its steps read, and their numbers."""
    extractor = _Extractor(trace)
    found = tuple([(extractor.visit(position), element) for position, element in results])
    steps, has_rows, is_grouped = zip(*extractor.steps, strict=True) if found else ((), (), ())
    return Graph(steps, has_rows, is_grouped, found), extractor.sources, extractor.numbers
