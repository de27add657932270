"""`matmul` with an epilogue.

The epilogue is traced in every call, so it always sees the present values of what it refers to.
Calls whose traces have the same steps share a kernel.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _native
from .._arrays.devices import Array, Device, locate
from .._checks import check_choice, check_flag, check_matrix
from .._formats.format import Format
from .._formats.number_types import WIDE
from .._ir.epilogue import EpilogueFunction, Specialization
from .._ir.grouped import GroupedFunction
from .._native import Error
from .._qtensor.parts import list_movable
from .._qtensor.tensor import QTensor
from .._runtime.cache import kernels
from .._runtime.programs import FIRST_RESULT, Rules, make_own_launcher
from .._tracing.trace import Groups, Step, Trace, current
from .._tracing.values import Requantized, Traced, read_number
from .operands import OPERAND_NAMES, choose_result, find_device, write_products
from .quantize import quantize
from .quantized_result import Encoder, GlobalScale, finish_quantized
from .rules import decompose_epilogue, describe_product


class Options(NamedTuple):
    """The options of `matmul` that shape a kernel, unchecked."""

    out_dtype: Any
    target: str
    schedule: str | None
    quantize: Format | str | None
    batch_invariant: bool = False
    exact_decode: bool = True
    accumulate: str = "f32"

    def list_attributes(self) -> list[str]:
        """Return the unit attributes of each `qgemm.matmul`."""
        check_choice("accumulate", self.accumulate, ("f32", "f16"))
        wanted = {
            "qgemm.f16_sums": self.accumulate == "f16",
            "qgemm.batch_invariant": check_flag("batch_invariant", self.batch_invariant),
            "qgemm.inexact_decode": not check_flag("exact_decode", self.exact_decode),
        }
        return [name for name, is_wanted in wanted.items() if is_wanted]


class Plan(NamedTuple):
    """A compiled product with its epilogue."""

    launch: "_native.Launcher"
    assumed: Specialization
    encoder: Encoder | None


def multiply(
    a: QTensor | Array,
    w: Any,
    epilogue: Callable[..., Any] | None,
    out_format: Format | str | None,
    out: Array | None,
    options: Options,
    groups: Groups | None = None,
) -> Any:
    """Do what `matmul` says or, with `groups`, what `grouped_matmul` does."""
    weights = w if isinstance(w, tuple) else (w,)
    if isinstance(w, tuple) and (len(w) != 2 or epilogue is None):
        raise Error("w is a tuple, so it must be (gate, up), with an epilogue that joins them")
    device = find_device("a", a)
    a_key, inputs = read_operand("a", a, groups)
    operands = [a_key]
    if groups:
        operands += (groups.name, groups.is_column_major)
    weight_arrays: tuple[Any, ...] = ()
    for weight in weights:
        w_key, arrays = read_operand("w", weight, groups)
        operands += (w_key, weight.shape)
        weight_arrays += arrays

    code = getattr(epilogue, "__code__", None)
    trace = Trace(a.shape[-2], device, groups, set(map(id, code.co_consts)) if code else ())
    if groups:
        inputs = (groups.bounds, *inputs)
    with trace.captures:
        if epilogue is not None:
            # The product comes first, whatever the epilogue then does to its operands.
            arrays = _list_arrays(a)
            inputs = tuple(map(trace.captures.hold, (groups.bounds, *arrays) if groups else arrays))
            for weight in weights:
                trace.captures.watch(list_movable(_list_arrays(weight)))
        last, ending = _trace(trace, weights, epilogue, out_format)
    if ending and (out is not None or options.out_dtype is not None):
        raise Error(
            f"{'out_dtype' if out is None else 'out'} is given, but the result is quantized"
        )
    key = (
        "fused_matmul",
        *operands,
        None if out is None else (locate("out", out), out.dtype),
        options,
        # Two epilogues that differ only in their literals each keep them as constants.
        code,
        tuple(trace.steps),
        last,
        ending and ending.options,
    )
    try:
        plan = kernels[key]
    except (KeyError, TypeError):
        # Making the plan says which option is bad.
        plan = None
    assumed = _specialize(trace, plan and plan.assumed)
    if plan is None or plan.assumed != assumed:
        plan = _make_plan(a, weights, trace, assumed, last, ending, out, options, groups)
        kernels.add(key, plan)

    arguments = (*inputs, *weight_arrays, *_read_captures(trace, assumed, device))
    if out is not None:
        trace.captures.check_apart(out)
    if not ending:
        return plan.launch(arguments, out)
    given = None if ending.global_scale is None else GlobalScale.read(ending.global_scale, device)
    if given:
        arguments += (given.matrix,)
    assert plan.encoder
    return plan.encoder.wrap(trace.rows, plan.launch(arguments), given)


def read_operand(
    what: str, operand: QTensor | Array, groups: Groups | None = None
) -> tuple[object, tuple[Any, ...]]:
    """Return what kernels depend on, other than the rows, and the launcher's arguments."""
    if isinstance(operand, QTensor):
        return operand._key, operand._views or operand._make_arguments()
    device = locate(what, operand)
    _, columns = check_matrix(what, operand.shape[-2:] if groups else operand.shape)
    return (device, operand.dtype, columns), (operand,)


