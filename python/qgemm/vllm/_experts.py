"""The method for vLLM's experts. vLLM routes the tokens, and adds the ranks' results."""

from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.fused_moe import FusedMoEMethodBase

from .._checkpoint.families import FAMILIES
from .._checkpoint.layer import Layer
from .._checkpoint.tensors import naming
from .._formats.storage import ceil_divide
from .._native import Error
from .._qtensor.tensor import QTensor
from ..torch._experts import Activation, Experts
from ..torch._models.assemble import check_parts_alike, stack_part
from ..torch._models.stored_weight import Source
from ..torch._products import GPT_OSS
from ..torch._shards import find_column_step, split_evenly, take_layer_columns, take_layer_rows
from ..torch._weight import Weight
from ._merged import may_promise
from ._reader import Reader, add_placeholders, is_float, remove_placeholders

#: vLLM's names for the matrices of an expert.
_GATE, _DOWN, _UP = "w1", "w2", "w3"

_ACTIVATIONS: dict[str, Activation] = {
    "silu": "silu",
    "gelu": "gelu",
    "gelu_tanh": "gelu_tanh",
    "swigluoai": GPT_OSS,
    "silu_no_mul": "silu",
    "gelu_no_mul": "gelu",
    "gelu_tanh_no_mul": "gelu_tanh",
    "relu2_no_mul": lambda x: x.relu().square(),
}


def _check_layer(reader: Reader, config: Any) -> None:
    name = config.activation.value
    if name not in _ACTIVATIONS:
        raise Error(f"its activation is {name}, but must be one of {', '.join(_ACTIVATIONS)}")
    for key in ("swiglu_limit", "swiglu_alpha", "swiglu_beta"):
        if (value := getattr(config, key)) is not None:
            raise Error(f"its {key} is {value}, but qgemm's experts have none")
    if reader.family is None:
        raise Error("vLLM cannot read experts that qgemm saved: serve the original checkpoint")
    if name == "swigluoai" and reader.family is not FAMILIES["mxfp4"]:
        raise Error("gpt-oss's experts must come in its own MXFP4 checkpoint")
    if config.has_bias and name != "swigluoai":
        raise Error("its experts have biases, which qgemm loads only for gpt-oss")


