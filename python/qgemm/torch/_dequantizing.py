"""Quantized weights that pass for floating-point tensors."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_map_only

from .._native import Error


def refuse_write() -> NoReturn:
    """Raise the error for a write that could not reach the quantized weights."""
    raise Error("a quantized weight cannot be changed in place: assign a tensor to `layer.weight`")


class DequantizingTensor(torch.Tensor):
    """A read-only tensor with no memory, whose values are computed for each op that needs them."""

    # It keeps `transformers` from initializing the weights anew.
    _is_hf_initialized = True

    @classmethod
    def make(cls, shape: Any, dtype: torch.dtype, device: Any, strides: Any = None) -> Any:
        """Return an instance without attributes."""
        return torch.Tensor._make_wrapper_subclass(cls, shape, strides, dtype=dtype, device=device)

    def materialize(self) -> torch.Tensor:
        """Return the values."""
        raise NotImplementedError

    def _wrap_view(self, view: torch.Tensor) -> torch.Tensor:
        """A write to a view of the values would be lost, so views are read-only too."""
        with torch.inference_mode(self.is_inference()):
            wrapper = _View.make(view.shape, view.dtype, view.device, view.stride())
        wrapper.view_values = view
        return wrapper

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in (torch.Tensor.numpy, torch.Tensor.tolist, torch.Tensor.__array__):
            args = (args[0].materialize(), *args[1:])
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Only in inference mode does an op arrive that may or may not return a view.
        if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        parameters = func._schema.arguments
        given = dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
        for parameter in parameters:
            if parameter.alias_info and parameter.alias_info.is_write:
                tree_map_only(DequantizingTensor, lambda _: refuse_write(), given[parameter.name])
        values, named = tree_map_only(DequantizingTensor, lambda t: t.materialize(), (args, kwargs))
        result = func(*values, **named)
        is_view = func.is_view and isinstance(args[0], DequantizingTensor)
        return tree_map_only(torch.Tensor, args[0]._wrap_view, result) if is_view else result

    def __repr__(self, *, tensor_contents: Any = None) -> str:
        return f"<quantized weight {tuple(self.shape)}, as {self.dtype} on {self.device}>"


class _View(DequantizingTensor):
    view_values: torch.Tensor

    def materialize(self) -> torch.Tensor:
        return self.view_values

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.view_values.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return self.view_values.clone()
