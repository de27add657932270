"""`compile`: users' own IR as a callable."""

import re
from typing import Any

from .. import _native
from .._arrays.devices import NUMPY, Array, Device, check_together, locate
from .._checks import check_choice, check_text
from .._formats.number_types import name_dtype
from .._native import Error
from .programs import Parameter, Request, check_schedule, compiler, make_launcher


class Kernel:
    """A compiled function. `compile` says how to call it."""

    def __init__(self, source: bytes, entry: str, target: str, schedule: str) -> None:
        # With `auto` the arrays choose the target later. The reference reports bad IR now.
        first_target = "reference" if target == "auto" else target
        self._program = compiler.compile(Request(source, entry, first_target, schedule, 0))
        self._parameters = self._program.arguments
        self._source, self._entry, self._target, self._schedule = source, entry, target, schedule
        self._launchers: dict[tuple[object, ...], _native.Launcher] = {}

    def __call__(self, /, *positional: Array, **named: Array) -> Any:
        """Run the function."""
        arrays = positional
        if named or len(arrays) != len(self._parameters):
            arrays = self._bind(positional, named)
        devices = [
            locate(parameter.name, array)
            for parameter, array in zip(self._parameters, arrays, strict=True)
        ]
        key = (*devices, *[array.dtype for array in arrays])
        launch = self._launchers.get(key)
        if launch is None:
            launch = self._launchers[key] = self._make_launcher(arrays, devices)
        return launch(arrays)

    def _bind(self, positional: tuple[Array, ...], named: dict[str, Array]) -> tuple[Array, ...]:
        names = [parameter.name for parameter in self._parameters]
        if len(positional) > len(names):
            raise Error(f"{len(positional)} arguments are given, but there are {len(names)}")
        for name in named:
            if name in names[: len(positional)]:
                raise Error(f"the argument {name} is given twice")
            check_choice("the name of an argument", name, names)
        rest = names[len(positional) :]
        if missing := [name for name in rest if name not in named]:
            raise Error(f"no array is given for {', '.join(missing)}")
        return (*positional, *[named[name] for name in rest])

    def _make_launcher(
        self, arrays: tuple[Array, ...], devices: list[Device]
    ) -> "_native.Launcher":
        for parameter, array, device in zip(self._parameters, arrays, devices, strict=True):
            check_together(parameter.name, device, self._parameters[0].name, devices[0])
            check_choice(
                f"the dtype of {parameter.name}", name_dtype(array.dtype), _list_dtypes(parameter)
            )
        device = devices[0] if devices else NUMPY
        return make_launcher(self._source, device, self._target, self._schedule, self._entry)


def _list_dtypes(parameter: Parameter) -> list[str]:
    if parameter.element == "i8":
        return ["int8", "uint8", "float4_e2m1fn_x2"]
    if parameter.element.startswith("f8"):
        return [parameter.dtype, "uint8"]
    return (
        [parameter.dtype, f"u{parameter.dtype}"]
        if parameter.element.startswith("i")
        else [parameter.dtype]
    )


def compile(
    source: str | bytes,
    target: str = "auto",
    *,
    entry: str | None = None,
    schedule: str | None = None,
) -> Kernel:
    """Compile a function in the public dialect, and return it as a callable.

    The callable takes arrays by position or by their ``qgemm.name``. It returns one array, or a
    tuple of several, of the same library and device as its first argument.

    Args:
        source: MLIR text or bytecode.
        target: The default is for wherever the arrays are, so it compiles in the first call.
        entry: The function's name, if there are several public ones.
        schedule: A hint for every matmul, as ``qgemm-run --explain`` prints it.
    """
    if not isinstance(source, str | bytes):
        raise Error(f"source is of type {type(source).__name__}, but must be MLIR text")
    if isinstance(source, str) and re.fullmatch(r"[^\n{]*\.mlir(bc)?", source):
        raise Error(f"source is the name of a file, {source}, but must be its content")
    return Kernel(
        source if isinstance(source, bytes) else source.encode(errors="replace"),
        "" if entry is None else check_text("entry", entry),
        check_text("target", target),
        check_schedule(schedule),
    )
