"""The quantizer that `transformers` calls while it loads or saves a model."""

from pathlib import Path
from typing import Any

import torch
from transformers.core_model_loading import (
    Concatenate,
    ConversionOps,
    MergeModulelist,
    Transpose,
    WeightConverter,
)
from transformers.quantizers import HfQuantizer
from transformers.quantizers.auto import register_quantizer

from ..._checkpoint.layer import Layer
from ..._checkpoint.load import read_files
from ..._checkpoint.tensors import naming
from ..._formats.format import Format
from ..._formats.number_types import find_wide
from ..._formats.storage import count_bits
from ..._native import Error
from ..._qtensor.tensor import QTensor
from .config import METHOD, QGemmConfig
from .install import Installer, quantize_parameter
from .report import report_float_weights
from .saving import gather_state, make_saving_safe
from .selection import check_patterns, choose, is_kept_in_f32
from .state import make_stored_weights
from .stored_weight import Source, StoredWeight
from .targets import BatchedExpertsTarget, Target, find_targets
from .tensor_parallel import apply_plan, defer_plan, is_split


class StateConfig(QGemmConfig):
    """For a model that is given a `state_dict` of ours. The caller installs the layers."""

    #: Whether the state's names are the model's already.
    has_module_names = False


class QGemmQuantizer(HfQuantizer):
    """Puts a `StoredWeight` in place of each weight as it arrives, and installs the layers last."""

    quantization_config: QGemmConfig

    def __init__(self, quantization_config: QGemmConfig, **kwargs: Any) -> None:
        # `transformers` calls the op of `get_quantize_ops` only while it is false. A saved model
        # needs that op too, to turn each layer's description into its weight.
        self._is_saved = kwargs.pop("pre_quantized", False)
        super().__init__(quantization_config, pre_quantized=False, **kwargs)
        self._forget_model()

    def _forget_model(self) -> None:
        #: The parameters that the op is called for, with their modules.
        self._pending: dict[str, Target] = {}
        self._formats: dict[Target, Format] = {}
        self._saved: dict[str, StoredWeight] = {}
        self._shapes: dict[str, torch.Size] = {}
        self._conversions: list[WeightConverter] = []
        self._tp_plan: dict[str, str] = {}

    def _process_model_before_weight_loading(
        self, model: Any, checkpoint_files: list[str] | None = None, **kwargs: Any
    ) -> None:
        config, targets = self.quantization_config, find_targets(model)
        if distributed := getattr(model.config, "distributed_config", None):
            if isinstance(config, StateConfig):
                raise Error("load it without distributed_config, and call qgemm.torch.parallelize")
            self._tp_plan = defer_plan(model, distributed)
        self._shapes = {name: each.shape for name, each in model.state_dict().items()}
        if any(isinstance(target, BatchedExpertsTarget) for target in targets):
            self._conversions = _merge_batched_experts()
        self._saved = _read_saved_layers(model, targets, checkpoint_files or [])
        tied = {*model.all_tied_weights_keys, *model.all_tied_weights_keys.values()}
        if self._saved:
            chosen = [t for t in targets if t.list_keys(t.parameters[0])[0] in self._saved]
            # A head that was quantized no longer equals the embeddings.
            for key in self._saved.keys() & model.all_tied_weights_keys.keys():
                del model.all_tied_weights_keys[key]
            ignored = {*(model._keys_to_ignore_on_load_unexpected or ())}
            ignored |= {r"\.plain\d+$", r"\.(gate|up)_proj$"}
            model._keys_to_ignore_on_load_unexpected = ignored
            tied.clear()
        elif self._is_saved:
            raise Error("the config says that qgemm quantized the model, but no layer is quantized")
        elif config.format:
            check_patterns(model, config)
            find_wide("the model's dtype", model.config.dtype)
            self._formats = choose(model, targets, config)
            chosen = list(self._formats)
        elif isinstance(config, StateConfig):
            chosen = []
        else:
            raise Error("QGemmConfig needs a format, since the checkpoint is not quantized")
        # A tied weight may be the embeddings too, so it is quantized last, from a copy.
        keys = [(key, t) for t in chosen for name in t.parameters for key in t.list_keys(name)]
        self._pending = {key: target for key, target in keys if key not in tied}

    def update_weight_conversions(self, weight_conversions: list[Any], *_: Any) -> list[Any]:
        """Names that qgemm saved need no conversion. Others may need one that is added here."""
        if self._saved or getattr(self.quantization_config, "has_module_names", False):
            return []
        return weight_conversions + self._conversions

    def validate_environment(self, *args: Any, device_map: Any = None, **kwargs: Any) -> None:
        """Refuse offloading. `transformers` calls this again with a device map that it has made."""
        devices = set(map(str, device_map.values())) if isinstance(device_map, dict) else set()
        if "disk" in devices or ("cpu" in devices and len(devices) > 1):
            raise Error(
                f"the device map offloads modules to {'disk' if 'disk' in devices else 'the CPU'}, "
                "but quantized layers must stay on the device where they run"
            )

    def param_needs_quantization(self, model: Any, param_name: str, **kwargs: Any) -> bool:
        """Whether the op is to be called for a parameter."""
        return param_name in self._pending

    def param_element_size(self, model: Any, param_name: str, param: torch.Tensor) -> float:
        """Return the bytes for each element, from which `transformers` makes a device map."""
        if param_name in self._saved:
            format = self._saved[param_name].list_sources()[0].layer.weight.format
        elif self.quantization_config.format is None:
            # The state holds the weights, so the size only bounds what is reserved ahead.
            return 0.25
        elif self._pending.get(param_name) in self._formats:
            format = self._formats[self._pending[param_name]]
        else:
            return float(param.element_size())
        return count_bits(format) / 8

    def get_quantize_ops(self) -> ConversionOps:
        """Return the op that calls `take`."""
        return _Quantize(self)

    def take(self, model: Any, key: str, values: torch.Tensor) -> dict[str, torch.Tensor]:
        """Return the parameters that a checkpoint's tensor becomes."""
        config, target = self.quantization_config, self._pending.get(key)
        if target is None or isinstance(values, StoredWeight):
            return {key: values}
        if self._saved:
            # Experts whose gate and up are separate weights have no tensor of the joined name.
            keys = [target.list_keys(name)[0] for name in target.parameters]
            return {each: self._saved[each].to(values.device, values.dtype) for each in keys}
        if values.shape != self._shapes[key] or is_kept_in_f32(
            values.dtype, model.config.dtype, config.skip
        ):
            del self._pending[key]
            return {key: values}
        weight = quantize_parameter(
            values, target.is_transposed, self._formats[target], config.search
        )
        source = Source(key, Layer(weight, config.activations))
        return {key: StoredWeight.of(source, target.is_transposed, values.dtype, values.device)}

    def _process_model_after_weight_loading(self, model: Any, **kwargs: Any) -> Any:
        config, shapes, is_saved = self.quantization_config, self._shapes, bool(self._saved)
        tp_plan = self._tp_plan
        self._forget_model()
        for name, parameter in model.named_parameters():
            check_shape(name, parameter.shape, shapes.get(name, parameter.shape))
        if isinstance(config, StateConfig):
            return model
        Installer(model, QGemmConfig() if is_saved else config).run()
        make_saving_safe(model, self)
        if not is_saved:
            report_float_weights(model, False)
        if tp_plan:
            apply_plan(model, tp_plan)
        return model

    def get_state_dict_and_metadata(self, model: Any) -> tuple[dict[str, Any], dict[str, str]]:
        """Return what is saved."""
        if is_split(model):
            raise Error("a model that is split among ranks cannot be saved: save it before")
        return gather_state(model), {}

    def is_serializable(self) -> bool:
        """A quantized model can be saved."""
        return True

    @property
    def is_trainable(self) -> bool:
        """Gradients pass through the layers, so adapters can be trained."""
        return True

    @property
    def is_compileable(self) -> bool:
        """The layers work under `torch.compile`."""
        return True


