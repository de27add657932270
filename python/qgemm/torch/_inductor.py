"""A pass of Inductor that makes one module of our layers and of the ops around them.

    norm -> q, k, v                            norm -> router -> top-k -> experts -> + residual

Each of these becomes one call, whatever model they come from. It sees ATen's ops after autograd.
"""

import contextlib
import functools
import hashlib
import operator
from pathlib import Path
from typing import Any

from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx import Graph, Node, map_arg

from .._jit.torch_op import find_launcher, run_module
from .._native import VERSION, Error
from ._aten import get_value
from ._region_module import RegionModule, write_module
from ._regions import Region, find_regions
from ._warm_up import run_in_parallel


class FuseLayers(CustomGraphPass):
    """Runs after the pass that was there before it, if there was one."""

    def __init__(self, earlier: Any) -> None:
        self._earlier = earlier

    def __call__(self, graph: Graph) -> None:
        if self._earlier is not None:
            self._earlier(graph)
        fuse_layers(graph)

    def uuid(self) -> Any:
        """Return what Inductor's caches are keyed by, or None if they cannot be used."""
        if self._earlier is None:
            return _hash_sources()
        earlier = self._earlier.uuid() if isinstance(self._earlier, CustomGraphPass) else None
        return earlier and (earlier, _hash_sources())


@functools.cache
def _hash_sources() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return VERSION + hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def install_pass() -> None:
    """Add the pass to Inductor's configuration, unless it is there."""
    earlier = config.post_grad_custom_pre_pass
    if isinstance(earlier, list | tuple):
        if not any(isinstance(each, FuseLayers) for each in earlier):
            config.post_grad_custom_pre_pass = [*earlier, FuseLayers(None)]
    elif not isinstance(earlier, FuseLayers):
        config.post_grad_custom_pre_pass = FuseLayers(earlier)


def fuse_layers(graph: Graph) -> None:
    """Replace each region whose module compiles. The modules compile in parallel."""
    modules = {}
    for region in find_regions(graph):
        with contextlib.suppress(Error):
            modules[region] = write_module(region)
    distinct = list({(each.description, each.device) for each in modules.values()})
    outcomes = run_in_parallel(lambda each: find_launcher(*each), distinct)
    compiles, replaced = dict(zip(distinct, outcomes, strict=True)), dict[Node, Node]()
    for region, module in modules.items():
        if compiles[module.description, module.device]:
            _replace(graph, region, module, replaced)


def _replace(
    graph: Graph, region: Region, module: RegionModule, replaced: dict[Node, Node]
) -> None:
    """`replaced` has the new node for each result of an earlier region."""
    *arguments, like = [replaced.get(each, each) for each in (*module.arguments, region.like)]
    with graph.inserting_before(region.place):
        call = graph.call_function(run_module, (arguments, module.description, [], like))
        with get_value(like).fake_mode:
            call.meta["val"] = run_module(*map_arg(call.args, get_value))
        for index, old in enumerate(region.results):
            new = replaced[old] = graph.call_function(operator.getitem, (call, index))
            new.meta["val"] = get_value(call)[index]
            old.replace_all_uses_with(new)
    for node in reversed(region.nodes):
        graph.erase_node(node)
