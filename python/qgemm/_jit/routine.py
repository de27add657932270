"""Compiles a recording, and runs it on the arrays of a call."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _native
from .._arrays.devices import Array, Device, find_view, locate
from .._native import Error
from .._runtime.cache import kernels
from .._runtime.programs import make_own_launcher
from .recording import Given, Recording, Result, map_tree
from .sources import Shape, Source
from .writer import Module

#: The most axes of an array whose leading ones a launcher folds into rows.
MOST_FOLDED_AXES = 4


class _Compiled(NamedTuple):
    launch: "_native.Launcher"
    #: Each number's bytes, or None if it is an entry of the last argument.
    constants: tuple[bytes | None, ...]


def compile_recording(
    recording: Recording, device: Device, target: str, keeps_constants: bool = False
) -> _Compiled:
    """Return a module for it. A number is a constant until a call has had another value there."""
    constants: tuple[bytes | None, ...] = tuple(recording.numbers)
    key = ("jit", recording.graph, device, target, keeps_constants and constants)
    try:
        compiled: _Compiled = kernels[key]
    except KeyError:
        pass
    else:
        pairs = zip(compiled.constants, constants, strict=True)
        constants = tuple([old if old == new else None for old, new in pairs])
        if constants == compiled.constants:
            return compiled
    module = Module(recording.graph, constants)
    launch = make_own_launcher(module.source, device, target, operands=module.operand_names)
    return kernels.add(key, _Compiled(launch, constants))


def pick(numbers: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """Return a function that takes these entries of a sequence."""
    if len(numbers) > 1:
        return operator.itemgetter(*numbers)
    return lambda arrays: tuple([arrays[each] for each in numbers])


def _find_like(recording: Recording, ranks: Sequence[int]) -> Shape | None:
    """If the launcher can do all reshaping, return a shape with the results' leading axes."""
    first, *rest = recording.shapes
    stored: list[Any] = []
    map_tree(stored.append, (recording.returned, recording.updates))
    if any(type(each) is Result and each.is_by_heads for each in stored):
        return None
    if not first or len(first) > MOST_FOLDED_AXES:
        return None
    if any(not each or each[:-1] != first[:-1] for each in rest):
        return None

    def is_folded(source: Source) -> bool:
        is_plain = not source.repeats and not source.conversion and len(source.shape or ()) == 2
        rank = ranks[source.number] if source.number < len(ranks) else 0
        return is_plain and 1 <= rank <= MOST_FOLDED_AXES

    return first if all(each.is_direct or is_folded(each) for each in recording.sources) else None


class Routine:
    """What a call does, for arguments of certain shapes."""

    def __init__(
        self, recording: Recording, device: Device, target: str, ranks: Sequence[int]
    ) -> None:
        """`ranks` has the number of axes of each given array."""
        self._recording, self._device = recording, device
        self._launch, self._varying, self._like = None, b"", None
        if not recording.shapes:
            return
        self._launch, constants = compile_recording(recording, device, target)
        pairs = zip(constants, recording.numbers, strict=True)
        self._varying = b"".join([number for constant, number in pairs if constant is None])
        self._like = _find_like(recording, ranks) if device.is_mutable else None
        self._pick = pick([source.number for source in recording.sources])

    def read_arguments(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """Return the module's arguments, but for the numbers."""
        return tuple([source.read(arrays) for source in self._recording.sources])

    def __call__(self, leaves: Sequence[Any], arrays: Sequence[Any]) -> Any:
        """`leaves` are the given arrays and `QTensor`, and `arrays` what those consist of."""
        recording, like = self._recording, self._like
        for given, _ in recording.updates:
            _check_apart(leaves[given.leaf], [*arrays, *recording.copied])
        results: Any = ()
        if self._launch:
            arguments = self.read_arguments(arrays) if like is None else self._pick(arrays)
            if self._varying:
                arguments += (self._device.constants(self._varying),)
            results = (
                self._launch(arguments) if like is None else self._launch(arguments, None, like)
            )
            if len(recording.shapes) == 1:
                if like and type(recording.returned) is Result:
                    return results
                results = (results,)

        def read(value: Any) -> Any:
            if type(value) is Result:
                return results[value.first] if like else value.read(results)
            return leaves[value.leaf] if type(value) is Given else value

        for given, result in recording.updates:
            _overwrite(leaves[given.leaf], read(result))
        return map_tree(read, recording.returned)


def _check_apart(updated: Array, arrays: Sequence[Any]) -> None:
    """The function would see its write in the other array, and the module would not."""
    view = find_view(updated)
    views = (find_view(_native.find_array(each)) for each in arrays)
    if sum(_native.overlaps(view, each) for each in views) > 1:
        raise Error("the function changes an argument in place that overlaps another array")


def _overwrite(array: Array, values: Array) -> None:
    device = locate("an argument", array)
    if device.track_call:
        device.track_call((values,), (array,), True)
    try:
        device.assign(array, values)
    except (ValueError, RuntimeError) as error:
        raise Error(f"an argument cannot be changed in place: {error}") from error