class QGemmMoEMethod(FusedMoEMethodBase):
    """It serves one layer."""

    def __init__(self, reader: Reader, layer: Any) -> None:
        super().__init__(layer.moe_config)
        _check_layer(reader, layer.moe_config)
        self._reader, self._layer = reader, layer
        self._activation = _ACTIVATIONS[self.moe.activation.value]
        #: By the matrix and the number of the expert on this rank.
        self._tensors: dict[tuple[str, int], dict[str, Tensor]] = {}
        self._quantized: dict[tuple[str, int], Layer] = {}
        #: gpt-oss's loader cuts out this rank's part of each stack by itself.
        self._stacks: dict[str, Tensor] = {}
        parts = [*reader.list_parts(), *["bias"] * self.moe.has_bias]
        self._names = [f"{matrix}_{part}" for matrix in ("w13", "w2") for part in parts]

    def create_weights(
        self,
        layer: Any,
        num_experts: int,
        hidden_size: int,
        intermediate_size_per_partition: int,
        params_dtype: torch.dtype,
        **extra_weight_attrs: Any,
    ) -> None:
        self._count, self._width, self._dtype = num_experts, hidden_size, params_dtype
        add_placeholders(layer, self._names, params_dtype, self._load)

    def get_fused_moe_quant_config(self, layer: Any) -> None:
        """Only vLLM's own kernels need one."""

    def _load(
        self,
        name: str,
        tensor: Tensor,
        weight_name: str,
        shard_id: str | None,
        expert_id: int | None,
        return_success: bool = False,
    ) -> bool:
        """Return whether this rank has the expert."""
        with naming(weight_name):
            if hasattr(self._layer, "qgemm"):
                raise Error("its layer's weights are loaded, and cannot be replaced")
            if expert_id is None and self._activation == GPT_OSS:
                self._stacks[name] = tensor
                return True
            if shard_id not in (_GATE, _DOWN, _UP) or expert_id is None or tensor.ndim > 2:
                raise Error("the model does not load it one expert at a time")
            if (number := self._layer.expert_map_manager.map_global_to_local(expert_id)) < 0:
                return False
            part = name.partition("_")[2]
            if part != "weight" or not is_float(tensor):
                self._tensors.setdefault((shard_id, number), {})[part] = tensor.cpu()
            elif self._reader.quantizes(prefix := self._layer.layer_name):
                self._quantized[shard_id, number] = self._reader.quantize(prefix, tensor)
                self._tensors.setdefault((shard_id, number), {})
            else:
                raise Error("it is in floating point, so --additional-config must give a format")
            return True

    def _read(self, matrix: str, number: int) -> Source:
        layer, expert_map = self._layer, self._layer.expert_map
        names = {_GATE: "gate", _UP: "up", _DOWN: "down"}
        expert = number if expert_map is None else expert_map.tolist().index(number)
        name = f"{layer.layer_name}.{expert}.{getattr(layer, f'ckpt_{names[matrix]}_proj_name')}"
        if (parts := self._tensors.pop((matrix, number), None)) is None:
            raise Error(f"the checkpoint has no weights for {name}")
        found = self._quantized.pop((matrix, number), None) or self._reader.read(name, parts)
        shape = (self.moe.intermediate_size, self._width)[:: -1 if matrix == _DOWN else 1]
        if found.weight.shape != shape:
            raise Error(f"{name} has shape {found.weight.shape}, but the model needs {shape}")
        return Source(name, found)

    def _stack_experts(self) -> list[Layer]:
        """Return the stacks of gate, up and down, or of the two that the experts have."""
        matrices = [_GATE, *[_UP] * self.moe.is_act_and_mul, _DOWN]
        parts = [tuple(self._read(each, n) for n in range(self._count)) for each in matrices]
        if self.moe.tp_size > 1:
            # Any split of the hidden features gives the same sum, so this one keeps blocks whole.
            size, step = self.moe.intermediate_size, find_column_step(parts[-1][0].layer.weight)
            own = split_evenly(ceil_divide(size, step), self.moe.tp_size)[self.moe.tp_rank]
            own = range(min(own.start * step, size), min(own.stop * step, size))
            for source in (source for part in parts[:-1] for source in part):
                source.layer = take_layer_rows(source.layer, own)
            for source in parts[-1]:
                with naming(source.name):
                    source.layer, _ = take_layer_columns(source.layer, own)
        for part in parts:
            check_parts_alike(part, "auto")
        return [stack_part(part, 3, "auto") for part in parts]

    def _take_stack(self, name: str) -> Tensor:
        if name not in self._stacks:
            raise Error(f"the checkpoint has no {name}")
        return self._stacks.pop(name)

    def _wrap_mxfp4(self, matrix: str) -> Layer:
        data, scale = (self._take_stack(f"{matrix}_{part}") for part in ("weight", "weight_scale"))
        return self._reader.apply_options(Layer(QTensor(data, scale, "mxfp4")))

    def process_weights_after_loading(self, layer: Any) -> None:
        if hasattr(layer, "qgemm"):
            return
        device, dtype, is_gpt_oss = self._reader.device, self._dtype, self._activation == GPT_OSS
        with naming(layer.layer_name):
            stacks = (
                [*map(self._wrap_mxfp4, ("w13", "w2"))] if is_gpt_oss else self._stack_experts()
            )
            *first, down = (
                Weight(each, device, dtype, may_promise=may_promise(each)) for each in stacks
            )
            experts = Experts.of(first, down, self._activation, self.moe.is_act_and_mul)
            for name, stored in {"gate_up": "w13", "down": "w2"}.items() if is_gpt_oss else ():
                bias = self._take_stack(f"{stored}_bias").to(device, dtype, copy=True)
                setattr(experts, f"{name}_proj_bias", torch.nn.Parameter(bias, requires_grad=False))
        remove_placeholders(layer, self._names)
        layer.qgemm = experts
        # It compiles the kernels, which serve any number of tokens.
        x = torch.zeros(2, self._width, dtype=dtype, device=device)
        weights = x.new_zeros(2, self.moe.experts_per_token)
        self.apply(layer, x, weights, weights.int())

    def apply(
        self,
        layer: Any,
        x: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        shared_experts: Any = None,
        shared_experts_input: Tensor | None = None,
    ) -> Tensor:
        """vLLM runs the shared experts, which are linear layers."""
        if (expert_map := layer.expert_map) is not None:
            # The rows that pad a batch have -1, as do another rank's experts in the map.
            topk_ids = torch.where(topk_ids < 0, -1, expert_map[topk_ids.long()])
        # A kernel is for one dtype of each, and routers differ.
        topk_ids, topk_weights = topk_ids.int(), topk_weights.float()
        if not layer.apply_router_weight_on_input:
            return layer.qgemm(x, topk_ids, topk_weights)
        rows = (x[:, None] * topk_weights[..., None]).to(x.dtype)
        ones = torch.ones_like(topk_weights)
        return layer.qgemm(rows, topk_ids[..., None], ones[..., None]).sum(1)
