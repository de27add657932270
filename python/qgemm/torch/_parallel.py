"""Layers whose weights are split among the ranks of a `torch.distributed` group."""

from typing import Any

import torch
import torch.distributed as distributed

from .._arrays.devices import Array
from .._checkpoint.layer import Activations, Layer
from .._native import Error
from .._qtensor.tensor import QTensor
from . import _ops
from ._collectives import gather_columns, sum_gradient, sum_ranks
from ._experts import Experts
from ._layers import check_rank, describe_argument, hold_bias
from ._library import follow_autocast
from ._shards import split_evenly, take_layer_columns, take_layer_rows
from ._spec import parse
from ._weight import QuantizedModule, Weight


def _split(size: int, group: Any) -> tuple[list[range], range]:
    """Return each rank's part of an axis, and this rank's."""
    if not distributed.is_initialized():
        raise Error("a parallel layer needs torch.distributed.init_process_group first")
    if (rank := distributed.get_rank(group)) < 0:
        raise Error("this process is not in the group")
    parts = split_evenly(size, distributed.get_world_size(group))
    return parts, parts[rank]


class ColumnParallelLinear(QuantizedModule):
    """A `Linear` of which each rank computes some output features.

    They are split as by `torch.tensor_split`. Each rank passes the whole weight, and keeps a copy
    of its own part alone.

    Args:
        weight: As for `Linear`.
        bias: Likewise.
        group: The default is all processes.
        gather_output: Whether each rank returns all features, rather than its own.
        activations: As for `Linear`.
    """

    def __init__(
        self,
        weight: QTensor,
        bias: Array | None = None,
        *,
        group: Any = None,
        gather_output: bool = False,
        activations: Activations = "auto",
    ) -> None:
        super().__init__()
        check_rank("weight", weight, 2)
        self.out_features, self.in_features = weight.shape
        parts, own = _split(self.out_features, group)
        self.group, self.gather_output = group, gather_output
        self._widths = [len(part) for part in parts]
        self.packed = Weight(take_layer_rows(describe_argument(weight, activations), own))
        if (bias := hold_bias(bias, weight.shape[:1], self.packed)) is not None:
            bias = torch.nn.Parameter(bias[own.start : own.stop].clone(), requires_grad=False)
        self.register_parameter("bias", bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Multiply `x`, which is the same on every rank."""
        x = sum_gradient(follow_autocast(x), self.group)
        y = _ops.linear(x, self.packed.arrays(), self.packed.spec, self.bias, x.dtype)
        return gather_columns(y, self._widths, self.group) if self.gather_output else y


class RowParallelLinear(QuantizedModule):
    """A `Linear` of which each rank sums some input features. The ranks' sums are added in f32.

    The features are split as by `torch.tensor_split`. Each rank passes the whole weight, and keeps
    a copy of its own part alone.

    Args:
        weight: As for `Linear`.
        bias: Likewise.
        group: The default is all processes.
        input_is_parallel: Whether each rank is given its own features, as a `ColumnParallelLinear`
            returns them, rather than all.
        activations: As for `Linear`. Each rank finds the scales of its own features.
    """

    def __init__(
        self,
        weight: QTensor,
        bias: Array | None = None,
        *,
        group: Any = None,
        input_is_parallel: bool = True,
        activations: Activations = "auto",
    ) -> None:
        super().__init__()
        check_rank("weight", weight, 2)
        self.out_features, self.in_features = weight.shape
        _, own = _split(self.in_features, group)
        self.group, self.input_is_parallel = group, input_is_parallel
        self._start, self._stop = own.start, own.stop
        shard, self._padding = take_layer_columns(describe_argument(weight, activations), own)
        self.packed = Weight(shard)
        self.register_parameter("bias", hold_bias(bias, weight.shape[:1], self.packed))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Multiply, and return the whole result on every rank."""
        width = self._stop - self._start if self.input_is_parallel else self.in_features
        if x.shape[-1:] != (width,):
            raise Error(f"the input has shape {tuple(x.shape)}, but must end in {width}")
        x = follow_autocast(x)
        own = x
        if not self.input_is_parallel:
            own = sum_gradient(x, self.group)[..., self._start : self._stop]
        if self._padding:
            own = torch.nn.functional.pad(own, (self._padding, 0))
        y = _ops.linear(own, self.packed.arrays(), self.packed.spec, None, torch.float32)
        y = sum_ranks(y, self.group)
        return (y if self.bias is None else y + self.bias).to(x.dtype)


class ParallelExperts(Experts):
    """`Experts` of which each rank has some. All see all tokens, and add their sums in f32."""

    group: Any
    #: The number of this rank's first expert.
    first: int

    def forward(
        self, hidden_states: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: torch.Tensor
    ) -> torch.Tensor:
        """Return the whole result on every rank."""
        x, weights = (sum_gradient(each, self.group) for each in (hidden_states, top_k_weights))
        y = super().forward(x, top_k_index - self.first, weights)
        return sum_ranks(y.float(), self.group).to(y.dtype)


def split_experts(experts: Experts, group: Any) -> None:
    """Make them `ParallelExperts` in place, unless they are too few or need their own numbers."""
    parts, own = _split(experts.num_experts, group)
    weights = {name: each for name, each in experts.named_children() if isinstance(each, Weight)}
    if not all(parts) or experts.post_norm or any(parse(w.spec).inputs for w in weights.values()):
        return
    kept = slice(own.start, own.stop)
    for name, weight in weights.items():
        stack = parse(weight.spec).wrap([each[kept] for each in weight.arrays()])
        setattr(experts, name, Weight(Layer(stack, weight.activations), dtype=weight.dtype))
        experts.get_submodule(name).train(weight.training)
    for name in (experts._first_bias, "down_proj_bias"):
        if (bias := getattr(experts, name)) is not None:
            setattr(experts, name, torch.nn.Parameter(bias[kept].clone(), bias.requires_grad))
    experts.__class__ = ParallelExperts
    experts.num_experts, experts.first, experts.group = len(own), own.start, group
