"""`quantize`, `dequantize`, `matmul` and `grouped_matmul` in a traced function."""

import json
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from .._arrays.devices import check_together
from .._checks import check_text
from .._formats.format import Format, as_format
from .._formats.number_types import WIDE, find_wide
from .._formats.scale_rules import RULES
from .._formats.storage import Storage
from .._native import Error
from .._ops import quantized_result
from .._ops.fused_matmul import Options
from .._ops.operands import choose_scale_layout
from .._ops.quantized_result import GlobalScale, check_options, choose_encoder
from .._qtensor.permuted import PermutedQTensor
from .._qtensor.tensor import QTensor
from .._qtensor.validation import read_global_scale
from .._tracing.trace import Step
from .._tracing.values import Traced, cast, read_number, refuse
from .arrays import as_traced, find_dtype
from .indices import read_offsets
from .sources import Shape, Source
from .trace import FunctionTrace, get_function_trace, traces


class Stored(NamedTuple):
    """How a step reads a `QTensor`."""

    #: Of the source of its first array. The others follow.
    number: int
    storage: Storage
    #: None where they are a product's rows.
    rows: int | None


class Quantizing(NamedTuple):
    """What a step that quantizes does."""

    options: quantized_result.Options
    #: Of its input.
    element: str
    #: How its scales lie in memory for a product.
    inner_layout: str


class TracedQTensor:
    """A quantized matrix. It is one of the call's, or else the result of a step."""

    def __init__(
        self,
        trace: FunctionTrace,
        format: Format,
        storage: Storage,
        shape: Shape,
        number: int = -1,
        position: int = -1,
    ) -> None:
        self._trace, self._storage, self._number, self._position = trace, storage, number, position
        self.format, self.shape = format, shape

    def _read(self, is_weight: bool, offsets: int | None = None) -> int:
        """Return the position of a step that holds it, or what a group sees of it."""
        trace, storage = self._trace, self._storage
        if self._position >= 0:
            if is_weight:
                refuse("quantizing weights", "quantize them outside, and pass them")
            return self._position if offsets is None else _enter_quantized(self, offsets)
        if len(self.shape) != 2 + (is_weight and offsets is not None):
            raise Error(f"a QTensor of shape {self.shape} has the wrong number of axes for its use")
        if offsets is not None and not is_weight:
            _check_row_local("a", storage.block[0] in (1, None) and not storage.fixed_rows)
        first, *_ = [
            trace.add_source(Source(self._number + index))
            for index in range(len(storage.list_names()))
        ]
        rows = int(self.shape[-2]) if is_weight else None
        step = Step("stored", storage.columns, (), Stored(first, storage, rows))
        return trace.add_shaped(step, self.shape[-2:], not is_weight, offsets)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f".{name} of a QTensor cannot be traced in {FunctionTrace.subject}")

    def __getitem__(self, index: object) -> NoReturn:
        refuse("indexing a QTensor", "index it outside, and pass the result")


def _as_operand(what: str, value: Any) -> Traced | TracedQTensor:
    trace = get_function_trace(what)
    if type(value) is TracedQTensor:
        if value._trace is not trace:
            raise Error(f"{what} was traced in another call")
        return value
    if not isinstance(value, QTensor):
        return as_traced(what, value)
    if isinstance(value, PermutedQTensor):
        refuse("a product of weights with permuted columns")
    check_together(what, value._device, "the first argument", trace.device)
    if id(value) not in trace.captured_tensors:
        first, *_ = map(trace.capture, value._make_arguments())
        trace.captured_tensors[id(value)] = value, first
    _, first = trace.captured_tensors[id(value)]
    return TracedQTensor(trace, value.format, value._storage, value._shape, first)


def _name_target(trace: FunctionTrace, target: str) -> None:
    if check_text("target", target) != "auto":
        trace.targets.add(target)


def _check_row_local(what: str, holds: bool) -> None:
    if not holds:
        raise Error(f"the scales of {what} span rows, but groups end at any row")


def _is_row_local(options: quantized_result.Options) -> bool:
    format, rule = check_options(options)
    return format.block[0] == 1 and (options[3] or not RULES[rule].has_global_scale)


