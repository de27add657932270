"""The last step of a function that returns a `QTensor`, for `quantize` and for epilogues."""

import dataclasses
import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from .._arrays.devices import Array, Device
from .._arrays.stacks import view_as_stack
from .._checks import check_choice
from .._formats.format import Format, as_format
from .._formats.number_types import WIDE
from .._formats.scale_rules import RULES
from .._formats.storage import SCALE_LAYOUTS, Storage
from .._ir.builder import Function
from .._ir.operand import Matrix, Operand
from .._native import Error
from .._qtensor.tensor import QTensor, assemble
from .._qtensor.transfer import show_scales
from .._qtensor.validation import as_array, read_global_scale

_ROUNDINGS = ("nearest_even", "nearest_toward_zero")
_FLOAT32_TINY = float(np.finfo(np.float32).tiny)

#: The format, rule, rounding, whether a global scale is given, and the scales' layout. Unchecked.
Options = tuple[Format | str, str | None, str, bool, str]


class GlobalScale(NamedTuple):
    """A global scale that the caller gave."""

    array: Array
    #: The same memory, as the function's last argument.
    matrix: Array

    @staticmethod
    def check(value: Any) -> None:
        """Check a number."""
        if not _FLOAT32_TINY <= value < math.inf:
            raise Error(f"global_scale is {value}, but must be a positive, normal f32")

    @staticmethod
    def read(value: Array | float, device: Device) -> "GlobalScale":
        """Check a number or an array."""
        if isinstance(value, numbers.Real) and value < _FLOAT32_TINY:
            GlobalScale.check(value)
        array = as_array("global_scale", value, device)
        return GlobalScale(array, read_global_scale(array))


class Encoder(NamedTuple):
    """What the results of such a function mean."""

    format: Format
    storage: Storage

    def wrap(self, rows: int, results: tuple[Array, ...], given: GlobalScale | None) -> QTensor:
        """Return the results of one call as a `QTensor`. They may be stacks of matrices."""
        global_scale, stack = None, results[0].shape[:-2]
        if given:
            matrix = view_as_stack(given.array, given.matrix, *stack) if stack else given.matrix
            global_scale, results = given.array, (*results, matrix)
        elif self.storage.has_global_scale:
            global_scale = results[2].reshape(stack)
        shown = (results[0], show_scales(self.storage, results[1]), None, global_scale)
        return assemble(self.format, self.storage, rows, results, shown)


def check_options(options: Options) -> tuple[Format, str]:
    """Return the format, and the name of the rule that is to be used."""
    format, rule, rounding, is_global_given, scale_layout = options
    format = as_format(format)
    rule = format.rule if rule is None else check_choice("rule", rule, RULES)
    # This checks that the rule suits the format. The result keeps the format that was asked for.
    dataclasses.replace(format, rule=rule)
    if is_global_given and not RULES[rule].has_global_scale:
        raise Error(f"global_scale is given, but the rule {rule} of {format} has none")
    check_choice("rounding", rounding, _ROUNDINGS)
    check_choice("scale_layout", scale_layout, SCALE_LAYOUTS)
    return format, rule


def choose_encoder(options: Options, columns: int) -> Encoder:
    """Return what quantizing a matrix with that many columns gives."""
    format, rule = check_options(options)
    storage = Storage.quantized(format, columns)._replace(
        scale_layout=options[4],
        has_global_scale=RULES[rule].has_global_scale,
    )
    return Encoder(format, storage)


def store_quantized(function: Function, operand: Operand, has_global_scale: bool) -> list[Matrix]:
    """Return the arrays that hold what `Function.quantize` gave."""
    assert operand.scale
    results = [
        function.pack_data(operand.data, operand.storage),
        function.pack_scale(operand.scale, operand.storage.scale_layout),
    ]
    if operand.global_scale and has_global_scale:
        results.append(operand.global_scale)
    return results


def finish_quantized(function: Function, values: Matrix, options: Options) -> tuple[str, Encoder]:
    """Quantize `values`, and return the text of a function that gives the arrays."""
    _, _, rounding, is_global_given, _ = options
    assert values.shape[1] is not None
    encoder = choose_encoder(options, values.shape[1])
    given = function.argument("global_scale", (1, 1), WIDE["f32"].ir) if is_global_given else None
    result = function.quantize(values, encoder.storage, check_options(options)[1], rounding, given)
    return function.finish(*store_quantized(function, result, not given)), encoder
