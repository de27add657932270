"""`jit`."""

import functools
import itertools
import sys
import types
from collections.abc import Callable
from typing import Any, overload
from weakref import WeakValueDictionary

import numpy as np

from .._arrays.devices import Device, check_together, is_array, locate
from .._checks import check_text
from .._formats.number_types import name_dtype
from .._native import Error
from .._qtensor.tensor import QTensor
from .._runtime.cache import KernelCache
from .._runtime.programs import explain
from .._tracing.functions import where
from .._tracing.values import Traced
from .closure import Guards, find_guards, is_constant
from .indices import TracedIndex
from .products import TracedQTensor
from .recording import ArrayType, QTensorType, Recording, map_tree, record
from .routine import Routine
from .writer import Module

_TRACED = (Traced, TracedIndex, TracedQTensor)
_serials = itertools.count()

#: By their serial numbers, which is how a graph of PyTorch's names them.
functions: "WeakValueDictionary[int, Function]" = WeakValueDictionary()


class _Call:
    """The arguments of one call, taken apart."""

    __slots__ = ("arrays", "is_described", "is_traced", "key", "leaves")

    def __init__(self) -> None:
        #: All that a trace can learn from the arguments, if `is_described`.
        self.key: list[object] = []
        self.leaves: list[Any] = []
        self.arrays: list[Any] = []
        self.is_described, self.is_traced = True, False

    def add(self, values: Any) -> None:
        key = self.key
        for value in values:
            if isinstance(value, QTensor):
                key += (value._key, value._shape, value._format)
                self.leaves.append(value)
                self.arrays += value._views or value._make_arguments()
            elif is_array(kind := type(value)):
                key += (value.shape, value.dtype, locate("an argument", value))
                self.leaves.append(value)
                self.arrays.append(value)
            elif kind is float:
                # It tells the zeros apart.
                key.append((value.hex(),))
            elif kind in (tuple, list) or (isinstance(value, tuple) and hasattr(kind, "_make")):
                key += (kind, len(value))
                self.add(value)
            elif kind is dict:
                key += (kind, tuple(value))
                self.add(value.values())
            elif is_constant(value):
                key += (kind, value)
            else:
                self.is_described = False
                self.is_traced |= kind in _TRACED

    def find_device(self) -> Device:
        if not self.leaves:
            raise Error("a function under qgemm.jit must be given at least one array")
        devices = [
            each._device if isinstance(each, QTensor) else locate("an argument", each)
            for each in self.leaves
        ]
        for device in devices:
            check_together("an argument", device, "the first one", devices[0])
        return devices[0]


def _describe(value: Any) -> Any:
    if isinstance(value, QTensor):
        return QTensorType(value._format, value._storage, value._shape)
    if is_array(type(value)):
        return ArrayType(tuple(value.shape), name_dtype(value.dtype))
    return value


class Function:
    """A function under `jit`."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], target: str = "auto") -> None:
        if not callable(function):
            raise Error(f"jit takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._target, self._serial = check_text("target", target), next(_serials)
        functions[self._serial] = self
        #: None if the function is traced in every call. They are found in the first.
        self._guards: Guards | None = None
        self._is_analyzed = False
        self._routines = KernelCache()

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Run the function."""
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_compiling():
            from .torch_compile import call_in_graph

            return call_in_graph(self, arguments, named)
        return self._run(arguments, named)

    def _run(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        call = _Call()
        call.add((*arguments, named) if named else arguments)
        if call.is_traced:
            return self.__wrapped__(*arguments, **named)
        is_reusable = self._refresh() and call.is_described
        key = (len(arguments), *call.key)
        if is_reusable:
            try:
                routine = self._routines[key]
            except KeyError:
                pass
            else:
                return routine(call.leaves, call.arrays)
        recording, device = self._record(call, arguments, named)
        ranks = [getattr(each, "ndim", 0) for each in call.arrays]
        routine = Routine(recording, device, self._choose_target(recording), ranks)
        if is_reusable and not recording.captured:
            self._routines.add(key, routine)
        return routine(call.leaves, call.arrays + recording.captured)

    def _refresh(self) -> bool:
        """Forget traces that may be stale. Return whether traces can be kept."""
        if not self._is_analyzed or (self._guards and not self._guards.hold()):
            self._routines = KernelCache()
            self._guards, self._is_analyzed = find_guards(self.__wrapped__), True
        return self._guards is not None

    def _record(self, call: _Call, arguments: Any, named: Any) -> tuple[Recording, Device]:
        device = call.find_device()
        arguments, named = map_tree(_describe, (arguments, named))
        return record(self.__wrapped__, arguments, named, device), device

    def _choose_target(self, recording: Recording) -> str:
        if len(named := {self._target, recording.target} - {"auto"}) > 1:
            raise Error(f"the function names the targets {sorted(named)}, but runs on one")
        return next(iter(named), "auto")

    def _write(self, arguments: Any, named: Any) -> tuple[str, Device, str]:
        call = _Call()
        call.add((*arguments, named))
        recording, device = self._record(call, arguments, named)
        if not recording.shapes:
            raise Error("the function computes nothing")
        source = Module(recording.graph, recording.numbers).source
        return source, device, self._choose_target(recording)

    def mlir(self, /, *arguments: Any, **named: Any) -> str:
        """Return the module that a call with these arguments compiles."""
        return self._write(arguments, named)[0]

    def explain(self, /, *arguments: Any, **named: Any) -> str:
        """Return that module's kernels, what each holds, and what was not fused and why."""
        return explain(*self._write(arguments, named))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        # By name, as a function is pickled.
        return str(getattr(self, "__qualname__", ""))


@overload
def jit(function: Callable[..., Any], /, *, target: str = "auto") -> Function: ...
@overload
def jit(*, target: str = "auto") -> Callable[[Callable[..., Any]], Function]: ...
def jit(function: Callable[..., Any] | None = None, /, *, target: str = "auto") -> Any:
    """Make a function of arrays and `QTensor` one compiled module, and one native call.

    The function is run on placeholders, which record what is done to them. Its results are what
    NumPy would give for the same code, and code that cannot be traced raises `Error`. The leading
    axes of arrays are dynamic, so other sizes there compile nothing.

    Args:
        function: It takes and returns any nesting of tuples, lists and dictionaries.
        target: One of `targets()`, ``cpu`` or ``cuda``. The default runs wherever the arrays are.
    """
    return functools.partial(jit, target=target) if function is None else Function(function, target)


_wrap_once = functools.cache(Function)


def run_elementwise(function: Callable[..., Any], arguments: Any, named: Any) -> Any:
    """Run one of this package's elementwise functions on arrays. Nothing is being traced."""
    values = [*arguments, *named.values()]
    if any(type(each) is Traced for each in values) or not any(map(is_array, map(type, values))):
        raise Error(f"{function.__name__} is used outside an epilogue, and is given no array")
    if function.__name__ == "where" and arguments and is_array(type(arguments[0])):
        if name_dtype(arguments[0].dtype) != "bool":
            raise Error("where needs a comparison, such as x > 0")
        # No kernel takes an array of conditions.
        return _wrap_once(_select)(arguments[0] * np.float32(1), *arguments[1:], **named)
    return _wrap_once(function)(*arguments, **named)


def _select(mask: Traced, x: Any, y: Any) -> Any:
    return where(mask > 0, x, y)
