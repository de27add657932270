"""Runs the layers' functions. A model makes hundreds of calls a token, so a warm one is short.

A function under `jit` takes `QTensor`, and is traced for each number of rows. Here a key says all
that a module depends on, and the tensors go straight to it.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._arrays.devices import check_together, locate_torch
from .._formats.number_types import find_wide, name_dtype
from .._jit.recording import ArrayType, record
from .._jit.routine import MOST_FOLDED_AXES, compile_recording, pick
from .._native import Error
from .._runtime.cache import kernels
from ._products import Projection, linear
from ._spec import parse

FLOATS = (torch.float32, torch.bfloat16, torch.float16)

#: The tensors that kernels read of a weight, its spec, and a bias.
Operands = tuple[list[Tensor], str, Tensor | None]

#: The rows to trace with: any number but 1, which would broadcast.
ANY_ROWS = 2

#: Each is given a key that has no module yet, before that is compiled.
on_miss: list[Callable[["Key"], None]] = []
_is_quiet = contextvars.ContextVar("is_quiet", default=False)


@contextlib.contextmanager
def without_notice() -> Iterator[None]:
    """Keep calls from `on_miss`, since they say nothing of what the model will need next."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


class Key(NamedTuple):
    """All that a module depends on. `launch` makes a plain tuple of these fields."""

    function: Callable[..., Any]
    #: The dtype, the device and the columns of each tensor with rows.
    rows: tuple[tuple[Any, Any, int], ...]
    #: Each layer's spec and device, and its bias as a parameter is described.
    layers: tuple[tuple[str, Any, Any], ...]
    #: The dtype, the device and the shape of each.
    parameters: tuple[tuple[Any, Any, Any], ...]
    options: tuple[Any, ...]


def launch(
    function: Callable[..., Any],
    rows: Sequence[Tensor],
    layers: Sequence[Operands],
    options: tuple[Any, ...],
    parameters: Sequence[Tensor] = (),
) -> Any:
    """Return ``function(*rows, *layers, *parameters, *options)``, with each layer a `Projection`.

    The tensors in `rows` have the same leading axes, and so have the results.
    """
    first = rows[0]
    shape, arrays = first.shape, [*rows]
    if not 0 < len(shape) <= MOST_FOLDED_AXES:
        return _launch_on_matrices(function, rows, layers, options, parameters)
    described: list[Any] = []
    for weight, spec, bias in layers:
        arrays += weight
        if bias is None:
            described.append((spec, weight[0].device, None))
        else:
            described.append((spec, weight[0].device, (bias.dtype, bias.device, bias.shape)))
            arrays.append(bias)
    # Loops, since a comprehension is a call of its own before Python 3.12.
    inputs: tuple[Any, ...] = ((first.dtype, first.device, shape[-1]),)
    for each in rows[1:]:
        inputs += ((each.dtype, each.device, each.shape[-1]),)
    others: tuple[Any, ...] = ()
    for each in parameters:
        others += ((each.dtype, each.device, each.shape),)
        arrays.append(each)
    key = (function, inputs, tuple(described), others, options)
    try:
        run, arrange = kernels[key]
    except KeyError:
        _check_input(shape, layers)
        for notify in () if _is_quiet.get() else on_miss:
            notify(Key(*key))
        run, arrange = compile_key(Key(*key))
    return run(arrange(arrays), None, shape)


def repeat_linear(x: Tensor, weight: list[Tensor], spec: str, bias: Tensor | None) -> Any:
    """Return what the op `linear` gives in the dtype of `x`, if `launch` has its module already.

    It is the most frequent call, and this takes half of the time. None means that the op must run.
    """
    shape, dtype = x.shape, x.dtype
    if not 0 < len(shape) <= MOST_FOLDED_AXES or parse(spec).inputs:
        return None
    described = None if bias is None else (bias.dtype, bias.device, bias.shape)
    layer = spec, weight[0].device, described
    found = kernels.get((linear, ((dtype, x.device, shape[-1]),), (layer,), (), (dtype,)))
    try:
        return found and found[0](found[1]((x, *weight, bias)), None, shape)
    except Error:
        return None


def _check_input(shape: Sequence[int], layers: Sequence[Operands]) -> None:
    if layers and shape[-1:] != (wanted := parse(layers[0][1]).shape[-1:]):
        raise Error(f"the input has shape {tuple(shape)}, but must end in {wanted[0]}")


def _launch_on_matrices(function: Callable[..., Any], rows: Sequence[Tensor], *rest: Any) -> Any:
    if not (shape := rows[0].shape):
        raise Error("the input has no axes, but must end in an axis of features")
    results = launch(function, [each.flatten(0, -2) for each in rows], *rest)
    # An op's result must not be a view.
    for each in results if isinstance(results, tuple) else (results,):
        each.resize_(*shape[:-1], each.shape[1])
    return results


def compile_key(key: Key) -> tuple[Any, Callable[[list[Tensor]], tuple[Tensor, ...]]]:
    """Return the launcher, and a function that gives its arguments. Any thread may call it."""
    try:
        found: tuple[Any, Any] = kernels[key]
    except KeyError:
        pass
    else:
        return found
    dtype, place, _ = key.rows[0]
    find_wide("the dtype of the input", dtype)
    device = locate_torch(place)

    def describe(dtype: Any, place: Any, shape: Any) -> ArrayType:
        check_together("the input", device, "the layer", locate_torch(place))
        return ArrayType(tuple(shape), name_dtype(dtype))

    arguments: list[Any] = [describe(*each[:2], (ANY_ROWS, each[2])) for each in key.rows]
    for spec, place, bias in key.layers:
        check_together("the input", device, "the layer", locate_torch(place))
        arguments.append(Projection.describe(parse(spec), bias and describe(*bias)))
    arguments += [describe(*each) for each in key.parameters]
    recording = record(key.function, (*arguments, *key.options), {}, device)
    sources = [source._replace(shape=None) for source in recording.sources]
    if recording.captured or any(source.repeats for source in sources):
        raise Error("a layer reads a tensor that is not its own")
    arrange: Any = pick([source.number for source in sources])
    if not all(source.is_direct for source in sources):
        arrange = functools.partial(_read_all, sources)
    run: Any
    try:
        run = compile_recording(recording, device, "auto", keeps_constants=True).launch
    except Error as error:
        # A caller that has another way would otherwise compile in every call.
        run = functools.partial(_fail, str(error))
    return kernels.add(tuple(key), (run, arrange))


def _fail(message: str, *_: Any) -> None:
    raise Error(message)


def _read_all(sources: list[Any], arrays: list[Tensor]) -> tuple[Tensor, ...]:
    return tuple([source.read(arrays) for source in sources])
