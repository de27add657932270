"""`scaled_mm`."""

from typing import Any

import torch
from torch import Tensor

from .._checks import check_choice
from .._formats.format import Block, Format
from .._formats.number_types import ELEMENTS, name_dtype
from .._formats.storage import ceil_divide
from .._native import Error
from .._ops.matmul import matmul
from .._qtensor.tensor import QTensor
from ._library import define_op, may_differentiate

_FP8 = {
    getattr(torch, kind.dtype): name for name, kind in ELEMENTS.items() if "float8" in kind.dtype
}
_BLOCK = 128


def _wrap(what: str, data: Tensor, scale: Tensor) -> QTensor:
    """Tell the blocks by the grid. Where two forms have one grid, they have one meaning."""
    check_choice(f"the dtype of the scale of {what}", name_dtype(scale.dtype), ["float32"])
    rows, columns = data.shape
    steps = ceil_divide(columns, _BLOCK)
    forms: dict[tuple[int, ...], Block] = {
        (ceil_divide(rows, _BLOCK), steps): (_BLOCK, _BLOCK),
        (rows, steps): (1, _BLOCK),
        (rows, 1): (1, None),
        (1, 1): (None, None),
    }
    grid = (1, 1) if scale.numel() == 1 else tuple(scale.shape)
    if grid not in forms:
        found, *wanted = (shape[:: -1 if what == "mat2" else 1] for shape in (grid, *forms))
        raise Error(f"the scale of {what} has shape {found}, but must have one of {wanted}")
    return QTensor(data, scale, Format(_FP8[data.dtype], forms[grid]))


def _fake(a: Tensor, _: torch.dtype, b: Tensor, *rest: Any) -> Tensor:
    return a.new_empty((a.shape[0], b.shape[1]), dtype=rest[-1])


# It takes bytes, since `opcheck` cannot compare FP8 tensors.
@define_op(_fake)
def _scaled_mm(
    a: Tensor,
    a_dtype: torch.dtype,
    b: Tensor,
    b_dtype: torch.dtype,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None,
    history: list[Tensor],
    dtype: torch.dtype,
) -> Tensor:
    lhs = _wrap("input", a.view(a_dtype), scale_a)
    rhs = _wrap("mat2", b.view(b_dtype).T, scale_b.T if scale_b.ndim == 2 else scale_b)
    epilogue = None if bias is None else lambda product: product + bias.reshape(-1)
    if dtype not in _FP8:
        return matmul(lhs, rhs, epilogue=epilogue, out_dtype=dtype)
    largest = torch.finfo(dtype).max
    return matmul(lhs, rhs, epilogue=epilogue).clamp_(-largest, largest).to(dtype)


def _check_operands(input: Tensor, mat2: Tensor, bias: Tensor | None) -> None:
    if input.ndim != 2 or mat2.ndim != 2 or input.shape[1] != mat2.shape[0]:
        shapes = f"{tuple(input.shape)} and {tuple(mat2.shape)}"
        raise Error(f"input and mat2 have shapes {shapes}, but must be (M, K) and (K, N)")
    if input.dtype not in _FP8 or mat2.dtype not in _FP8:
        raise Error(f"input and mat2 hold {input.dtype} and {mat2.dtype}, but must hold FP8")
    if bias is not None and bias.numel() != mat2.shape[1]:
        raise Error(f"bias has shape {tuple(bias.shape)}, but must have {mat2.shape[1]} elements")


def scaled_mm(
    input: Tensor,
    mat2: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Stand in for `torch._scaled_mm` on FP8 with f32 scales, at any M, N and K.

    Args:
        input: Of shape ``(M, K)``.
        mat2: Of shape ``(K, N)``. It is copied unless it is column-major.
        scale_a: One element, or of shape ``(M, 1)``, ``(M, K/128)`` or ``(M/128, K/128)``, where
            the divisions round up.
        scale_b: One element, or of shape ``(1, N)``, ``(K/128, N)`` or ``(K/128, N/128)``.
        bias: Of shape ``(N,)``.
        scale_result: PyTorch reads it only for an FP8 result, for which it must be None here.
        out_dtype: The default is the dtype of `input`. An FP8 result saturates.
        use_fast_accum: It has no effect: sums are always kept in f32.
        out: A tensor to copy the result to, and to return.
    """
    _check_operands(input, mat2, bias)
    dtype = out_dtype or (input if out is None else out).dtype
    if scale_result is not None and dtype in _FP8:
        raise Error("scale_result is not supported: fold it into scale_a")
    a, b = input.view(torch.uint8), mat2.view(torch.uint8)
    # Bytes have no gradient, so empty slices tell autograd what the result depends on.
    history = [each[:0].float() for each in (input, mat2)] if may_differentiate() else []
    result = _scaled_mm(a, input.dtype, b, mat2.dtype, scale_a, scale_b, bias, history, dtype)
    if out is not None and (out.shape, out.dtype) != (result.shape, dtype):
        wanted = f"{dtype} of shape {tuple(result.shape)}"
        raise Error(f"out is {out.dtype} of shape {tuple(out.shape)}, but must be {wanted}")
    return result if out is None else out.copy_(result)
