"""A `QTensor` inside a module: it follows the module to a device, and into a `state_dict`."""

from collections.abc import Callable
from typing import Any

import torch

from .._formats.format import Format, as_format
from .._native import Error
from .._ops.prepack import prepack
from .._ops.relayout import to_plain
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import move_to_torch
from ._spec import flatten, parse

#: A format, None for floating point, or ``"auto"``.
Activations = Format | str | None


def check_activations(activations: Activations) -> Activations:
    """Return the same choice, if it is one."""
    return activations if activations is None or activations == "auto" else as_format(activations)


def in_torch(weight: QTensor) -> QTensor:
    """Return the weights in PyTorch, on the device where they are."""
    device = "cpu" if weight._place.gpu is None else weight._place.gpu
    moved: QTensor = move_to_torch(weight, device)
    return moved


def choose_activations(weight: Format, device: torch.device) -> Format | None:
    """Return what ``activations="auto"`` means."""
    if weight.element == "ternary":
        # Such models are trained with these.
        return as_format("int8_row")
    if device.type == "cuda" and weight.element in ("e4m3", "e5m2"):
        return as_format("fp8_row" if weight.block[1] is None else "fp8_1x128")
    if device.type == "cpu" and weight.element in ("int8", "int4", "e2m1"):
        # A CPU multiplies bytes fastest. Short blocks keep an outlier from coarsening a whole row.
        return Format("int8", (1, 32))
    return None


class Weight(torch.nn.Module):
    """Weights that are prepacked for their device, and the format of their activations."""

    def __init__(self, weight: QTensor, activations: Activations) -> None:
        super().__init__()
        self.activations = check_activations(activations)
        self._hold(in_torch(weight))

    def _hold(self, weight: QTensor) -> None:
        format: Any = self.activations
        if format == "auto":
            format = choose_activations(weight.format, weight.data.device)
        arrays, self.spec = flatten(prepack(weight), format)
        self._buffers.clear()
        for index, array in enumerate(arrays):
            self.register_buffer(f"part{index}", array, persistent=False)

    def arrays(self) -> list[torch.Tensor]:
        """Return what goes with `spec`."""
        return list(self._buffers.values())

    def restore(self) -> QTensor:
        """Return the weights, with no copy."""
        return parse(self.spec).restore(self.arrays())

    def extra_repr(self) -> str:
        spec = parse(self.spec)
        return f"{spec.shape}, {spec.format}, activations={spec.activations}"

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> "Weight":
        before = self.arrays()[0].device
        if fn(torch.empty(0, dtype=torch.uint8, device=before)).dtype != torch.uint8:
            raise Error("quantized weights have no dtype to change: use to(), not type()")
        super()._apply(fn, recurse)
        if self.arrays()[0].device.type not in (before.type, "meta"):
            self._hold(to_plain(self.restore()))
        return self

    # Prepacked bytes are private to a version and a target, so a `state_dict` has the plain ones.

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        arrays, _ = flatten(to_plain(self.restore()), None)
        destination.update({f"{prefix}plain{index}": each for index, each in enumerate(arrays)})

    def _load_from_state_dict(
        self,
        state: Any,
        prefix: str,
        metadata: Any,
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        arrays, spec = flatten(to_plain(self.restore()), None)
        wanted = {f"{prefix}plain{index}": each for index, each in enumerate(arrays)}
        unexpected += [key for key in state if key.startswith(prefix) and key not in wanted]
        if absent := [key for key in wanted if key not in state]:
            missing += absent
            return
        for key, old in wanted.items():
            if (state[key].shape, state[key].dtype) != (old.shape, old.dtype):
                found = f"{state[key].dtype} of shape {tuple(state[key].shape)}"
                errors.append(f"{key} is {found}, which does not fit {self.extra_repr()}")
                return
        self._hold(
            parse(spec).restore(
                [state[key].to(old.device, copy=True) for key, old in wanted.items()]
            )
        )
