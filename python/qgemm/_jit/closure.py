"""Proves that a function's trace depends only on its arguments and on a few named constants.

Such a function is traced once for each kind of arguments, and a call only checks that those names
still hold the same objects. Any other function is traced in every call.
"""

import builtins
import dis
import itertools
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._formats.format import Format
from .._tracing.values import FOREIGN_FUNCTIONS
from .trace import FunctionTrace

_PACKAGE = __name__.partition(".")[0]
_SCALARS = (bool, int, float, str, type(None), type(...), Format)
_LIBRARIES = ("numpy", "torch", "jax", "ml_dtypes")
_DTYPES = ("float32", "float16", "bfloat16", "float", "half", "single")
_BUILTINS = frozenset(
    "abs all any bool dict divmod enumerate float int isinstance len list max min pow range "  # noqa: SIM905
    "reversed round slice sorted str sum tuple zip ValueError TypeError".split()
)
_SIDE_EFFECTS = ("IMPORT_NAME", "STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "LOAD_NAME")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
ABSENT = object()


class Guards(NamedTuple):
    """What a trace assumes."""

    #: A namespace, a name, and the object that it holds.
    names: list[tuple[dict[str, Any], str, object]]
    #: A variable of an enclosing function, and the object that it holds.
    cells: list[tuple[Any, object]]

    def hold(self) -> bool:
        """Whether all is as it was."""
        for namespace, name, value in self.names:
            if namespace.get(name, ABSENT) is not value:
                return False
        # `all` with a generator would take as long as the rest.
        for cell, value in self.cells:  # noqa: SIM110
            if cell.cell_contents is not value:
                return False
        return True


def is_constant(value: object) -> bool:
    """Whether nothing can change a value."""
    if type(value) is tuple:
        return all(map(is_constant, value))
    kind = type(value)
    is_dtype = kind.__name__ == "dtype" or kind.__module__ == "numpy.dtypes"
    return kind in _SCALARS or is_dtype or (isinstance(value, type) and value.__name__ in _DTYPES)


def find_guards(function: object) -> Guards | None:
    """Return what a function's traces depend on besides its arguments, if that can be listed."""
    guards = Guards([], [])
    return guards if _is_fixed(function, guards, set()) else None


def _is_fixed(value: Any, guards: Guards, seen: set[int]) -> bool:
    if is_constant(value) or id(value) in seen:
        return True
    seen.add(id(value))
    if type(value).__module__.startswith(f"{_PACKAGE}._jit"):
        return _is_fixed(value.__wrapped__, guards, seen)
    if type(value) is not types.FunctionType:
        return False
    if value.__globals__.get("__name__", "").partition(".")[0] == _PACKAGE:
        return value.__name__ not in ("load", "save", "tune", "compile", "targets")
    defaults = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
    if vars(value) or not all(_is_fixed(each, guards, seen) for each in defaults):
        return False
    cells = dict(zip(value.__code__.co_freevars, value.__closure__ or (), strict=True))
    return all(
        _reads_fixed(code, value.__globals__, cells, guards, seen)
        for code in _list_code(value.__code__)
    )


def _list_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _list_code(constant)


def _reads_fixed(
    code: types.CodeType,
    namespace: dict[str, Any],
    cells: dict[str, Any],
    guards: Guards,
    seen: set[int],
) -> bool:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for at, instruction in enumerate(instructions):
        op, name = instruction.opname, instruction.argval
        if op in _SIDE_EFFECTS or (op in ("STORE_DEREF", "DELETE_DEREF") and name in cells):
            return False
        if op in _ATTRIBUTES and name.startswith("__"):
            return False
        if op == "LOAD_GLOBAL":
            value = namespace.get(name, ABSENT)
            guards.names.append((namespace, name, value))
            if value is ABSENT and name in _BUILTINS and hasattr(builtins, name):
                continue
        elif op == "LOAD_DEREF" and name in cells:
            try:
                value = cells[name].cell_contents
            except ValueError:
                return False
            guards.cells.append((cells[name], value))
        else:
            continue
        path = itertools.takewhile(lambda each: each.opname in _ATTRIBUTES, instructions[at + 1 :])
        if not _is_fixed_at(value, [each.argval for each in path], guards, seen):
            return False
    return True


def _is_fixed_at(value: Any, path: list[str], guards: Guards, seen: set[int]) -> bool:
    """Follow attributes, as in ``np.tanh``, for as long as they are those of modules."""
    while isinstance(value, types.ModuleType):
        if not path or path[0] not in vars(value):
            return False
        module, name = value, path.pop(0)
        value, library = vars(module)[name], module.__name__.partition(".")[0]
        if library == "math" or (library == _PACKAGE and value is Format):
            return True
        if library in _LIBRARIES:
            is_traced = name in FOREIGN_FUNCTIONS or f"foreign {name}" in FunctionTrace.operations
            if (is_traced or name in _DTYPES) and not isinstance(value, types.ModuleType):
                return "random" not in module.__name__
        elif library != _PACKAGE:
            guards.names.append((vars(module), name, value))
    return _is_fixed(value, guards, seen)
