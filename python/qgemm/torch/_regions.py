"""Finds the parts of an ATen graph that one module can compute."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, Node

from .._jit.routine import MOST_FOLDED_AXES
from .._jit.trace import count_rows
from . import _aten, _products
from ._aten import get_value
from ._spec import parse

_LINEAR = torch.ops.qgemm.linear.default
#: For each op of a layer, its function and how many of its first arguments have rows.
LAYERS: dict[Any, tuple[Any, int]] = {
    _LINEAR: (_products.linear, 1),
    torch.ops.qgemm.gated_mlp.default: (_products.gated_mlp, 1),
    torch.ops.qgemm.experts.default: (_products.experts, 3),
}
#: The most ops before a layer that it absorbs. A norm and a router take about 30.
_MOST_PRODUCERS = 64


def take_apart(layer: Node) -> tuple[list[Node], list[Any], list[Any]]:
    """Return an op's tensors with rows, its weights with their specs and biases, and the rest."""
    count = LAYERS[layer.target][1]
    rest, weights = list(layer.args[count:]), []
    while rest and isinstance(rest[0], list):
        weights.append(rest[:3])
        del rest[:3]
    return list(layer.args[:count]), [each for each in weights if each[1]], rest


def _is_layer(node: Node) -> bool:
    if node.op != "call_function" or node.target not in LAYERS or node.kwargs:
        return False
    return not any(parse(spec).inputs for _, spec, _ in take_apart(node)[1])


def _list_inputs(node: Node) -> list[Node]:
    return take_apart(node)[0] if node.target in LAYERS else _aten.list_inputs(node)


class Region:
    """Layers that read one tensor, what only they need before them, and a sum after them."""

    def __init__(self, layers: list[Node], order: dict[Node, int], taken: set[Node]) -> None:
        self._order, self._taken = order, taken
        self._rows = count_rows(get_value(layers[0]).shape)
        self.results = layers if len(layers) > 1 else [self._find_end(layers[0])]
        members = {*layers, *self.results}
        if len(layers) == 1:
            members |= self._list_between(layers[0], self.results[0])
        producers = self._find_producers(members, layers)
        # Inductor does as well with elementwise work alone.
        if len(producers) <= _MOST_PRODUCERS and any(map(_aten.reduces, producers)):
            members |= producers
        self.nodes = sorted(members, key=order.__getitem__)
        read = [each for node in self.nodes for each in _list_inputs(node)]
        self.inputs = list(dict.fromkeys(each for each in read if each not in members))
        if len(layers) == 1 and not self._list_like():
            self._take_view()
        #: The module goes before this node.
        self.place = self.results[0]

    def _take_view(self) -> None:
        """A block may flatten its input's leading axes, and give them back to its result."""
        view, *others = [*self.results[0].users] or [self.results[0]]
        if not others and view.target in _aten.VIEWS and _aten.is_traceable(view, self._rows):
            self.results = [view]
            self.nodes.append(view)

    def _find_end(self, layer: Node) -> Node:
        """Return the sum of a layer's result and a residual, if that is its only use."""
        node = layer
        while len(node.users) == 1:
            (node,) = node.users
            if node in self._taken or not _aten.is_traceable(node, self._rows):
                break
            if node.target is torch.ops.aten.add.Tensor:
                shapes = [get_value(each).shape[-1] for each in (node, layer)]
                return node if shapes[0] == shapes[1] and get_value(node).is_contiguous() else layer
            if node.target not in _aten.VIEWS:
                break
        return layer

    @staticmethod
    def _list_between(first: Node, last: Node) -> set[Node]:
        found = set()
        while first is not last:
            (first,) = first.users
            found.add(first)
        return found

    def _find_producers(self, members: set[Node], layers: list[Node]) -> set[Node]:
        """Return the ops whose results go nowhere but, in the end, into the layers."""
        inside, found = set(members), set[Node]()
        waiting = {each for layer in layers for each in _list_inputs(layer)}
        while waiting and len(found) <= _MOST_PRODUCERS:
            waiting.remove(node := max(waiting, key=self._order.__getitem__))
            is_private = inside.issuperset(node.users) and node not in self._taken
            if is_private and _aten.is_traceable(node, self._rows):
                inside.add(node)
                found.add(node)
                waiting.update(_list_inputs(node))
        return found

    @property
    def like(self) -> Node:
        """An input with the results' leading axes."""
        return next(iter(self._list_like()))

    def _list_like(self) -> list[Node]:
        leading = str(get_value(self.results[0]).shape[:-1])
        tensors = [each for each in self.inputs if isinstance(get_value(each), torch.Tensor)]
        return [each for each in tensors if str(get_value(each).shape[:-1]) == leading]

    def is_worth_replacing(self) -> bool:
        """Whether it is more than one op, and a launcher takes its tensors as they are."""
        values = [get_value(each) for each in self.inputs]
        if len(self.nodes) == 1 or not all(isinstance(each, torch.Tensor) for each in values):
            return False
        if any(not 0 < each.ndim <= MOST_FOLDED_AXES for each in values):
            return False
        outside = {each for node in self.nodes for each in node.all_input_nodes} - {*self.nodes}
        is_ready = all(self._order[each] < self._order[self.place] for each in outside)
        return is_ready and bool(self._list_like())


def find_regions(graph: Graph) -> Iterator[Region]:
    """Yield regions that share no node, in the graph's order."""
    order, taken = {node: at for at, node in enumerate(graph.nodes)}, set[Node]()
    for node in [each for each in graph.nodes if _is_layer(each)]:
        if node in taken:
            continue
        siblings = [node]
        if node.target is _LINEAR:
            users = sorted(node.all_input_nodes[0].users, key=order.__getitem__)
            siblings = [
                each
                for each in users
                if each.target is _LINEAR and each.args[0] is node.args[0] and _is_layer(each)
                if each not in taken and order[each] >= order[node]
            ]
        region = Region(siblings, order, taken)
        if region.is_worth_replacing():
            taken.update(region.nodes)
            yield region
