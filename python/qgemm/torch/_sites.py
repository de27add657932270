"""The modules of a model that have a quantized counterpart."""

import abc
from collections.abc import Mapping
from typing import Any

import torch

from .._formats.format import Format
from .._formats.number_types import find_wide
from .._native import Error
from .._ops.quantize import quantize
from .._qtensor.tensor import QTensor
from ._layers import Linear
from ._weight import Activations


class Site(abc.ABC):
    """One such module. It keeps no reference to the module once that is replaced."""

    #: The parameters that are quantized.
    parameters: tuple[str, ...]
    #: Whether they have K before N.
    is_transposed = False

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        self._model = model
        #: A model may hold one module in several places.
        self.names = names

    @property
    def module(self) -> torch.nn.Module:
        """The module that is there now."""
        return self._model.get_submodule(self.names[0])

    def list_parameters(self) -> list[str]:
        """Return the names that `parameters` have in the model."""
        return [f"{name}.{parameter}" for name in self.names for parameter in self.parameters]

    def find_device(self) -> torch.device:
        """Return where its counterpart goes by default."""
        devices = (each.device for each in self.module.parameters() if not each.is_meta)
        return next(devices, torch.device("cpu"))

    def read(self, parameter: str) -> torch.Tensor:
        """Return a parameter, with K as its last axis."""
        values = getattr(self.module, parameter, None)
        if values is None:
            raise Error(f"it has no {parameter}, so another library may have quantized it")
        return values.detach().mT if self.is_transposed else values.detach()

    def check_values(self) -> None:
        """Check that `quantize` can be called."""
        for parameter in self.parameters:
            values = self.read(parameter)
            find_wide(f"the dtype of its {parameter}", values.dtype)
            if values.device.type not in ("cpu", "cuda"):
                raise Error(f"its {parameter} is on {values.device}, but must be on cpu or cuda")

    def quantize(self, format: Format, device: Any) -> dict[str, QTensor]:
        """Return the weights that `build` takes."""
        return {name: quantize(self.read(name).to(device), format) for name in self.parameters}

    @abc.abstractmethod
    def take_stored(self, tensors: dict[str, Any]) -> dict[str, QTensor]:
        """Take the same out of a checkpoint, or nothing if they are not quantized there."""

    @abc.abstractmethod
    def build(self, weights: Mapping[str, QTensor], activations: Activations) -> torch.nn.Module:
        """Return the counterpart."""

    def replace(self, module: torch.nn.Module) -> None:
        """Put a module in each of its places."""
        module.train(self.module.training)
        for name in self.names:
            self._model.set_submodule(name, module)


def check_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    """Check a checkpoint's tensor against the model's."""
    if tuple(found) != tuple(wanted):
        raise Error(f"{name} has shape {tuple(found)}, but the model needs {tuple(wanted)}")


class LinearSite(Site):
    """A `torch.nn.Linear`."""

    parameters = ("weight",)

    def take_stored(self, tensors: dict[str, Any]) -> dict[str, QTensor]:
        found = {}
        for name in self.list_parameters():
            if isinstance(tensors.get(name), QTensor):
                check_shape(name, tensors[name].shape, self.read("weight").shape)
                found["weight"] = tensors.pop(name)
        return found

    def build(self, weights: Mapping[str, QTensor], activations: Activations) -> torch.nn.Module:
        return Linear(weights["weight"], self.module.bias, activations=activations)


class Conv1DSite(LinearSite):
    """GPT-2's linear layer."""

    is_transposed = True
