"""The op of PyTorch that runs a module. Its text means the same in another process."""

import functools
import json
from collections.abc import Sequence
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


class Argument(NamedTuple):
    """How one of a module's arguments is made of the op's tensors."""

    #: Their positions. Several are joined along `axis`.
    parts: Sequence[int]
    axis: int = 0
    conversion: str | int = ""


class _Description(NamedTuple):
    source: str
    target: str
    #: The names of the arguments that products read.
    operands: list[str]
    arguments: list[Argument]
    #: The dtype and the columns of each result.
    results: list[tuple[str, int]]
    #: Describes what to run if matrices that are to be joined do not lie one after another.
    fallback: str | None


def describe(
    recording: Recording, target: str, arguments: Sequence[Argument], fallback: str | None = None
) -> str:
    """Return what the op needs to know of a recording whose results are all arrays."""
    graph, pairs = recording.graph, zip(arguments, recording.sources, strict=True)
    module = Module(graph, recording.numbers)
    results = [(DTYPE_OF_IR[element], graph.steps[at].columns) for at, element in graph.results]
    converted = [argument._replace(conversion=source.conversion) for argument, source in pairs]
    operands = sorted(module.operand_names)
    return json.dumps(_Description(module.source, target, operands, converted, results, fallback))


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> _Description:
    description = _Description(*json.loads(text))
    return description._replace(arguments=[*map(Argument._make, description.arguments)])


def find_launcher(description: str, device: Device) -> Any:
    """Compile, unless that has been done."""
    try:
        return kernels["module", description, device]
    except KeyError:
        source, target, operands, *_ = _parse(description)
        launch = make_own_launcher(source, device, target, operands=operands)
        return kernels.add(("module", description, device), launch)


def are_adjacent(parts: Sequence[Tensor], axis: int) -> bool:
    """Whether tensors, which may be fake, are consecutive slices of one."""
    first, offset = parts[0], parts[0].storage_offset()
    for part in parts:
        is_alike = part.stride() == first.stride() and torch._C._is_alias_of(part, first)
        if not is_alike or part.storage_offset() != offset:
            return False
        offset += part.shape[axis] * part.stride(axis)
    return True


def _join(parts: list[Tensor], axis: int) -> Tensor | None:
    if parts[0].ndim == 1:
        return torch.cat(parts)
    if not are_adjacent(parts, axis):
        return None
    shape = [*parts[0].shape]
    shape[axis] = sum(part.shape[axis] for part in parts)
    return parts[0].as_strided(shape, parts[0].stride())


def _run_module(
    arrays: list[Tensor], description: str, rows: list[int], like: Tensor | None
) -> list[Tensor]:
    parsed, arguments = _parse(description), []
    for parts, axis, conversion in parsed.arguments:
        array = arrays[parts[0]] if len(parts) == 1 else _join([arrays[i] for i in parts], axis)
        if array is None:
            assert parsed.fallback
            return _run_module(arrays, parsed.fallback, rows, like)
        arguments.append(convert_indices(array, conversion) if conversion else array)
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


#: Takes tensors and a description. Then either the rows of each result, or a tensor whose leading
#: axes they all have, in which case the arguments may have such axes too.
run_module = define(_run_module, _fake)