register_quantizer(METHOD)(QGemmQuantizer)


class _Quantize(ConversionOps):
    def __init__(self, quantizer: QGemmQuantizer) -> None:
        self._quantizer = quantizer

    def convert(self, input_dict: dict[str, Any], model: Any, **kwargs: Any) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, values in input_dict.items():
            tensor = values[0] if isinstance(values, list) else values
            result |= self._quantizer.take(model, key, tensor)
        return result


def check_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    """Check a checkpoint's tensor against the model's."""
    if tuple(found) != tuple(wanted):
        raise Error(f"{name} has shape {tuple(found)}, but the model needs {tuple(wanted)}")


def _read_saved_layers(model: Any, targets: list[Target], files: list[str]) -> dict[str, Any]:
    """Return the layers that qgemm saved in the files, by the names of the model's parameters."""
    paths = [Path(file) for file in files if file.endswith(".safetensors")]
    if not paths:
        return {}
    checkpoint = read_files(paths, paths[0].parent, {})
    is_quantized = any(isinstance(each, QTensor) for each in checkpoint.values())
    if not checkpoint.is_saved_model and (is_quantized or checkpoint.online):
        with naming(paths[0].parent):
            raise Error("it is quantized already, so load it with qgemm.torch.from_pretrained")
    # A checkpoint of a model with a head serves the model without, and the other way round.
    keys = {
        key for target in targets for name in target.parameters for key in target.list_keys(name)
    }
    base, weights = f"{model.base_model_prefix}.", make_stored_weights(checkpoint, targets)
    return {
        next((each for each in (key, key.removeprefix(base), base + key) if each in keys), key): w
        for key, w in weights.items()
    }


def _merge_batched_experts() -> list[WeightConverter]:
    """Quantizers store a layer for each of Llama 4's experts, which `transformers` cannot merge."""
    prefix, merge, transpose = "feed_forward.experts", MergeModulelist(dim=0), Transpose(1, 2)
    gate, up, down = (f"{prefix}.*.{name}_proj.weight" for name in ("gate", "up", "down"))
    return [
        WeightConverter([gate, up], f"{prefix}.gate_up_proj", [merge, Concatenate(1), transpose]),
        WeightConverter([down], f"{prefix}.down_proj", [merge, transpose]),
    ]
