"""Traces a region of an ATen graph, and describes its module to the op that runs it."""

import functools
from typing import Any, NamedTuple

from torch.fx import Node

from .._arrays.devices import Device, locate_torch
from .._formats.number_types import name_dtype
from .._jit.recording import ArrayType, record
from .._jit.torch_op import describe
from . import _aten
from ._aten import get_value
from ._launch import ANY_ROWS
from ._products import Projection
from ._regions import LAYERS, Region, take_apart
from ._spec import parse


class RegionModule(NamedTuple):
    """What takes a region's place."""

    arguments: list[Node]
    description: str
    device: Device


def _trace(region: Region, given: dict[Node, Any], layers: dict[Node, list[Projection]]) -> Any:
    values = dict(given)

    def read(argument: Any) -> Any:
        return values[argument] if isinstance(argument, Node) else argument

    for node in region.nodes:
        if node in layers:
            rows, _, options = take_apart(node)
            values[node] = LAYERS[node.target][0](*map(read, rows), *layers[node], *options)
        else:
            values[node] = _aten.trace(node, read)
    return [values[each] for each in region.results]


def write_module(region: Region) -> RegionModule:
    """Return a region's module, or raise `Error`."""
    # In the order in which `record` meets them.
    arrays: list[Node] = []

    def add_tensor(node: Node, has_rows: bool = False) -> ArrayType:
        arrays.append(node)
        value = get_value(node)
        shape = (ANY_ROWS, value.shape[-1]) if has_rows and value.ndim > 1 else value.shape
        return ArrayType(tuple(map(int, shape)), name_dtype(value.dtype))

    def add_layer(weight: list[Node], spec: str, bias: Node | None) -> Projection:
        arrays.extend(weight)
        return Projection.describe(parse(spec), bias and add_tensor(bias))

    given = {each: add_tensor(each, has_rows=True) for each in region.inputs}
    for weight in filter(None, map(_aten.find_float_weight, region.nodes)):
        given[weight] = given.get(weight) or add_tensor(weight)
    layers = {
        node: [add_layer(*each) for each in take_apart(node)[1]]
        for node in region.nodes
        if node.target in LAYERS
    }
    device = locate_torch(get_value(region.like).device)
    recording = record(functools.partial(_trace, region), (given, layers), {}, device)
    arguments = [arrays[source.number] for source in recording.sources]
    return RegionModule(arguments, describe(recording, "auto"), device)