def _list_arrays(operand: QTensor | Array) -> tuple[Array, ...]:
    """`read_operand` has brought a QTensor's up to date."""
    return operand._stored if isinstance(operand, QTensor) else (operand,)


def _trace(
    trace: Trace,
    weights: Sequence[QTensor | Array],
    epilogue: Callable[..., Any] | None,
    out_format: Format | str | None,
) -> tuple[int, Requantized | None]:
    """Run the epilogue. Return its result's step, and how that is quantized, if it is."""
    if epilogue is not None and not callable(epilogue):
        raise Error(f"epilogue is of type {type(epilogue).__name__}, but must be a function")
    steps = [Step("product", w.shape[-2], (), index) for index, w in enumerate(weights)]
    products = [Traced(trace, trace.add(step)) for step in steps]
    token = current.set(trace)
    try:
        result = products[0] if epilogue is None else epilogue(*products)
        if isinstance(result, Requantized):
            if out_format is not None:
                raise Error("out_format is given, but the epilogue quantizes its result already")
            return result.position, result
        if not isinstance(result, Traced):
            raise Error(
                f"the epilogue returns {type(result).__name__}, "
                "but must return one value that it computes from its arguments"
            )
        if out_format is None:
            return read_number("the epilogue's result", result), None
        ending: Any = quantize(result, out_format)
        return ending.position, ending
    except TypeError as error:
        # How Python and other libraries refuse a value that they do not know.
        raise Error(f"the epilogue cannot be traced: {error}") from error
    finally:
        current.reset(token)


def _specialize(trace: Trace, before: Specialization | None) -> Specialization:
    """Assume all that has held in every call so far. Each assumption can fail only once.

    Only literals start as constants. A variable can pass for one, by holding the very same object.
    """
    rows = trace.array_rows
    if before is None:
        # One row of a product that has only one may well be a residual, and grow with M.
        has_one_row = [count is None or count == 1 != trace.rows for count in rows]
        pairs = zip(trace.numbers, trace.are_literal, strict=True)
        constants = [number if is_literal else None for number, is_literal in pairs]
        return Specialization(tuple(constants), tuple(has_one_row))
    numbers = zip(before.constants, trace.numbers, strict=True)
    arrays = zip(before.has_one_row, rows, strict=True)
    return Specialization(
        tuple([old if old == new else None for old, new in numbers]),
        tuple([had_one and count in (None, 1) for had_one, count in arrays]),
    )


def _read_captures(trace: Trace, assumed: Specialization, device: Device) -> tuple[Any, ...]:
    """Return the launcher's arguments for the arrays, and then for the numbers that vary."""
    arguments = []
    for array, has_one_row in zip(trace.arrays, assumed.has_one_row, strict=True):
        if not has_one_row and array.shape[-2] != trace.rows:
            array = locate("an operand", array).broadcast(array, (trace.rows, array.shape[1]))
        arguments.append(array)
    pairs = zip(assumed.constants, trace.numbers, strict=True)
    if varying := b"".join([number for constant, number in pairs if constant is None]):
        arguments.append(device.constants(varying))
    return tuple(arguments)


def _make_plan(
    a: QTensor | Array,
    weights: Sequence[QTensor | Array],
    trace: Trace,
    assumed: Specialization,
    last: int,
    ending: Requantized | None,
    out: Array | None,
    options: Options,
    groups: Groups | None,
) -> Plan:
    device = find_device("a", a)
    function = GroupedFunction(groups, out is not None) if groups else EpilogueFunction("matmul")
    function.product_attributes = options.list_attributes()
    products = write_products(function, a, weights, options.quantize, WIDE["f32"], bool(groups))
    element = choose_result(options.out_dtype, out, device)
    result = function.epilogue(trace.steps, last, assumed, products, element)
    source, encoder = (
        finish_quantized(function, result, ending.options)
        if ending
        else (function.finish(result), None)
    )
    operands = [*OPERAND_NAMES, *[FIRST_RESULT] * bool(ending)]
    rules = describe_product(a, weights[0], options.quantize, options.target, groups)
    if ending or len(trace.steps) > 1:
        is_row_local = rules.is_row_local and not ending and all(assumed.has_one_row)
        rules = Rules(is_row_local)
        if not (ending or groups or isinstance(a, QTensor)):
            plain = options._replace(out_dtype=None, schedule=None)._asdict()
            steps = trace.steps[: last + 1]
            rules = rules._replace(decompose=decompose_epilogue(weights, steps, assumed, plain))
    launch = make_own_launcher(source, device, options.target, options.schedule, operands, rules)
    return Plan(launch, assumed, encoder)
