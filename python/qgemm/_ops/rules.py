"""What JAX's transformations may do with a product."""

from collections.abc import Callable, Sequence
from typing import Any

from .._arrays.devices import Array
from .._formats.format import Format, as_format
from .._formats.scale_rules import RULES
from .._ir.epilogue import Specialization
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import rebuild
from .._runtime.programs import Rules
from .._tracing.trace import Groups, Step
from .operands import find_storage


def has_local_scales(format: Format | str | None) -> bool:
    """Whether each row is quantized by itself, if at all."""
    format = None if format is None else as_format(format)
    return format is None or (format.block[0] == 1 and not RULES[format.rule].has_global_scale)


def describe_product(
    a: QTensor | Array,
    w: QTensor | Array,
    quantize: Format | str | None,
    target: str,
    groups: Groups | None = None,
) -> Rules:
    """Return the rules of a product without an epilogue. They keep no array alive."""
    if isinstance(a, QTensor):
        return Rules()
    format = w.format if isinstance(w, QTensor) else None
    storage, rows, dtype = find_storage("w", w), w.shape[-2], a.dtype
    names = [groups.name] if groups else []

    def differentiate(gradient: Array, others: Sequence[Array]) -> Array:
        # It imports the products, which import this module.
        from .input_gradient import input_gradient

        bounds, arrays = dict(zip(names, others, strict=False)), others[len(names) :]
        weight = rebuild(format, storage, rows, arrays, None) if format else arrays[0]
        return input_gradient(gradient, weight, out_dtype=dtype, target=target, **bounds)

    return Rules(not groups and has_local_scales(quantize), differentiate, len(names))


def decompose_epilogue(
    weights: Sequence[QTensor | Array],
    steps: Sequence[Step],
    assumed: Specialization,
    options: dict[str, Any],
) -> Callable[[Sequence[Array]], Array]:
    """Return `Rules.decompose` for a floating-point `a`, given the options of a plain `matmul`."""
    forms = [
        (w.format, w._storage, w.shape[0], len(w._arrays)) if isinstance(w, QTensor) else None
        for w in weights
    ]

    def decompose(arguments: Sequence[Array]) -> Array:
        # The first needs JAX, and the second imports this module.
        from ..jax._epilogue import evaluate
        from .matmul import matmul

        (a, *rest), products = arguments, []
        for form in forms:
            count = form[3] if form else 1
            weight = rebuild(*form[:3], rest[:count], None) if form else rest[0]
            products.append(matmul(a, weight, **options))
            del rest[:count]
        return evaluate(steps, assumed, products, rest)

    return decompose