@traces("quantize")
def quantize(
    x: Any, options: quantized_result.Options, global_scale: Any = None, target: str = "auto"
) -> TracedQTensor:
    """Record a call of `qgemm.quantize`."""
    trace, x = get_function_trace("quantize"), as_traced("quantize", x)
    _name_target(trace, target)
    if not x.ndim or (x.ndim > 2 and not _is_row_local(options)):
        raise Error(f"x has shape {x.shape}, but must be a matrix to have scales that span rows")
    format, storage = choose_encoder(options, x.shape[-1])
    inputs = (read_number("quantize", x), *_read_global_scale(trace, global_scale))
    layout = choose_scale_layout(trace.device, format)
    step = Step("quantize", x.shape[-1], inputs, Quantizing(options, find_dtype(x), layout))
    if (offsets := trace.groups.get(inputs[0])) is not None:
        _check_row_local("a result", _is_row_local(options))
    position = trace.add_shaped(step, x.shape, trace.has_rows[inputs[0]], offsets)
    return TracedQTensor(trace, format, storage, x.shape, position=position)


def _read_global_scale(trace: FunctionTrace, value: Any) -> tuple[int, ...]:
    if value is None:
        return ()
    if isinstance(value, numbers.Real):
        GlobalScale.check(value)
        return (trace.read("global_scale", value),)
    scale = as_traced("global_scale", value)
    read_global_scale(scale)
    position = read_number("global_scale", scale)
    if fixed := trace.fix_shape(position, (1, 1), ()):
        return (fixed,)
    if trace.has_rows[position]:
        refuse("a global_scale that is computed from a matrix")
    return (position,)


def _enter_quantized(a: TracedQTensor, offsets: int) -> int:
    """Quantize the rows of each group, which gives the same as quantizing all."""
    trace, step = a._trace, a._trace.steps[a._position]
    _check_row_local("a", _is_row_local(step.detail.options))
    values, *rest = step.inputs
    step = step._replace(inputs=(trace.enter(values, offsets), *rest))
    return trace.add_shaped(step, a.shape, True, offsets)


@traces("dequantize")
def _dequantize(tensor: Any, dtype: Any, target: str) -> Traced:
    trace, tensor = get_function_trace("dequantize"), _as_operand("tensor", tensor)
    _name_target(trace, target)
    if not isinstance(tensor, TracedQTensor):
        raise Error("dequantize takes a QTensor, not an array")
    element = find_wide("dtype", dtype).ir
    step = Step("dequantize", tensor.shape[-1], (tensor._read(False),), element)
    return Traced(trace, trace.add(step), element)


def _read_weight(w: Traced | TracedQTensor, offsets: int | None) -> int:
    if isinstance(w, TracedQTensor):
        return w._read(True, offsets)
    trace = get_function_trace("matmul")
    position = trace.fix_shape(read_number("matmul", w), w.shape, w.shape)
    if position is None:
        refuse("a product with weights that the function computes", "pass them")
    if offsets is None:
        return position
    step = Step("enter", w.shape[-1], (position,), "experts")
    return trace.add_shaped(step, w.shape[1:], False, offsets)


def _multiply(a: Any, weights: Any, options: Options, offsets: int | None) -> list[Traced]:
    """Return the f32 product of `a` and each weight."""
    trace, a = get_function_trace("matmul"), _as_operand("a", a)
    _name_target(trace, options.target)
    attributes = options.list_attributes()
    if options.schedule is not None:
        text = json.dumps(check_text("schedule", options.schedule), ensure_ascii=False)
        attributes.append(f"qgemm.schedule = {text}")
    if options.quantize is not None:
        if isinstance(a, TracedQTensor):
            raise Error(f"quantize is given, but a is quantized already, to {a.format}")
        a = quantize(a, _list_defaults(options.quantize))
    if isinstance(a, TracedQTensor):
        lhs, element = a._read(False, offsets), ""
    else:
        lhs, element = read_number("matmul", a), find_dtype(a)
        lhs = lhs if offsets is None else trace.enter(lhs, offsets)
    if trace.groups.get(lhs) != offsets:
        refuse("a product in the epilogue of grouped_matmul, or of one row for all groups,")

    products = []
    for each in weights:
        w = _as_operand("w", each)
        stack = () if offsets is None else (trace.steps[offsets].columns,)
        if len(w.shape) != len(stack) + 2 or (*w.shape[:-2], w.shape[-1]) != (
            *stack,
            *a.shape[-1:],
        ):
            wanted = f"(rows, K) and ({stack[0]}, N, K)" if stack else "(M, K) and (N, K)"
            raise Error(f"a has shape {a.shape} and w has shape {w.shape}, but must be {wanted}")
        inputs, columns = (lhs, _read_weight(w, offsets)), int(w.shape[-2])
        step = Step("matmul", columns, inputs, (element, tuple(attributes)))
        position = trace.add_shaped(step, (*a.shape[:-1], columns), trace.has_rows[lhs], offsets)
        products.append(Traced(trace, position))
    return products


