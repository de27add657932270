"""The products that the CPU benchmark times."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import qgemm as qg
from common import Shape, check_product

Array = Any
#: A call for each copy of the weights.
Calls = list[Callable[[], object]]


class Kind(NamedTuple):
    """The formats of a product. Activations without one stay f32."""

    activations: qg.Format | str | None
    weights: qg.Format | str
    #: The types of ggml's that it is compared with.
    ggml: tuple[str, ...] = ()


_BLOCKS = qg.Format("int8", (1, 32))
_LONG_BLOCKS = qg.Format("int8", (1, 256))
_INT4 = qg.Format("int4", (1, 32), "f16")
KINDS = {
    "ternary": Kind("int8_row", qg.Format.preset("ternary", block="row"), ("tq2_0",)),
    "int4": Kind(_BLOCKS, _INT4, ("q4_0",)),
    # Some builds of ggml repack only the first of these.
    "mxfp4": Kind(_BLOCKS, "mxfp4", ("q4_0", "mxfp4")),
    "nvfp4": Kind(_BLOCKS, "nvfp4"),
    "int8": Kind(_BLOCKS, qg.Format("int8", (1, 32), "f16"), ("q8_0",)),
    "q4_k": Kind(_LONG_BLOCKS, "q4_k", ("q4_K",)),
    "q6_k": Kind(_LONG_BLOCKS, "q6_k", ("q6_K",)),
    "fp8": Kind("fp8_1x128", "fp8_128x128"),
    "mxfp6": Kind("mxfp8", "mxfp6_e2m3"),
    "int4_f32": Kind(None, _INT4),
    "fp8_f32": Kind(None, "fp8_128x128"),
}


@functools.lru_cache(maxsize=1)
def _make_weights(kind: Kind, n: int, k: int) -> tuple[qg.QTensor, Array]:
    w = qg.quantize(np.random.default_rng(0).standard_normal((n, k), np.float32), kind.weights)
    return w, qg.dequantize(w, target="reference")


class Problem:
    """The operands of one shape, and the right answer."""

    def __init__(self, shape: Shape, kind: Kind) -> None:
        self.shape, self.kind = shape, kind
        self.w, self.w_values = _make_weights(kind, shape.n, shape.k)
        self.x = a = np.random.default_rng(1).standard_normal((shape.m, shape.k), np.float32)
        if kind.activations:
            a = qg.dequantize(qg.quantize(a, kind.activations, target="reference"))
        self._exact = a.astype(np.float64) @ self.w_values.astype(np.float64).T
        # The bound is stated for K up to 2048, and grows with the length of the sum.
        self._tolerance = 2**-18 * max(1, shape.k / 2048)
        self._bound = self._tolerance * (np.abs(a) @ np.abs(self.w_values).T)

    def check(self, result: Array) -> None:
        """Raise `WrongResultError` unless `result` is right."""
        check_product(result.astype(np.float64), self._exact, self._bound, self._tolerance)
