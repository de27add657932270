"""`transformers`' experts. They hold all their weights in two tensors, unlike most checkpoints."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .._checkpoint._tensors import naming
from .._native import Error
from .._ops.relayout import stack_tensors
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import to_torch
from ._experts import Experts
from ._fuse import FUNCTIONS, make_probe
from ._ops import GPT_OSS
from ._sites import Site, check_shape
from ._weight import Activations

#: What a checkpoint may call each expert's layer.
_NAMES = {"gate_proj": "w1", "up_proj": "w3", "down_proj": "w2"}


def is_experts(module: torch.nn.Module) -> bool:
    """Whether `transformers` would run it as gated experts, with nothing else in between."""
    if not getattr(module, "has_gate", False) or getattr(module, "has_post_expert_norm", False):
        return False
    names = {name.removesuffix("_bias") for name, _ in module.named_parameters()}
    return names == {"gate_up_proj", "down_proj"}


class ExpertsSite(Site):
    """A module for which `is_experts` holds."""

    parameters = ("gate_up_proj", "down_proj")

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__(model, names)
        self.is_transposed = self.module.is_transposed

    def take_stored(self, tensors: dict[str, Any]) -> dict[str, QTensor]:
        prefix = self.names[0]
        count, rows, columns = self.read("gate_up_proj").shape
        shapes = {name: self.read(name).shape for name in self.parameters}
        shapes |= dict.fromkeys(["gate_proj", "up_proj"], (count, rows // 2, columns))
        found = {}
        for name, shape in shapes.items():
            key = f"{prefix}.{name}.weight"
            with naming(f"{prefix}.{name}"):
                weight = tensors.pop(key) if key in tensors else self._stack(tensors, name, shape)
            if weight is not None:
                check_shape(key, weight.shape, shape)
                found[name] = weight

        quantized = {name for name, weight in found.items() if isinstance(weight, QTensor)}
        if quantized == found.keys() and quantized in ({*self.parameters}, {*_NAMES}):
            return found
        if not quantized and found.keys() == _NAMES.keys() and not self.is_transposed:
            tensors[f"{prefix}.gate_up_proj"] = torch.cat([found["gate_proj"], found["up_proj"]], 1)
            tensors[f"{prefix}.down_proj"] = found["down_proj"]
        elif found:
            raise Error(
                f"{prefix} has {list(found)} in the checkpoint, quantized: {list(quantized)}"
            )
        return {}

    def _stack(self, tensors: dict[str, Any], name: str, shape: tuple[int, ...]) -> Any:
        """Take out each expert's own layer, if the checkpoint has them so."""
        for stored in (name, _NAMES.get(name)):
            keys = [f"{self.names[0]}.{expert}.{stored}.weight" for expert in range(shape[0])]
            if not any(key in tensors for key in keys):
                continue
            for key in keys:
                if key not in tensors:
                    raise Error(f"the model needs {key}, which is not in the checkpoint")
                check_shape(key, tensors[key].shape, shape[1:])
            parts = [tensors.pop(key) for key in keys]
            if any(isinstance(part, QTensor) for part in parts):
                return stack_tensors(parts)
            return torch.stack([to_torch(part, "cpu") for part in parts])
        return None

    def build(self, weights: Mapping[str, QTensor], activations: Activations) -> torch.nn.Module:
        module = self.module
        experts = Experts(
            weights.get("gate_up_proj") or (weights["gate_proj"], weights["up_proj"]),
            weights["down_proj"],
            getattr(module, "gate_up_proj_bias", None),
            getattr(module, "down_proj_bias", None),
            activation=_name_gating(module._apply_gate) or module._apply_gate,
            activations=activations,
        )
        # Its method may live on in the new module.
        module._parameters.clear()
        return experts


def _name_gating(gating: Callable[[torch.Tensor], torch.Tensor]) -> str | None:
    g = make_probe()
    u = g.roll(len(g) // 3)
    clamped = g.clamp(max=7)
    gpt_oss = clamped * torch.sigmoid(1.702 * clamped) * (u.clamp(-7, 7) + 1)
    halves, interleaved = torch.cat([g, u]), torch.stack([g, u], 1).flatten()
    for name, given, wanted in itertools.chain(
        ((name, halves, function(g) * u) for name, function in FUNCTIONS.items()),
        [(GPT_OSS, interleaved, gpt_oss)],
    ):
        if torch.allclose(gating(given[None].clone())[0], wanted, 1e-7, 1e-7):
            return name
    return None
