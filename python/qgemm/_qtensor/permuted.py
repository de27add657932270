"""Weights whose groups are not runs of columns, as GPTQ's ``desc_act`` leaves them."""

from typing import Any

from .._arrays.devices import Array, check_together, locate
from .._checks import check_matrix
from .._native import Error
from .tensor import QTensor


class PermutedQTensor(QTensor):
    """A matrix whose column ``order[j]`` is column ``j`` of `sorted`.

    Kernels only see `sorted`. A product puts the activations' columns in the same order first.
    A stack has an order for each matrix.
    """

    def __init__(self, sorted: QTensor, order: Array) -> None:
        self._set(sorted.format, sorted._storage, sorted.shape[-2], sorted._arrays, sorted._given)
        self.sorted, self.order = sorted, order

    def __getitem__(self, index: int) -> QTensor:
        return PermutedQTensor(self.sorted[index], self.order[index])

    @property
    def nbytes(self) -> int:
        """The memory that its arrays take, with the order."""
        return self.sorted.nbytes + int(self.order.nbytes)

    def _make_arguments(self) -> tuple[Any, ...]:
        raise Error("weights with permuted columns can only be the one `w` of matmul")

    def sort(self, a: QTensor | Array) -> Array:
        """Return the activations that `sorted` is to be multiplied by."""
        if isinstance(a, QTensor):
            raise Error("w has permuted columns, so a must not be quantized yet: pass quantize=")
        check_together("a", locate("a", a), "w", self._device)
        if check_matrix("a", a.shape)[1] != self.shape[1]:
            raise Error(f"a has shape {tuple(a.shape)}, but w has {self.shape[1]} columns")
        return a[:, self.order]

    def unsort(self, values: Array) -> Array:
        """Return the values of `sorted` in this matrix's order."""
        return values[:, self.order.argsort()]

    def __reduce__(self) -> tuple[Any, ...]:
        return PermutedQTensor, (self.sorted, self.order)
