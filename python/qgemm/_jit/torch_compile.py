"""A function under `jit`, inside `torch.compile` or `torch.export`.

Dynamo traces `call_in_graph`, and so guards on all that the module depends on. It does not enter
`_insert`, which is later run on fake tensors and leaves one op in the graph.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._arrays.devices import locate
from .._arrays.torch_ops import refuse_gradient
from .._formats.format import Format
from .._formats.number_types import name_dtype
from .._formats.storage import recall
from .._native import Error
from .._qtensor.parts import store_parts
from .._qtensor.tensor import QTensor
from .closure import ABSENT
from .function import Function, functions
from .recording import ArrayType, Given, QTensorType, Recording, Result, map_tree, record
from .torch_op import describe, run_module
from .trace import count_rows

_CONSTANTS = (bool, int, float, str, torch.dtype)
_REASON = (
    "a function under qgemm.jit reads or is given something other than tensors, QTensors, "
    "constants and plain functions, so a graph could hold a stale value: "
    "pass each array and number to it"
)


@torch.compiler.assume_constant_result
def _is_closed(serial: int) -> bool:
    return functions[serial]._refresh()


@torch.compiler.disable(reason=_REASON)
def _run_outside(function: Function, arguments: Any, named: Any) -> Any:
    if torch.compiler.is_exporting():
        raise Error(_REASON)
    return function._run(arguments, named)


def _flatten(value: Any, arrays: list[Tensor], others: list[Any]) -> tuple[Any, ...]:
    """Return constants that describe an argument. `others` gains what they cannot describe."""
    if isinstance(value, QTensor):
        if type(value) is not QTensor:
            others.append(value)
            return ()
        shapes = [tuple(each.shape) for each in value._stored]
        arrays += store_parts(value._storage, value._given, shapes)
        return "qtensor", value._key, _flatten(value._format, [], []), value._shape
    if isinstance(value, Tensor):
        arrays.append(value)
        return ("array",)
    if isinstance(value, Format):
        return "format", tuple([(name, getattr(value, name)) for name in _FORMAT_FIELDS])
    if type(value) in (tuple, list):
        return type(value).__name__, tuple([_flatten(each, arrays, others) for each in value])
    if type(value) is dict:
        return "dict", tuple([(k, _flatten(each, arrays, others)) for k, each in value.items()])
    if value is not None and not isinstance(value, _CONSTANTS):
        others.append(value)
    return "constant", value


_FORMAT_FIELDS = tuple(Format.__dataclass_fields__)


def _read_guarded(function: Function) -> tuple[Any, ...]:
    """Read all that the function does by name, so that a new value compiles anew.

    Dynamo may take a number for a symbol, so those are returned, for `_insert` to fix their values.
    """
    assert function._guards is not None
    pairs = [(space.get(name, ABSENT), old) for space, name, old in function._guards.names]
    pairs += [(cell.cell_contents, old) for cell, old in function._guards.cells]
    constants = []
    for value, old in pairs:
        if value is None or isinstance(value, (*_CONSTANTS, tuple, Format)):
            constants.append(_flatten(value, [], []))
        else:
            assert value is old
    return tuple(constants)


def call_in_graph(function: Function, arguments: Any, named: Any) -> Any:
    """Do what calling the function does."""
    arrays: list[Tensor] = []
    others: list[Any] = []
    tree = _flatten((arguments, named), arrays, others)
    if others or not _is_closed(function._serial):
        return _run_outside(function, arguments, named)
    results = _insert(function._serial, tree, _read_guarded(function), *arrays)
    return _unflatten_results(_get_returned(function._serial), results)


#: What each function returned when it was last inserted. A graph's op can give only tensors.
_returned: dict[int, Any] = {}


@torch.compiler.assume_constant_result
def _get_returned(serial: int) -> Any:
    return _returned[serial]


def _flatten_results(value: Any, tensors: list[Tensor]) -> tuple[Any, ...]:
    if isinstance(value, Tensor):
        tensors.append(value)
        return "array", len(tensors) - 1
    if type(value) is dict:
        return "dict", tuple(value), _flatten_results(tuple(value.values()), tensors)
    if type(value) in (tuple, list):
        return type(value).__name__, tuple([_flatten_results(each, tensors) for each in value])
    if isinstance(value, tuple):
        raise Error("under torch.compile, a function under qgemm.jit cannot return a named tuple")
    return "constant", value


def _unflatten_results(tree: Any, tensors: Sequence[Tensor]) -> Any:
    if tree[0] == "dict":
        return dict(zip(tree[1], _unflatten_results(tree[2], tensors), strict=True))
    if tree[0] in ("tuple", "list"):
        values = [_unflatten_results(each, tensors) for each in tree[1]]
        return values if tree[0] == "list" else tuple(values)
    return tensors[tree[1]] if tree[0] == "array" else tree[1]


def _specialize(value: Any) -> Any:
    if isinstance(value, torch.SymInt | torch.SymFloat):
        return int(value) if isinstance(value, torch.SymInt) else float(value)
    return tuple(map(_specialize, value)) if isinstance(value, tuple) else value


def _unflatten(tree: Any, arrays: list[Tensor], leaves: list[Any]) -> Any:
    """Return the arguments for `record`. It takes tensors off the front of `arrays`."""
    kind, *rest = tree
    if kind == "array":
        leaves.append(array := arrays.pop(0))
        return ArrayType(tuple(array.shape), name_dtype(array.dtype))
    if kind == "qtensor":
        storage = recall(int(rest[0]))[1]
        del arrays[: len(storage.list_names())]
        leaves.append(None)
        return QTensorType(_unflatten(rest[1], [], []), storage, tuple(rest[2]))
    if kind == "format":
        return Format(**dict(_specialize(rest[0])))
    if kind == "dict":
        return {name: _unflatten(each, arrays, leaves) for name, each in rest[0]}
    if kind == "constant":
        return _specialize(rest[0])
    return {"tuple": tuple, "list": list}[kind](
        _unflatten(each, arrays, leaves) for each in rest[0]
    )


@torch.compiler.allow_in_graph
def _insert(serial: int, tree: Any, guarded: Any, *arrays: Tensor) -> Any:
    _specialize(guarded)
    function = functions[int(serial)]
    leaves: list[Any] = []
    arguments, named = _unflatten(tree, list(arrays), leaves)
    recording = record(function.__wrapped__, arguments, named, locate("an argument", arrays[0]))
    read = _insert_module(recording, function._choose_target(recording), arrays, leaves)
    for given, result in recording.updates:
        leaves[given.leaf].copy_(read(result))
    tensors: list[Tensor] = []
    _returned[int(serial)] = _flatten_results(map_tree(read, recording.returned), tensors)
    return tuple(tensors)


def _insert_module(
    recording: Recording, target: str, arrays: Sequence[Tensor], leaves: Sequence[Any]
) -> Callable[[Any], Any]:
    """Call the op. Return a function that gives the value of a `Result` or a `Given`."""
    if None in recording.shapes or recording.captured:
        raise Error("under torch.compile, a function under qgemm.jit cannot return a QTensor")
    results = []
    if recording.shapes:
        tracked = [each for each in arrays if each.requires_grad and torch.is_grad_enabled()]
        plain = [each.detach() if each.requires_grad else each for each in arrays]
        operands = [source._replace(conversion="").read(plain) for source in recording.sources]
        rows = [count_rows(shape or ()) for shape in recording.shapes]
        results = run_module(operands, describe(recording, target), rows, None)
        results = [refuse_gradient(y, tracked) if y.is_floating_point() else y for y in results]

    def read(value: Any) -> Any:
        if type(value) is Result:
            return value.read(results)
        return leaves[value.leaf] if type(value) is Given else value

    return read
