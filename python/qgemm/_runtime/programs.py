"""Compiles IR once, and makes it callable on the arrays of a place."""

import functools
import re
import warnings
from typing import NamedTuple

from .. import _native
from .._arrays.devices import Place
from .._checks import check_text
from .._formats.number_types import DTYPE_OF_IR
from .._native import Error

_LOCATION = re.compile(r"^<source>[:\d]*: ", re.MULTILINE)


class Slot(NamedTuple):
    """An argument or a result."""

    name: str
    element: str
    is_packed: bool

    @property
    def dtype(self) -> str:
        """The name of its dtype. Integers in IR have no sign, and packed ones are bytes."""
        if self.element not in DTYPE_OF_IR:
            raise Error(f"{self.name} holds {self.element}, for which qgemm has no dtype")
        return "uint8" if self.is_packed and self.element == "i8" else DTYPE_OF_IR[self.element]


class Program(NamedTuple):
    """A compiled function."""

    function: "_native.Function"
    arguments: tuple[Slot, ...]
    results: tuple[Slot, ...]
    warnings: tuple[str, ...]
    runs_on_gpu: bool


#: What each function was compiled from.
requests: dict["_native.Function", tuple[str | bytes, str, str, str, int]] = {}


def forget_location(message: str) -> str:
    """Remove the line numbers of IR that users have not seen."""
    return _LOCATION.sub("", message)


# Nothing is ever evicted, since a CUDA graph may refer to any program's kernels.
@functools.cache
def compile_program(
    source: str | bytes, entry: str, target: str, schedule: str, device: int
) -> Program:
    """Compile for a target, which is not ``auto``."""
    request = (source, entry, target, schedule, device)
    function, arguments, results, notes, runs_on_gpu = _native.compile(*request)
    requests[function] = request
    return Program(
        function,
        tuple(map(Slot._make, arguments)),
        tuple(map(Slot._make, results)),
        notes,
        runs_on_gpu,
    )


def resolve_target(target: str, place: Place) -> str:
    """Replace ``auto`` by the target for wherever the arrays are."""
    if check_text("target", target) != "auto":
        return target
    return "cpu" if place.gpu is None else "cuda"


def check_schedule(schedule: str | None) -> str:
    """Return the schedule, or the empty one."""
    return "" if schedule is None else check_text("schedule", schedule)


def make_launcher(
    source: str | bytes, place: Place, target: str, schedule: str | None = None, entry: str = ""
) -> "_native.Launcher":
    """Compile `source` to be called on arrays in `place`."""
    target = resolve_target(target, place)
    program = compile_program(source, entry, target, check_schedule(schedule), place.gpu or 0)
    if program.runs_on_gpu != (place.gpu is not None):
        side = "a GPU" if program.runs_on_gpu else "the host"
        raise Error(f"target {target!r} runs on {side}, but the arrays are in {place}")
    for text in program.warnings:
        warnings.warn(f"qgemm: {forget_location(text)}", stacklevel=2)
    dtypes = tuple(place.dtype(result.dtype) for result in program.results)
    return _native.make_launcher(program.function, place, dtypes, place.dtype("uint8"))


def make_own_launcher(
    source: str, place: Place, target: str, schedule: str | None = None
) -> "_native.Launcher":
    """Do the same for IR that this package wrote, whose line numbers mean nothing to users."""
    try:
        return make_launcher(source, place, target, schedule)
    except Error as error:
        raise Error(forget_location(str(error))) from None
