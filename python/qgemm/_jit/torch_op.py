"""The op of PyTorch that runs a module. Its text means the same in another process."""

import functools
import json
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._arrays.devices import Device, locate
from .._arrays.torch_ops import define
from .._formats.number_types import DTYPE_OF_IR
from .._runtime.cache import kernels
from .._runtime.programs import make_own_launcher
from .recording import Recording
from .sources import convert_indices
from .writer import Module


class _Description(NamedTuple):
    source: str
    target: str
    #: The names of the arguments that products read.
    operands: list[str]
    #: The position of each argument that holds indices, and what is done to it.
    conversions: list[tuple[int, str | int]]
    #: The dtype and the columns of each result.
    results: list[tuple[str, int]]


def describe(recording: Recording, target: str) -> str:
    """Return what the op needs to know of a recording whose results are all arrays."""
    graph = recording.graph
    module = Module(graph, recording.numbers)
    results = [(DTYPE_OF_IR[element], graph.steps[at].columns) for at, element in graph.results]
    conversions = [(at, s.conversion) for at, s in enumerate(recording.sources) if s.conversion]
    operands = sorted(module.operand_names)
    return json.dumps(_Description(module.source, target, operands, conversions, results))


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> _Description:
    return _Description(*json.loads(text))


def find_launcher(description: str, device: Device) -> Any:
    """Compile, unless that has been done."""
    try:
        return kernels["module", description, device]
    except KeyError:
        source, target, operands, *_ = _parse(description)
        launch = make_own_launcher(source, device, target, operands=operands)
        return kernels.add(("module", description, device), launch)


def _run_module(
    arrays: list[Tensor], description: str, rows: list[int], like: Tensor | None
) -> list[Tensor]:
    parsed, arguments = _parse(description), [*arrays]
    for at, conversion in parsed.conversions:
        arguments[at] = convert_indices(arguments[at], conversion)
    launch, given = find_launcher(description, locate("an array", arrays[0])), tuple(arguments)
    results = launch(given) if like is None else launch(given, None, like.shape)
    return list(results) if len(parsed.results) > 1 else [results]


def _fake(
    arrays: list[Tensor], description: str, rows: list[int], like: Tensor | None
) -> list[Tensor]:
    results = _parse(description).results
    leading = [(count,) for count in rows] if like is None else [like.shape[:-1]] * len(results)
    return [
        arrays[0].new_empty((*axes, columns), dtype=getattr(torch, dtype))
        for axes, (dtype, columns) in zip(leading, results, strict=True)
    ]


#: Takes a module's arguments and its description. Then either the rows of each result, or a tensor
#: whose leading axes they all have, in which case the arguments may have such axes too.
run_module = define(_run_module, _fake)
