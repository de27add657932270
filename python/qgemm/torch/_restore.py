"""Fills a model from a checkpoint."""

import math
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .._native import Error
from .._ops.quantize import dequantize
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import to_torch
from ._sites import Site, check_shape

#: Activations get their scales in each call, and the attention cache is not quantized.
_UNNEEDED = re.compile(
    r"[._](input|activation|output|[qkv]|kv|prob)_(global_)?(scale|zero_point)(_ub)?$"
    r"|\._weight_act_\w+$"
)


class Restorer:
    """Matches a checkpoint's tensors with a model's. Nothing changes until `restore`."""

    def __init__(
        self, model: torch.nn.Module, checkpoint: Mapping[str, Any], sites: Iterable[Site]
    ) -> None:
        self._model = model
        state = model.state_dict(keep_vars=True)
        tensors = _match_names(checkpoint, state, getattr(model, "base_model_prefix", ""))
        #: The layers that are quantized in the checkpoint.
        self.stored = {site: found for site in sites if (found := site.take_stored(tensors))}
        for site in self.stored:
            for name in site.list_parameters():
                state.pop(name, None)

        # Tied weights are one object with several names, of which a checkpoint needs only one.
        self._names: dict[torch.Tensor, list[str]] = {}
        for name, tensor in state.items():
            self._names.setdefault(tensor, []).append(name)
        self._values = {old: _take(tensors, names, old) for old, names in self._names.items()}
        _report_unused(tensors, tuple(f"{name}." for site in self.stored for name in site.names))

    def restore(self, device: Any, untouched: set[str]) -> None:
        """Set all that is not in `stored`. Tensors named in `untouched` stay mapped as they are."""
        _make_buffers(self._model)
        while self._values:
            old, value = self._values.popitem()
            names = self._names.pop(old)
            new = _read(value)
            if not untouched.issuperset(names):
                new = new.to(device or ("cpu" if old.is_meta else old.device), old.dtype)
            if isinstance(old, torch.nn.Parameter):
                new = torch.nn.Parameter(new, old.requires_grad)
            for owner, _, attribute in (name.rpartition(".") for name in names):
                setattr(self._model.get_submodule(owner), attribute, new)


def _match_names(
    checkpoint: Mapping[str, Any], state: Mapping[str, Any], base: str
) -> dict[str, Any]:
    """A checkpoint of a model with a head serves the model without, and the other way round."""
    if not any(".block_sparse_moe." in name for name in state):
        # Mixtral's checkpoints have an older name for it.
        checkpoint = {k.replace(".block_sparse_moe.", ".mlp."): v for k, v in checkpoint.items()}
    choices = [
        dict(checkpoint),
        {f"{base}.{name}": tensor for name, tensor in checkpoint.items()},
        {name.removeprefix(f"{base}."): tensor for name, tensor in checkpoint.items()},
    ]
    return max(choices, key=lambda tensors: len(tensors.keys() & state.keys()))


def _take(tensors: dict[str, Any], names: list[str], old: torch.Tensor) -> Any:
    found = [(name, tensors.pop(name)) for name in names if name in tensors]
    if not found:
        raise Error(f"the model needs {names[0]}, which is not in the checkpoint")
    name, value = found[0]
    check_shape(name, value.shape, old.shape)
    for other_name, other in found[1:]:
        if not torch.equal(_read(value), _read(other)):
            raise Error(f"the model ties {name} to {other_name}, but the checkpoint's differ")
    return value


def _read(value: Any) -> torch.Tensor:
    return to_torch(dequantize(value) if isinstance(value, QTensor) else value, "cpu")


def _report_unused(tensors: Mapping[str, Any], layers: tuple[str, ...]) -> None:
    unused = [name for name in tensors if not _UNNEEDED.search(name)]
    for name in unused:
        if name.startswith(layers):
            raise Error(f"{name} is part of a quantized layer, but is not supported")
    if unused:
        text = f"qgemm: the model has no use for {len(unused)} of the tensors, such as {unused[0]}"
        warnings.warn(text, stacklevel=4)


def _make_buffers(model: torch.nn.Module) -> None:
    """Compute the buffers on ``meta`` that no checkpoint holds, such as rotary frequencies."""
    saved = model.state_dict(keep_vars=True).keys()
    blank = {
        name: torch.full_like(buffer, math.nan if buffer.is_floating_point() else 0, device="cpu")
        for name, buffer in model.named_buffers(remove_duplicate=False)
        if buffer.is_meta and name not in saved
    }
    if blank and not hasattr(model, "initialize_weights"):
        raise Error(f"the buffer {next(iter(blank))} is on meta, and no checkpoint holds it")
    for name, buffer in blank.items():
        owner, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(owner), attribute, buffer)
    if blank:
        model.initialize_weights()
    for name in blank:
        if model.get_buffer(name).isnan().any():
            raise Error(f"the buffer {name} was on meta, and the model does not compute it")
