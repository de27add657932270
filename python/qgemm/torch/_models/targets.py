"""The modules that have a quantized counterpart, and how each turns into it.

A module changes its class in place, so hooks, wrappers and references to it stay valid.
"""

import abc
import copy
import functools
import types
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS
from transformers.pytorch_utils import Conv1D

from ..._native import Error
from .._experts import Activation, BatchedExperts, Experts
from .._layers import Linear
from .._weight import Weight
from .config import METHOD
from .fusion import name_activation, name_gating

#: Subclasses of `torch.nn.Linear` that compute the same. Any other may do anything.
_PLAIN_SUBCLASSES = ("FalconLinear",)


class Target(abc.ABC):
    """One such module."""

    #: The parameters that are quantized.
    parameters: tuple[str, ...]
    #: Whether they have K before N.
    is_transposed: bool
    #: The one whose two halves may be quantized separately.
    halved: str | None = None

    def __init__(self, module: torch.nn.Module, names: list[str]) -> None:
        self.module = module
        #: A model may hold one module in several places.
        self.names = names

    def list_keys(self, parameter: str) -> list[str]:
        """Return the names that a parameter has in the model."""
        return [f"{name}.{parameter}".removeprefix(".") for name in self.names]

    def find_bias(self, parameter: str) -> torch.nn.Parameter | None:
        """Return the bias that goes with a parameter."""
        name = "bias" if parameter == "weight" else f"{parameter}_bias"
        return self.module._parameters.get(name)

    def install(self, weights: Mapping[str, Sequence[Weight]]) -> None:
        """Replace the parameters."""
        for parameter in self.parameters:
            del self.module._parameters[parameter]
            if (bias := self.find_bias(parameter)) is not None:
                bias.requires_grad_(False)
        self._change_class(weights)
        self.module.train(self.module.training)

    @abc.abstractmethod
    def _change_class(self, weights: Mapping[str, Sequence[Weight]]) -> None: ...


class _LinearTarget(Target):
    parameters = ("weight",)

    def __init__(self, module: torch.nn.Module, names: list[str]) -> None:
        super().__init__(module, names)
        self.is_transposed = isinstance(module, Conv1D)

    def _change_class(self, weights: Mapping[str, Sequence[Weight]]) -> None:
        self.module.__class__ = Linear
        self.module.set_up(*weights["weight"])
        # A wrapper may hold the old `forward`, which reads `weight`.
        if self.is_transposed and "forward" in vars(self.module):
            self.module.shows_transposed = True


class _ExpertsTarget(Target):
    """Experts that implement the interface of `transformers`."""

    def __init__(self, module: torch.nn.Module, names: list[str]) -> None:
        super().__init__(module, names)
        self.parameters = ("gate_up_proj" if module.has_gate else "up_proj", "down_proj")
        self.is_transposed = module.is_transposed
        if module.has_gate and getattr(module, "is_concatenated", True):
            self.halved = "gate_up_proj"

    def _change_class(self, weights: Mapping[str, Sequence[Weight]]) -> None:
        module = self.module
        # It shares the module's children and parameters, and keeps the methods of its class.
        original = copy.copy(module)
        vars(original).pop("forward", None)
        activation: Activation
        if module.has_gate:
            is_learned = any(not name.endswith("_bias") for name in module.state_dict())
            name = None if is_learned else name_gating(original._apply_gate)
            activation = name or original._apply_gate
        else:
            activation = functools.partial(module.act_fn)
        module.__class__ = Experts
        module.set_up(
            weights[self.parameters[0]], *weights["down_proj"], activation, module.has_gate
        )
        if getattr(module, "has_post_expert_norm", False):
            module.post_norm = original._apply_post_expert_norm
        # A wrapper may hold the old `forward`, which dispatches on this.
        module.config = types.SimpleNamespace(_experts_implementation=METHOD)


def _run_experts(module: torch.nn.Module, *arguments: Any, **named: Any) -> torch.Tensor:
    if not isinstance(module, Experts):
        raise Error(f"the experts implementation {METHOD!r} needs experts that qgemm has quantized")
    return type(module).forward(module, *arguments, **named)


ALL_EXPERTS_FUNCTIONS.register(METHOD, _run_experts)


class BatchedExpertsTarget(Target):
    """Llama 4's experts."""

    parameters = ("gate_up_proj", "down_proj")
    is_transposed = True
    halved = "gate_up_proj"

    def _change_class(self, weights: Mapping[str, Sequence[Weight]]) -> None:
        module = self.module
        module.__class__ = BatchedExperts
        activation = name_activation(module.act_fn)
        module.set_up(weights["gate_up_proj"], *weights["down_proj"], activation, True)


def _classify(module: torch.nn.Module) -> type[Target] | None:
    kind = type(module)
    if kind in (torch.nn.Linear, Conv1D) or kind.__name__ in _PLAIN_SUBCLASSES:
        return _LinearTarget
    if kind.__name__ == "Llama4TextExperts" and name_activation(module.act_fn):
        return BatchedExpertsTarget
    is_experts = hasattr(module, "has_gate") and hasattr(module, "is_transposed")
    return _ExpertsTarget if is_experts else None


def find_targets(model: torch.nn.Module) -> list[Target]:
    """Return the model's modules that can be quantized."""
    names: dict[torch.nn.Module, list[str]] = {}
    for name, module in model.named_modules(remove_duplicate=False):
        names.setdefault(module, []).append(name)
    targets = [kind(module, names[module]) for module in names if (kind := _classify(module))]
    # Pruning and weight norm compute the weight from other parameters.
    return [
        target
        for target in targets
        if all(target.module._parameters.get(name) is not None for name in target.parameters)
    ]
