"""Writes a trace as upstream's ops, after the products. The compiler fuses them."""

import sys
from collections.abc import Container, Sequence
from typing import NamedTuple

from .._formats.number_types import NumberType
from .._tracing.trace import Step
from .builder import Function
from .operand import Matrix, Operand, spell_type

_LOOPS = 'iterator_types = ["parallel", "parallel"]'


class Specialization(NamedTuple):
    """What a kernel assumes of the numbers and arrays of a trace."""

    #: Each number's bytes, or None if it is an entry of the argument that holds those that vary.
    constants: tuple[bytes | None, ...]
    #: Whether each array has at most one row, whatever M is.
    has_one_row: tuple[bool, ...]


class Input(NamedTuple):
    """An input of a `linalg.generic`."""

    name: str
    shape: tuple[int | None, ...]
    element: str

    @property
    def indices(self) -> str:
        """The results of its indexing map."""
        loops = ("m", "n")[2 - len(self.shape) :]
        return ", ".join("0" if n == 1 else i for i, n in zip(loops, self.shape, strict=True))


def element_of(step: Step) -> str:
    """Return the type in which a step is computed."""
    return "i1" if step.is_condition else "f32"


class EpilogueFunction(Function):
    """A function whose products go through an epilogue."""

    def matmul(self, lhs: Operand, rhs: Operand, result: NumberType) -> Matrix:
        """Return `lhs` times `rhs` transposed, and give later values the rows of `lhs`."""
        self._rows = lhs.data.shape[0]
        self._row_count = self._count_rows(lhs.data) if self._rows is None else str(self._rows)
        return super().matmul(lhs, rhs, result)

    def epilogue(
        self,
        steps: Sequence[Step],
        last: int,
        assumed: Specialization,
        products: Sequence[Matrix],
        result: NumberType,
    ) -> Matrix:
        """Add an argument for each array and one for the numbers, and return step `last`."""
        self._steps, self._constants = steps, assumed.constants
        #: The steps whose values are tensors. Others are scalars in a `linalg.generic`.
        self._inputs: dict[int, Input] = {}
        for position, step in enumerate(steps):
            if step.op == "product":
                self._inputs[position] = Input(*products[step.detail])
            elif step.op == "array":
                index, element, rank = step.detail[:3]
                shape = (1 if assumed.has_one_row[index] else self._rows, step.columns)[2 - rank :]
                self._inputs[position] = self._add_input(f"epilogue.array{index}", shape, element)
        self._add_numbers()

        sources: dict[int, Matrix] = {}
        for position in self._find_needed(last, stop_at=()):
            if steps[position].op == "slice":
                (source,) = steps[position].inputs
                if source not in sources:
                    sources[source] = self._compute(source, element_of(steps[source]))
                self._inputs[position] = Input(*self._slice(sources[source], steps[position]))
        return self._compute(last, result.ir)

    def _add_numbers(self) -> None:
        """They share one row, since a kernel reads a limited number of tensors."""
        positions = [
            position
            for position, step in enumerate(self._steps)
            if step.op == "number" and self._constants[step.detail] is None
        ]
        if not positions:
            return
        row = self.argument("epilogue.numbers", (1, len(positions)), "f32")
        for index, position in enumerate(positions):
            text = f"tensor.extract_slice {row.name}[0, {index}] [1, 1] [1, 1] : {row.type} to"
            self._inputs[position] = Input(*self._op(text, (1, 1), "f32"))

    def _add_input(self, name: str, shape: tuple[int | None, ...], element: str) -> Input:
        return Input(*self.argument(name, shape, element))

    def _find_needed(self, last: int, stop_at: Container[int]) -> list[int]:
        needed = {last}
        for position in range(last, -1, -1):
            if position in needed and position not in stop_at:
                needed.update(self._steps[position].inputs)
        return sorted(needed)

    def _slice(self, source: Matrix, step: Step) -> Matrix:
        start, stride = step.detail
        ranges = f"[0, {start}] [{self._row_count}, {step.columns}] [1, {stride}]"
        text = f"tensor.extract_slice {source.name}{ranges} : {source.type} to"
        return self._op(text, (self._rows, step.columns), source.element)

    def _compute(self, last: int, element: str) -> Matrix:
        """Return a step as a matrix, by one `linalg.generic` over the tensors that it needs."""
        shape = (self._rows, self._steps[last].columns)
        if last in self._inputs and self._inputs[last][1:] == (shape, element):
            return Matrix(self._inputs[last].name, shape, element)

        needed = self._find_needed(last, stop_at=self._inputs)
        inputs = {at: self._inputs[at] for at in needed if at in self._inputs}
        arguments = [f"%in{at}: {each.element}" for at, each in inputs.items()]
        names: dict[int, str] = {}
        body = [f"^bb0({', '.join([*arguments, f'%out: {element}'])}):"]
        for position in needed:
            names[position] = self._write_step(position, names, body)
        value = names[last]
        if last not in inputs and self._steps[last][::3] == ("round", element):
            value += ".narrow"
            body.pop()
        elif element != element_of(self._steps[last]):
            body.append(f"%result = arith.truncf {value} : f32 to {element}")
            value = "%result"
        body.append(f"linalg.yield {value} : {element}")

        indices = [*(each.indices for each in inputs.values()), "m, n"]
        maps = ", ".join(f"affine_map<(m, n) -> ({each})>" for each in indices)
        types = ", ".join(spell_type(each.shape, each.element) for each in inputs.values())
        ins = f"ins({', '.join(each.name for each in inputs.values())} : {types}) " if types else ""
        sizes = self._row_count if self._rows is None else ""
        empty = self._op(f"tensor.empty({sizes}) :", shape, element)
        head = f"linalg.generic {{indexing_maps = [{maps}], {_LOOPS}}} {ins}outs({empty}) {{"
        return self._op("\n    ".join([head, *body]) + "\n  } ->", shape, element)

    def _write_step(self, position: int, names: dict[int, str], body: list[str]) -> str:
        """Append a step's scalar ops to `body`, and return its value."""
        step, name = self._steps[position], f"%s{position}"
        if position in self._inputs:
            element = self._inputs[position].element
            if element == element_of(step):
                return f"%in{position}"
            body.append(f"{name} = arith.extf %in{position} : {element} to f32")
            return name
        operands = ", ".join(names[each] for each in step.inputs)
        if step.op in ("number", "constant"):
            value = step.detail if step.op == "constant" else self._constants[step.detail]
            assert value
            text = f"arith.constant 0x{int.from_bytes(value, sys.byteorder):08x} : f32"
        elif step.op == "round":
            body.append(f"{name}.narrow = arith.truncf {operands} : f32 to {step.detail}")
            text = f"arith.extf {name}.narrow : {step.detail} to f32"
        elif step.op == "arith.cmpf":
            text = f"arith.cmpf {step.detail}, {operands} : f32"
        else:
            text = f"{step.op} {operands} {step.detail} : {element_of(step)}"
        body.append(f"{name} = {text}")
        return name
