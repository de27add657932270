"""Notices writes to the PyTorch tensors that a trace has read."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .._native import Error


def _refuse() -> NoReturn:
    raise Error(
        "the epilogue changes a tensor that the kernel has yet to read; "
        "compute a new tensor instead, as in s = s * 2"
    )


def _describe(tensors: Sequence[torch.Tensor]) -> list[tuple[int, int]]:
    """Return what changes without an op: by ``.data =``, or by another library's kernel."""
    try:
        return [(each.data_ptr(), 0 if each.is_inference() else each._version) for each in tensors]
    except RuntimeError as error:
        raise Error(f"a tensor is not a plain strided one, as under torch.func: {error}") from error


def _is_shared(tensor: torch.Tensor) -> bool:
    """PyTorch fixes the size of any storage that it has taken from NumPy or given to it."""
    return not tensor.untyped_storage().resizable()


class WriteGuard(TorchDispatchMode):
    """Sees this thread's ops from when it is made until `finish`.

    Version counters alone would miss writes through ``.data``, and inference tensors have none.
    """

    def __init__(self) -> None:
        self._watched: list[torch.Tensor] = []
        self._seen: list[tuple[int, int]] = []
        self._private_on_host: list[torch.Tensor] = []
        # `__enter__` would also set flags of the whole process, for `torch.compile`.
        torch._C._push_on_torch_dispatch_stack(self)

    def watch(self, tensors: Sequence[torch.Tensor]) -> None:
        """Add tensors."""
        self._seen += _describe(tensors)
        self._watched += tensors

    def watch_held(self, tensor: torch.Tensor) -> bool:
        """Add a tensor. Return False if NumPy may share its memory, and so write to it unseen."""
        self.watch((tensor,))
        if not tensor.is_cpu:
            return True
        if _is_shared(tensor):
            return False
        self._private_on_host.append(tensor)
        return True

    def finish(self, check: bool) -> None:
        """Stop watching."""
        torch._C._pop_torch_dispatch_stack(None)
        if check and (
            _describe(self._watched) != self._seen or any(map(_is_shared, self._private_on_host))
        ):
            _refuse()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # The default imports Dynamo, which takes seconds.
        return False

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, schema = kwargs or {}, op._schema
        if schema.is_mutable:
            given = dict(zip((each.name for each in schema.arguments), args, strict=False)) | kwargs
            written = [given.get(each.name) for each in schema.arguments if each.is_write]
            for tensor in tree_leaves(written):
                if tensor is not None and self._is_watched(tensor):
                    _refuse()
        return op(*args, **kwargs)

    def _is_watched(self, tensor: torch.Tensor) -> bool:
        return any(torch._C._is_alias_of(tensor, each) for each in self._watched)