def _list_defaults(format: Format | str) -> quantized_result.Options:
    return as_format(format), None, "nearest_even", False, "row_major"


@traces("matmul")
def _matmul(
    a: Any,
    w: Any,
    epilogue: Callable[..., Any] | None,
    out_format: Format | str | None,
    out: Any,
    options: Options,
    offsets: int | None = None,
) -> Traced | TracedQTensor:
    if isinstance(w, tuple) and (len(w) != 2 or epilogue is None):
        raise Error("w is a tuple, so it must be (gate, up), with an epilogue that joins them")
    products = _multiply(a, w if isinstance(w, tuple) else (w,), options, offsets)
    result = products[0] if epilogue is None else epilogue(*products)
    if type(result) not in (Traced, TracedQTensor):
        raise Error(f"the epilogue returns {type(result).__name__}, but must return one value")
    if out_format is not None:
        if type(result) is TracedQTensor:
            raise Error("out_format is given, but the epilogue quantizes its result already")
        result = quantize(result, _list_defaults(out_format))
    if isinstance(result, TracedQTensor):
        if out is not None or options.out_dtype is not None:
            raise Error("out or out_dtype is given, but the result is quantized")
        return result if offsets is None else _leave_quantized(result, offsets)

    default = "f32" if out is None else out.dtype
    dtype = find_wide("out_dtype", default if options.out_dtype is None else options.out_dtype).ir
    trace = get_function_trace("matmul")
    result = cast(Traced(trace, read_number("matmul", result), find_dtype(result)), dtype)
    if offsets is not None:
        result = Traced(trace, _leave(trace, result._position, dtype, offsets), dtype)
    if out is None:
        return result
    if type(out) is not Traced or offsets is not None:
        refuse("out, in grouped_matmul or with an array that is not an argument,")
    if out._dtype != dtype:
        raise Error(f"out holds {out._dtype}, but out_dtype is {WIDE[dtype].ir}")
    out[...] = result
    return out


def _leave(trace: FunctionTrace, position: int, element: str, offsets: int) -> int:
    """Return the position of all groups' rows of a step."""
    position = trace.enter(position, offsets)
    if position not in trace.groups or not trace.has_rows[position]:
        raise Error("the epilogue must return a value that it computes from its arguments")
    step = Step("leave", trace.steps[position].columns, (position, offsets), (element, False))
    return trace.add_shaped(step, trace.shapes[position])


def _leave_quantized(result: TracedQTensor, offsets: int) -> TracedQTensor:
    """A later product over the same groups takes the quantizer back in."""
    trace = result._trace
    if result._position < 0:
        raise Error("the epilogue must return a value that it computes from its arguments")
    step = trace.steps[result._position]
    values, *rest = step.inputs
    step = step._replace(inputs=(_leave(trace, values, step.detail.element, offsets), *rest))
    position = trace.add_shaped(step, result.shape)
    return TracedQTensor(trace, result.format, result._storage, result.shape, position=position)


@traces("grouped_matmul")
def _grouped_matmul(a: Any, experts: Any, offsets: Any, counts: Any, *rest: Any) -> Any:
    if isinstance(a, list) or counts is not None or offsets is None:
        refuse("grouped_matmul without offsets, with counts or of a list")
    epilogue, out_format, out, options = rest
    return _matmul(a, experts, epilogue, out_format, out, options, read_offsets(offsets))
