"""A tensor that refuses writes, which PyTorch itself does not offer."""

import copy
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from .._native import Error


class ReadOnlyTensor(torch.Tensor):
    """A throwaway copy of values, so it is enough to notice a write once it has been made.

    Its views are read-only too. Anything else that is computed from it is a plain tensor.
    """

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            own = [each for each in tree_leaves((args, kwargs)) if isinstance(each, cls)]
            versions = [each._version for each in own]
            result = function(*args, **kwargs or {})
            if versions != [each._version for each in own]:
                raise Error("the scales and zero points of a prepacked QTensor are read-only")

            def freeze_view(value: Any) -> Any:
                if isinstance(value, np.ndarray):
                    value.flags.writeable = False
                if type(value) is torch.Tensor and any(_is_alias(value, each) for each in own):
                    return value.as_subclass(cls)
                return value

            return result if isinstance(result, torch.Size) else tree_map(freeze_view, result)

    def __deepcopy__(self, memo: Any) -> Any:
        return copy.deepcopy(self.clone(), memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.clone().__reduce_ex__(protocol)


def _is_alias(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    return bool(torch._C._is_alias_of(tensor, other))


def freeze(tensor: torch.Tensor) -> torch.Tensor:
    """Return a read-only copy."""
    # A tensor that is made in inference mode does not count its writes.
    with torch.inference_mode(False):
        return tensor.clone().as_subclass(ReadOnlyTensor)
