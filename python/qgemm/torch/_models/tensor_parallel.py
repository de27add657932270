"""Splits a quantized `transformers` model among ranks, as its ``tp_plan`` says.

That library shards parameters as it reads them. A shard would then get scales of its own, and the
model would depend on the number of ranks. So weights are quantized whole, and split afterwards.
"""

from typing import Any

import torch
from transformers import PreTrainedModel

from ..._checkpoint.tensors import naming
from ..._native import Error
from .._experts import Experts
from .._layer_weight import view_weight
from .._layers import Linear
from .._parallel import ColumnParallelLinear, ParallelExperts, RowParallelLinear, split_experts
from .._weight import QuantizedModule

#: Each style's layer, and whether it both takes and returns all features.
_STYLES: dict[str, tuple[type, bool]] = {
    "colwise": (ColumnParallelLinear, False),
    "colwise_gather_output": (ColumnParallelLinear, True),
    "colwise_rep": (ColumnParallelLinear, True),
    "rowwise": (RowParallelLinear, False),
    "rowwise_split_input": (RowParallelLinear, True),
    "rowwise_rep": (RowParallelLinear, True),
}
_WHOLE_STYLES = ("embedding_rowwise", "embedding_colwise", *(k for k in _STYLES if _STYLES[k][1]))


def parallelize(model: Any, distributed_config: Any = None) -> Any:
    """Split a converted `transformers` model in place, and return it on this rank's device.

    Args:
        model: The same on every rank. It may be on the CPU.
        distributed_config: A ``DistributedConfig`` with ``tp_size``, and perhaps ``tp_plan``. The
            default is the model's own plan, over all processes.
    """
    from transformers.distributed import DistributedConfig

    if not isinstance(model, PreTrainedModel):
        raise Error(f"model is of type {type(model).__name__}, but must be a transformers model")
    if is_split(model):
        raise Error("the model is split among ranks already")
    if distributed_config is None:
        if not torch.distributed.is_initialized():
            raise Error("parallelize needs torch.distributed.init_process_group first")
        distributed_config = DistributedConfig(tp_size=torch.distributed.get_world_size())
    config, device, meshes = model.prepare_distribute_model(distributed_config)
    if meshes is None:
        return model
    plan = defer_plan(model, config)
    model.maybe_distribute_model(model, config, meshes)
    apply_plan(model, plan)
    return model.to(device)


def is_split(model: torch.nn.Module) -> bool:
    """Whether it has a layer of which this rank holds only a part."""
    kinds = ColumnParallelLinear, RowParallelLinear, ParallelExperts
    return any(isinstance(module, kinds) for module in model.modules())


def defer_plan(model: Any, config: Any) -> dict[str, str]:
    """Return the style of each module and parameter, and keep `transformers` from applying them."""
    for kind in ("ep", "dp", "pp"):
        if (size := getattr(config, f"{kind}_size")) > 1:
            raise Error(f"{kind}_size is {size}, but a quantized model takes only tp_size")
    if config.tp_size == 1:
        return {}

    def resolve_nothing(_: Any) -> tuple[dict[str, str], ...]:
        del model._resolve_parallel_plans
        return {}, {}, {}

    plan: dict[str, str] = model._resolve_parallel_plans(config)[0]
    # A quantizer has no hook for this.
    model._resolve_parallel_plans = resolve_nothing
    return plan


def apply_plan(model: Any, plan: dict[str, str]) -> None:
    """Split the quantized layers, and have `transformers` split the rest."""
    from transformers.distributed.tensor_parallel import apply_tensor_parallelism

    mesh, modules = model._mesh_manager.get_mesh("tp"), dict(model.named_modules())
    tied = {*model.all_tied_weights_keys, *model.all_tied_weights_keys.values()}
    rest, shards = {}, {}
    for name, style in plan.items():
        owner = name if name in modules else name.rpartition(".")[0]
        if isinstance(modules[owner], QuantizedModule):
            if owner not in shards:
                with naming(owner):
                    shards[owner] = _split(modules[owner], style, mesh)
        # Splitting tied weights one by one would untie them.
        elif f"{owner}.weight" not in tied or style not in _WHOLE_STYLES:
            rest[name] = style
    for name, shard in shards.items():
        model.set_submodule(name, shard)
    # The plan does not name them, but they are most of such a model.
    for module in modules.values():
        if type(module) is Experts and plan:
            split_experts(module, mesh.get_group())
    apply_tensor_parallelism(model, mesh, rest)


def _split(layer: torch.nn.Module, style: str, mesh: Any) -> torch.nn.Module:
    if type(layer) is not Linear or style not in _STYLES:
        known = f"only a Linear can be split, as {', '.join(_STYLES)}"
        raise Error(f"the plan splits this {type(layer).__name__} as {style}, but {known}")
    kind, is_whole = _STYLES[style]
    is_by_columns = kind is ColumnParallelLinear
    features = layer.out_features if is_by_columns else layer.in_features
    # `transformers` would share the rest out in another way.
    if features % mesh.size() and not is_whole:
        raise Error(f"its {features} features do not divide among {mesh.size()} ranks")
    options = {"gather_output": is_whole} if is_by_columns else {"input_is_parallel": not is_whole}
    shard: torch.nn.Module = kind(
        view_weight(layer.packed), layer.bias, group=mesh.get_group(), **options
    )
    if layer.bias is not None:
        shard.requires_grad_(layer.bias.requires_grad)
    return shard.train(layer.training)
