"""Compiles IR once, and makes it callable on the arrays of a device."""

import os
import re
import threading
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

from .. import _native
from .._arrays.devices import Array, Device
from .._checks import check_text
from .._formats.number_types import DTYPE_OF_IR
from .._native import Error
from .cache import kernels

FIRST_RESULT = "<first result>"
_LOCATION = re.compile(r"^<source>[:\d]*: ", re.MULTILINE)


class Parameter(NamedTuple):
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


class Request(NamedTuple):
    """What a program is compiled from."""

    source: str | bytes
    entry: str
    #: Not ``auto``.
    target: str
    schedule: str
    gpu: int


class Rules(NamedTuple):
    """What JAX's transformations may do with a function. The defaults are safe for any."""

    #: Whether each row of each result depends on no other row of the first argument.
    is_row_local: bool = False
    #: Takes the one result's gradient and the other arguments, and returns that of the input.
    differentiate: Callable[[Array, Sequence[Array]], Array] | None = None
    input_position: int = 0
    #: In its place: takes the arguments, and computes the result in steps that have gradients.
    decompose: Callable[[Sequence[Array]], Array] | None = None


class Program:
    """A compiled function. Its code is freed with the last launcher or kernel that holds it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.function, arguments, results, self.warnings, self.runs_on_gpu = _native.compile(
            *request
        )
        self.arguments = tuple(map(Parameter._make, arguments))
        self.results = tuple(map(Parameter._make, results))


class _Compiler:
    """Compiles each request once, however many threads ask."""

    def __init__(self) -> None:
        self.programs: WeakValueDictionary[Request, Program] = WeakValueDictionary()
        self._make_locks()
        # A child has none of the threads that may hold them.
        os.register_at_fork(after_in_child=self._make_locks)

    def _make_locks(self) -> None:
        self._table_lock = threading.Lock()
        self._locks: WeakValueDictionary[Request, threading.Lock] = WeakValueDictionary()

    def compile(self, request: Request) -> Program:
        """Return the program that somebody still holds, or else a new one."""
        with self._table_lock:
            lock = self._locks.setdefault(request, threading.Lock())
        with lock:
            program = self.programs.get(request)
            if program is None:
                program = self.programs[request] = Program(request)
            return program


compiler = _Compiler()


def forget_location(message: str) -> str:
    """Remove the line numbers of IR that users have not seen."""
    return _LOCATION.sub("", message)


def resolve_target(target: str, device: Device) -> str:
    """Replace ``auto`` by the target for wherever the arrays are."""
    if check_text("target", target) != "auto":
        return target
    return "cpu" if device.gpu is None else "cuda"


def check_schedule(schedule: str | None) -> str:
    """Return the schedule, or the empty one."""
    return "" if schedule is None else check_text("schedule", schedule)


def make_launcher(
    source: str | bytes,
    device: Device,
    target: str,
    schedule: str | None = None,
    entry: str = "",
    operands: Collection[str] = (),
    rules: Rules | None = None,
) -> "_native.Launcher":
    """Compile `source` to be called on arrays on `device`.

    `operands` names the arguments that a product reads, and has `FIRST_RESULT` if a later product
    will read that. Their rows are padded where the device needs it.
    """
    target = resolve_target(target, device)
    request = Request(source, entry, target, check_schedule(schedule), device.gpu or 0)
    program = compiler.compile(request)
    if program.runs_on_gpu != (device.gpu is not None):
        side = "a GPU" if program.runs_on_gpu else "the host"
        raise Error(f"target {target!r} runs on {side}, but the arrays are in {device}")
    for text in program.warnings:
        warnings.warn(f"qgemm: {forget_location(text)}", stacklevel=2)
    dtypes = tuple(device.dtype(result.dtype) for result in program.results)
    names = [slot.name for slot in program.arguments]
    names += [FIRST_RESULT, *[""] * len(program.results)]
    is_aligned = tuple(device.pads_rows and name in operands for name in names)
    launch = _native.make_launcher(program, device, dtypes, device.dtype("uint8"), is_aligned)
    if device.library != "JAX":
        return launch
    from ..jax import _launcher

    return _launcher.make_launcher(program, launch, rules or Rules())


def make_own_launcher(
    source: str,
    device: Device,
    target: str,
    schedule: str | None = None,
    operands: Collection[str] = (),
    rules: Rules | None = None,
) -> "_native.Launcher":
    """Do the same for IR that this package wrote, whose line numbers mean nothing to users."""
    try:
        return make_launcher(source, device, target, schedule, operands=operands, rules=rules)
    except Error as error:
        raise Error(forget_location(str(error))) from None


def explain(source: str, device: Device, target: str) -> str:
    """Compile IR that this package wrote, and describe its kernels."""
    request = Request(source, "", resolve_target(target, device), "", device.gpu or 0)
    try:
        return _native.explain(compiler.compile(request).function)
    except Error as error:
        raise Error(forget_location(str(error))) from None


def find_own_launcher(source: str, device: Device, target: str) -> "_native.Launcher":
    """Do the same through the cache, for a caller that has no quicker key than the IR."""
    key = ("source", source, device, target)
    try:
        launch: _native.Launcher = kernels[key]
    except KeyError:
        launch = kernels.add(key, make_own_launcher(source, device, target))
    return launch
