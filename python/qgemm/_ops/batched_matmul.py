"""`grouped_matmul` on a list of independent problems."""

from collections.abc import Sequence
from typing import Any

from .._arrays.devices import Array, check_together
from .._formats.format import as_format
from .._formats.storage import Storage
from .._ir.builder import Function
from .._ir.operand import Matrix, Operand
from .._native import MAX_PROBLEMS, Error
from .._qtensor.tensor import QTensor
from .._runtime.cache import kernels
from .._runtime.programs import make_own_launcher
from .fused_matmul import Options, read_operand
from .operands import check_shapes, choose_result, find_device, find_storage

Problem = tuple[QTensor | Array, QTensor | Array]


def multiply_each(lhs: Sequence[Any], rhs: object, options: Options) -> list[Array]:
    """Return the product of each pair."""
    if not isinstance(rhs, list) or len(rhs) != len(lhs):
        raise Error(f"a is a list of {len(lhs)}, so experts must be one too")
    problems, results = list(zip(lhs, rhs, strict=True)), []
    for number, (a, w) in enumerate(problems):
        for what, operand in (f"a[{number}]", a), (f"experts[{number}]", w):
            check_together(what, find_device(what, operand), "a[0]", find_device("a[0]", lhs[0]))
        try:
            check_shapes(a, w)
        except Error as error:
            raise Error(f"in problem {number}, {error}") from None
    for first in range(0, len(problems), MAX_PROBLEMS):
        results += _launch(problems[first : first + MAX_PROBLEMS], options)
    return results


def _launch(problems: Sequence[Problem], options: Options) -> list[Array]:
    parts: list[object] = ["batched_matmul", options]
    arguments: list[Any] = []
    for a, w in problems:
        (a_key, a_views), (w_key, w_views) = read_operand("a", a), read_operand("w", w)
        parts += (a_key, w_key, w.shape)
        arguments += (*a_views, *w_views)
    key = tuple(parts)
    try:
        launch = kernels[key]
    except (KeyError, TypeError):
        device, source = find_device("a", problems[0][0]), _write_batch(problems, options)
        names = [f"{side}{number}" for side in "aw" for number in range(len(problems))]
        launch = kernels.add(
            key, make_own_launcher(source, device, options.target, options.schedule, names)
        )
    results = launch(tuple(arguments))
    return list(results) if len(problems) > 1 else [results]


def _generalize(what: str, operands: Sequence[Operand], region: Function) -> Operand:
    """Add the region's arguments for one side, with a size dynamic wherever problems differ."""

    def describe(operand: Operand) -> object:
        storage = operand.storage
        elements = [matrix.element for matrix in operand.list_matrices()]
        codes = (storage.encoding, storage.constant_zero, storage.table)
        extras = [extra._replace(packed=None) for extra in storage.extras]
        return storage.list_names(), elements, codes, extras, storage.block, storage.origin

    for number, operand in enumerate(operands):
        if describe(operand) != describe(operands[0]):
            raise Error(
                f"{what}[{number}] has another format than {what}[0], but one launch has one"
            )

    def declare(name: str, *matrices: Matrix) -> Matrix:
        sizes = zip(*(matrix.shape for matrix in matrices), strict=True)
        shape = tuple(each[0] if len(set(each)) == 1 else None for each in sizes)
        return region.argument(f"{what}.{name}", shape, matrices[0].element)

    are_bounded = all(operand.storage.has_bounded_scales for operand in operands)
    storage = operands[0].storage._replace(has_bounded_scales=are_bounded)
    names = storage.list_names() if storage.scale else ["data"]
    columns = zip(names, *(operand.list_matrices() for operand in operands), strict=True)
    declared = {name: declare(name, *matrices) for name, *matrices in columns}
    extras = tuple(declared.pop(extra.name) for extra in storage.extras)
    return Operand(storage, extras=extras, is_transposed=False, **declared)


def _write_batch(problems: Sequence[Problem], options: Options) -> str:
    """Operands are unpacked outside the region, where their sizes are known."""
    function, region = Function("batched_matmul"), Function("region", prefix="v")
    region.product_attributes = options.list_attributes()
    pairs = [
        (
            function.operand(f"a{number}", find_storage("a", a)),
            function.operand(f"w{number}", find_storage("w", w), w.shape[0]),
        )
        for number, (a, w) in enumerate(problems)
    ]
    lhs = _generalize("a", [a for a, _ in pairs], region)
    rhs = _generalize("experts", [w for _, w in pairs], region)
    if options.quantize is not None:
        if lhs.scale:
            raise Error("quantize is given, but a is quantized already")
        format = as_format(options.quantize)
        lhs = region.quantize(
            lhs.data, Storage.quantized(format, lhs.data.shape[1] or 0), format.rule
        )
    element = choose_result(options.out_dtype, None, find_device("a", problems[0][0]))
    product = region.matmul(lhs, rhs, element)

    inputs = [matrix for pair in pairs for side in pair for matrix in side.list_matrices()]
    shapes = [(a.data.shape[0], w.data.shape[0]) for a, w in pairs]
    return function.finish(*function.add_batch(region, inputs, product, shapes))
