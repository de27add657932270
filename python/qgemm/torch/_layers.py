"""The linear layer, and the gated MLP."""

from typing import Any

import torch
from torch.nn.modules import module as module_state

from .._arrays.devices import Array
from .._checkpoint.layer import Activations, Layer
from .._checks import check_choice
from .._formats.format import Format
from .._formats.number_types import find_wide
from .._native import Error
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import to_torch
from . import _ops
from ._inputs import needs_whole_input
from ._launch import Operands, repeat_linear
from ._layer_weight import LayerWeight, assign, view_weight
from ._library import follow_autocast, is_unobserved
from ._products import FUNCTIONS
from ._spec import parse
from ._weight import QuantizedModule, Weight, replace_activations

#: An attribute of a norm's result: what the layers that are about to read it will return.
READY = "_qgemm_ready"


def hold_bias(
    bias: Array | None, shape: tuple[int, ...], weight: Weight
) -> torch.nn.Parameter | None:
    """Return a bias as a parameter on the weight's device."""
    if bias is None:
        return None
    bias = to_torch(bias, weight.device).detach().clone()
    find_wide("the dtype of the bias", bias.dtype)
    if tuple(bias.shape) != shape:
        raise Error(f"the bias has shape {tuple(bias.shape)}, but must have shape {shape}")
    return torch.nn.Parameter(bias, requires_grad=False)


def check_rank(what: str, weight: QTensor, rank: int) -> None:
    """Check that a weight is quantized, and is one matrix or a stack of them."""
    if not isinstance(weight, QTensor):
        raise Error(f"{what} is of type {type(weight).__name__}, but must be a QTensor")
    if len(weight.shape) != rank:
        raise Error(f"{what} has shape {weight.shape}, but must have {rank} axes")


def describe_argument(weight: QTensor, activations: Activations) -> Layer:
    """Return what `Weight` takes. Another layer's weight brings the scales of its columns along."""
    if not isinstance(weight, LayerWeight):
        return Layer(weight, activations)
    layer = parse(weight.packed.spec).restore(weight.packed.arrays())
    layer.activations = weight.packed.activations
    return replace_activations(layer, activations)


def _take_ready(module: torch.nn.Module, x: torch.Tensor) -> torch.Tensor | None:
    """Return a layer's result, if the norm that made `x` has computed it too."""
    ready = None if torch.compiler.is_compiling() else getattr(x, READY, None)
    return ready.pop(module, None) if ready else None


class Linear(QuantizedModule, torch.nn.Linear):
    """``x @ weight.T + bias``, for `x` of f32, bf16 or f16 with any leading axes.

    The result has the dtype of `x`. The weights are prepacked, and again on a move to a new device.
    It is a `torch.nn.Linear`, which is how libraries such as PEFT find the layers to adapt.

    Args:
        weight: Of shape ``(out_features, in_features)``, from any library.
        bias: Of shape ``(out_features,)``.
        activations: The format that `x` is quantized to, or None to leave it in floating point.
            The default depends on the weights' format and on the device. Another layer's `weight`
            brings that layer's choice.
    """

    #: Whether `weight` is shown as ``(in_features, out_features)``, as GPT-2's ``Conv1D`` has it.
    shows_transposed = False
    # It keeps `transformers` from initializing the layer anew.
    _is_hf_initialized = True

    def __init__(
        self, weight: QTensor, bias: Array | None = None, *, activations: Activations = "auto"
    ) -> None:
        # `torch.nn.Linear` would allocate floating-point weights.
        torch.nn.Module.__init__(self)
        check_rank("weight", weight, 2)
        self.set_up(Weight(describe_argument(weight, activations)))
        self.register_parameter("bias", hold_bias(bias, weight.shape[:1], self.packed))
        if self.bias is not None:
            self.packed.dtype = self.bias.dtype

    def set_up(self, packed: Weight) -> None:
        """Set all but the bias. `convert` calls it on a module that it turns into this class."""
        self.out_features, self.in_features = parse(packed.spec).shape
        self.packed = packed

    @property
    def weight(self) -> Any:
        """The weights, as a read-only floating-point tensor that is a plain `QTensor` too.

        Assigning a tensor quantizes it to the layer's format.
        """
        weight = view_weight(self.packed)
        return weight.T if self.shows_transposed else weight

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            assign(self.packed, value.T if self.shows_transposed else value)
        else:
            super().__setattr__(name, value)

    @property
    def activations(self) -> Format | None:
        """The format that inputs are quantized to on the present device."""
        return parse(self.packed.spec).activations

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """Multiply."""
        is_simple = is_unobserved(input) and not hasattr(input, READY)
        if is_simple and (y := repeat_linear(input, *self.list_operands())) is not None:
            return y
        if (ready := _take_ready(self, input)) is not None:
            return ready
        x = follow_autocast(input)
        return _ops.linear(x, *self.list_operands(), x.dtype)

    def list_operands(self) -> Operands:
        """Return the weight and the bias, as ops take them."""
        # `Module.__getattr__` is slow. A parametrized bias is no longer among the parameters.
        packed, parameters = self._modules["packed"], self._parameters
        bias = parameters["bias"] if "bias" in parameters else self.bias  # noqa: SIM401
        return packed.arrays(), packed.spec, bias


