"""Turns a model's modules into quantized layers."""

import functools
from collections.abc import Mapping
from typing import Any

import torch
from tqdm.auto import tqdm

from ..._checkpoint.layer import Layer
from ..._checkpoint.tensors import naming
from ..._formats.format import Format, choose_search
from ..._formats.number_types import find_wide
from ..._native import Error
from ..._ops.quantize import quantize
from ..._qtensor.tensor import QTensor
from ..._qtensor.transfer import rebuild
from .._norm import compile_norm
from .._warm_up import compile_together
from .._weight import Weight
from .assemble import assemble, can_assemble, check_parts
from .config import QGemmConfig
from .fusion import fuse
from .selection import choose, is_kept_in_f32
from .stored_weight import StoredWeight
from .targets import Target, find_targets


def quantize_parameter(
    values: torch.Tensor, is_transposed: bool, format: Format, searches: bool
) -> QTensor:
    """Quantize a parameter, into the memory of its device."""
    values, rule = values.detach(), choose_search(format) if searches else None
    return quantize(values.mT if is_transposed else values, format, rule=rule)


class Installer:
    """Finds and checks the layers to quantize. The model does not change until `run`."""

    def __init__(
        self,
        model: torch.nn.Module,
        config: QGemmConfig,
        state: Mapping[str, torch.Tensor] | None = None,
    ) -> None:
        """`state` has the tensors that the model will be given before `run`, if it is given any."""
        self._model, self._config = model, config
        self._targets = find_targets(model)
        self._formats = choose(model, self._targets, config)
        dtype = next((p.dtype for p in model.parameters() if p.is_floating_point()), None)

        def read(target: Target, name: str) -> torch.Tensor:
            return (state or {}).get(target.list_keys(name)[0], target.module._parameters[name])

        #: The modules that are to be quantized.
        self.pending: list[Target] = []
        for target in self._targets:
            values = {name: read(target, name) for name in target.parameters}
            is_chosen = target in self._formats and not any(
                is_kept_in_f32(each.dtype, dtype, config.skip) for each in values.values()
            )
            if is_chosen or all(_stays_quantized(target, *each) for each in values.items()):
                self.pending.append(target)
            for name, each in values.items():
                self._check(target, name, each)

    def _check(self, target: Target, name: str, values: torch.Tensor) -> None:
        if isinstance(values, StoredWeight) and target.find_bias(name) is None:
            for source in filter(lambda each: each.has_bias, values.list_sources()):
                raise Error(f"{source.name} has a bias that is not zero, but the model has none")
        if self.pending[-1:] != [target]:
            return
        if _stays_quantized(target, name, values):
            check_parts(values, self._config.activations)
        with naming(target.list_keys(name)[0]):
            find_wide("its dtype", values.dtype)
            if values.device.type not in ("cpu", "cuda", "meta"):
                raise Error(f"it is on {values.device}, but must be on cpu or cuda")

    def run(self, device: Any = None, progress: bool = False) -> None:
        """Quantize, one layer at a time, and then make the rest of the model ordinary tensors."""
        # Tied layers hold one parameter, and get one quantized weight.
        keys = {
            t: [(id(t.module._parameters[name]), self._formats.get(t)) for name in t.parameters]
            for t in self.pending
        }
        built: dict[object, list[Weight]] = {}
        for target in tqdm(self.pending, "Converting", unit="layer", disable=not progress):
            pairs = list(zip(target.parameters, keys[target], strict=True))
            for name, key in pairs:
                with naming(target.list_keys(name)[0]):
                    built[key] = built.get(key) or self._build(target, name, device)
            target.install({name: built[key] for name, key in pairs})
        _make_skeleton.cache_clear()
        _own_tensors(self._model)
        for module in list(self._model.modules()):
            fuse(module)
            compile_norm(module)
        if device is not None:
            self._model.to(device)
        compile_together(self._model)

    def _build(self, target: Target, name: str, device: Any) -> list[Weight]:
        values, config = target.module._parameters[name], self._config
        device = device or values.device
        if _stays_quantized(target, name, values):
            layers = assemble(values, target.is_transposed, config.activations)
        elif values.is_meta:
            shape = (values.mT if target.is_transposed else values).shape
            weight = _make_skeleton(shape, self._formats[target], config.search)
            layers, device = [Layer(weight, config.activations)], "meta"
        else:
            moved = _materialize(values).to(device)
            weight = quantize_parameter(
                moved, target.is_transposed, self._formats[target], config.search
            )
            layers = [Layer(weight, config.activations)]
        return [Weight(layer, device, values.dtype) for layer in layers]


def _stays_quantized(target: Target, name: str, values: torch.Tensor) -> bool:
    is_stored = isinstance(values, StoredWeight)
    return is_stored and can_assemble(values, target.is_transposed, name == target.halved)


def _materialize(values: torch.Tensor) -> torch.Tensor:
    return values.materialize() if isinstance(values, StoredWeight) else values


@functools.cache
def _make_skeleton(shape: tuple[int, ...], format: Format, searches: bool) -> QTensor:
    """Return zeros in a format, for a layer on ``meta``. A stack's matrices share their memory."""
    zeros = torch.zeros(shape[-2:], dtype=torch.bfloat16, device="cpu")
    matrix = quantize_parameter(zeros, False, format, searches)
    arrays = [each.expand(*shape[:-2], *each.shape) for each in matrix._arrays]
    return rebuild(format, matrix._storage, shape[-2], arrays, None)


def _own_tensors(model: torch.nn.Module) -> None:
    """Dequantize what no layer took, such as embeddings, and copy what is mapped from a file."""
    replaced: dict[torch.Tensor, torch.Tensor] = {}
    for module in model.modules():
        for tensors in (module._parameters, module._buffers):
            for name, tensor in tensors.items():
                if isinstance(tensor, StoredWeight):
                    if tensor not in replaced:
                        values = tensor.materialize()
                        is_parameter = tensors is module._parameters
                        replaced[tensor] = torch.nn.Parameter(values) if is_parameter else values
                    tensors[name] = replaced[tensor]
                elif _is_mapped(tensor):
                    tensor.data = tensor.data.clone()


def _is_mapped(tensor: Any) -> bool:
    is_dense = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return is_dense and tensor.is_cpu and not tensor.untyped_storage().resizable()
