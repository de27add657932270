"""Traces a region of an ATen graph, and describes its module to the op that runs it."""

from typing import Any, NamedTuple

from torch.fx import Node

from .._arrays.devices import Device, locate_torch
from .._formats.number_types import name_dtype
from .._jit.library import concatenate
from .._jit.recording import ArrayType, record
from .._jit.torch_op import Argument, are_adjacent, describe
from . import _aten
from ._aten import get_value
from ._joining import join_specs
from ._launch import ANY_ROWS
from ._products import Projection
from ._regions import LAYERS, Region, take_apart
from ._spec import Spec, parse


class RegionModule(NamedTuple):
    """What takes a region's place."""

    arrays: list[Node]
    description: str
    device: Device
    #: Whether its one result has the region's results side by side.
    is_joined: bool


def _plan_joining(region: Region) -> tuple[Spec, list[int]] | None:
    """Return what `join_specs` does, if the results are products of weights that lie together."""
    if len(region.results) < 2 or len({get_value(each).dtype for each in region.results}) > 1:
        return None
    weights, specs, biases = zip(*(take_apart(each)[1][0] for each in region.results), strict=True)
    if len({each and get_value(each).dtype for each in biases}) > 1:
        return None
    if not (joined := join_specs(specs)):
        return None
    pairs = zip(zip(*weights, strict=True), joined[1], strict=True)
    return joined if all(are_adjacent([*map(get_value, p)], axis) for p, axis in pairs) else None


class _Tracer:
    """Describes one module. `arrays` gains the nodes that it reads."""

    def __init__(self, region: Region, arrays: list[Node]) -> None:
        self._region, self._arrays = region, arrays
        self._arguments: list[Argument] = []
        self._values = {each: self._add_tensor([each], has_rows=True) for each in region.inputs}
        for node in region.nodes:
            if (weight := _aten.find_float_weight(node)) and weight not in self._values:
                self._values[weight] = self._add_tensor([weight])
        self._layers: dict[Node, list[Projection]] = {}

    def _add(self, parts: Any, axis: int = 0) -> None:
        self._arrays += [each for each in dict.fromkeys(parts) if each not in self._arrays]
        self._arguments.append(Argument([self._arrays.index(each) for each in parts], axis))

    def _add_tensor(self, parts: Any, has_rows: bool = False) -> ArrayType:
        self._add(parts)
        first, *rest = (value := get_value(parts[0])).shape
        if has_rows and rest:
            first, rest = ANY_ROWS, rest[-1:]
        first += sum(get_value(each).shape[0] for each in parts[1:])
        return ArrayType((int(first), *map(int, rest)), name_dtype(value.dtype))

    def _add_layer(self, layers: list[Any], spec: Spec, axes: list[int]) -> Projection:
        weights, _, biases = zip(*layers, strict=True)
        for parts, axis in zip(zip(*weights, strict=True), axes, strict=True):
            self._add(parts, axis)
        return Projection.describe(spec, biases[0] and self._add_tensor(biases))

    def add_layers(self) -> None:
        for node in (each for each in self._region.nodes if each.target in LAYERS):
            self._layers[node] = [
                self._add_layer([each], parse(each[1]), [0] * len(each[0]))
                for each in take_apart(node)[1]
            ]

    def add_joined_layer(self, spec: Spec, axes: list[int]) -> None:
        layers = [take_apart(each)[1][0] for each in self._region.results]
        self._layers[self._region.results[0]] = [self._add_layer(layers, spec, axes)]

    def describe(self, device: Device, is_joined: bool, fallback: str | None = None) -> str:
        recording = record(self._trace, (self._values, self._layers, is_joined), {}, device)
        arguments = [self._arguments[source.number] for source in recording.sources]
        return describe(recording, "auto", arguments, fallback)

    def _trace(self, given: dict[Node, Any], layers: dict[Node, Any], is_joined: bool) -> Any:
        values = dict(given)

        def read(argument: Any) -> Any:
            return values[argument] if isinstance(argument, Node) else argument

        for node in self._region.nodes:
            if node in layers:
                rows, _, options = take_apart(node)
                values[node] = LAYERS[node.target][0](*map(read, rows), *layers[node], *options)
            elif node.target not in LAYERS:
                values[node] = _aten.trace(node, read)
        results = [values[each] for each in self._region.results if each in values]
        return concatenate(results) if is_joined else results


def write_module(region: Region) -> RegionModule:
    """Return a region's module, or raise `Error`."""
    device, arrays = locate_torch(get_value(region.like).device), list[Node]()
    joined, tracer = _plan_joining(region), _Tracer(region, arrays)
    tracer.add_layers()
    description = tracer.describe(device, joined is not None)
    if joined:
        # Nothing guards where the weights lie, so that module stays in reserve.
        tracer = _Tracer(region, arrays)
        tracer.add_joined_layer(*joined)
        description = tracer.describe(device, True, description)
    return RegionModule(arrays, description, device, joined is not None)