def explain_mismatch(gate: Linear, up: Linear, down: Linear) -> str | None:
    """Return why three layers cannot make a `GatedMLP`, if they cannot."""
    if any(type(layer) is not Linear for layer in (gate, up, down)):
        return "gate, up and down must each be a qgemm.torch.Linear"
    shapes = [parse(layer.packed.spec).shape for layer in (gate, up, down)]
    if shapes[0] != shapes[1] or shapes[0][0] != shapes[2][1]:
        return f"gate, up and down have shapes {shapes}, but must be (I, K), (I, K) and (N, I)"
    return None


@torch.compiler.assume_constant_result
def can_share_input(gate: str, up: str) -> bool:
    """Whether the weights with these specs can be multiplied by one operand, in one kernel."""
    first, second = parse(gate), parse(up)
    return first.activations == second.activations and not (first.inputs or second.inputs)


@torch.compiler.assume_constant_result
def can_fuse(gate: str, up: str, down: str) -> bool:
    """Whether the weights with these specs make a gated MLP of one call."""
    last = parse(down)
    return can_share_input(gate, up) and not last.inputs and not needs_whole_input(last)


def is_observed(module: torch.nn.Module) -> bool:
    """Whether calling it would do more than its class's `forward`."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in module.__dict__
        or module_state._global_forward_hooks
        or module_state._global_forward_pre_hooks
    )


class GatedMLP(torch.nn.Module):
    """``down(activation(gate(x)) * up(x))``, where all before `down` is one kernel.

    That kernel also quantizes its result for `down`, straight from f32. If a child has a hook
    or has been wrapped, the children are called one by one instead. So they are when a gradient is
    needed in training mode, since the kernel does not keep what the backward pass reads.

    Args:
        gate: A `Linear`, which becomes the child ``gate_proj``.
        up: Likewise ``up_proj``.
        down: Likewise ``down_proj``.
        activation: ``silu``, ``gelu``, ``gelu_tanh`` or ``relu``.
    """

    #: In a converted module, the class of the child ``act_fn``, which computes `activation`.
    act_type: type = type(None)

    def __init__(self, gate: Linear, up: Linear, down: Linear, activation: str = "silu") -> None:
        super().__init__()
        if reason := explain_mismatch(gate, up, down):
            raise Error(reason)
        self.gate_proj, self.up_proj, self.down_proj = gate, up, down
        self.activation = check_choice("activation", activation, FUNCTIONS)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Multiply."""
        if (ready := _take_ready(self, x)) is not None:
            return ready
        is_training = self.training and torch.is_grad_enabled() and x.requires_grad
        if not is_training and (layers := self.list_fused_layers()):
            gate, up, down = layers
            return _ops.gated_mlp(follow_autocast(x), *gate, *up, *down, self.activation)
        function = getattr(self, "act_fn", FUNCTIONS[self.activation])
        return self.down_proj(function(self.gate_proj(x)) * self.up_proj(x))

    def list_fused_layers(self) -> list[Operands] | None:
        """Return gate, up and down as ops take them, if one call can do all."""
        children: Any = self._modules
        layers = children["gate_proj"], children["up_proj"], children["down_proj"]
        if not self._has_plain_children(layers):
            return None
        gate, up, down = operands = [layer.list_operands() for layer in layers]
        return operands if can_fuse(gate[1], up[1], down[1]) else None

    def _has_plain_children(self, layers: tuple[Any, ...]) -> bool:
        """Hooks and wrappers come and go, so this is asked in each call."""
        act_fn = self._modules.get("act_fn")
        if type(act_fn) is not self.act_type or (act_fn is not None and is_observed(act_fn)):
            return False
        return all(type(layer) is Linear and not is_observed(layer) for layer in layers)

    def extra_repr(self) -> str:
        """Name the activation."""
        return self.activation
