"""Turns the tensors that vLLM hands to a layer into a `Layer`, with the readers of `qg.load`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from .._checkpoint.config import read_config
from .._checkpoint.families import FAMILIES, UNDECLARED, read_layers
from .._checkpoint.families.family import Family
from .._checkpoint.layer import Checkpoint, Layer
from .._checkpoint.layer_state import read_layer_states
from .._checkpoint.schema import Settings
from .._checkpoint.tensors import WIDE_DTYPES, Tensors, naming
from .._checks import check_choice
from .._formats.format import as_format
from .._formats.number_types import name_dtype
from .._native import Error
from .._qtensor.transfer import to_numpy
from ..torch._models.config import METHOD, QGemmConfig
from ..torch._models.install import quantize_parameter
from ..torch._models.selection import find_format
from ..torch._weight import replace_activations

#: What the tensors of a layer may be called in any family, beside its companions.
_PARTS = (
    *("weight", "weight_packed", "weight_shape", "weight_zero_point", "weight_g_idx", "scale"),
    *("weight_scale", "weight_scale_inv", "weight_scale_2", "weight_global_scale"),
    *("qweight", "qzeros", "scales", "g_idx"),
)
#: The same for a layer that qgemm saved.
_SAVED_PARTS = ("weight", *(f"packed.plain{index}" for index in range(12)))

#: vLLM's own names for some methods, and the keys that it adds to a config.
_ALIASES = {"gpt_oss_mxfp4": "mxfp4", "deepseek_v4_fp8": "fp8"}
_ADDED_KEYS = ("total_num_heads", "total_num_kv_heads")


def _restore(config: Any) -> Any:
    """Return a config as its writer had it."""
    if not isinstance(config, dict):
        return config
    config = {key: each for key, each in config.items() if key not in _ADDED_KEYS}
    if isinstance(method := config.get("quant_method"), str):
        is_modelopt = method.startswith("modelopt")
        config["quant_method"] = "modelopt" if is_modelopt else _ALIASES.get(method, method)
    return config


def read_settings(configs: Mapping[str, Any]) -> tuple[Family | None, Settings]:
    """Return a checkpoint's family, which is None if qgemm saved it, and its settings."""
    configs = {source: _restore(config) for source, config in configs.items()}
    if any(isinstance(c, dict) and c.get("quant_method") == METHOD for c in configs.values()):
        return None, {}
    family, settings = read_config(configs)
    for method in ("bitnet", "bitsandbytes", "torchao"):
        if family is FAMILIES[method]:
            raise Error(f"the checkpoint is {method}'s, which qgemm does not load in vLLM")
    return family, settings


def add_placeholders(
    layer: torch.nn.Module, names: Iterable[str], dtype: torch.dtype, load: Callable[..., Any]
) -> None:
    """Give a layer empty parameters. vLLM's loader then calls `load` with each one's name first.

    Only a checkpoint's tensors show how a layer is stored, so there is one for every name.
    """
    for name in names:
        parameter = torch.nn.Parameter(torch.empty(0, dtype=dtype), requires_grad=False)
        parameter.weight_loader = _bind(load, name)
        child, _, last = name.rpartition(".")
        if child and not hasattr(layer, child):
            layer.add_module(child, torch.nn.Module())
        layer.get_submodule(child).register_parameter(last, parameter)


def _bind(load: Callable[..., Any], name: str) -> Callable[..., Any]:
    def weight_loader(param: Any, loaded_weight: torch.Tensor, *rest: Any, **named: Any) -> Any:
        return load(name, loaded_weight, *rest, **named)

    return weight_loader


def remove_placeholders(layer: torch.nn.Module, names: Iterable[str]) -> None:
    """Models choose other code paths for a layer that has a ``weight_scale``, or the like."""
    for name in {name.partition(".")[0] for name in names}:
        delattr(layer, name)


def is_float(tensor: torch.Tensor) -> bool:
    """Whether a checkpoint's tensor holds values, and not codes."""
    return name_dtype(tensor.dtype) in WIDE_DTYPES


class Reader:
    """A checkpoint's settings, with the user's options."""

    def __init__(self, configs: Mapping[str, Any], options: Any, device: torch.device) -> None:
        self.family, self._settings = read_settings(configs)
        self.is_quantized, self.device = self.family is not UNDECLARED, device
        with naming("--additional-config"):
            if not isinstance(options, dict):
                raise Error(f"qgemm is {options!r}, but must be an object")
            for key in options:
                check_choice("a key of qgemm", key, ("format", "activations", "skip", "search"))
            self._options = QGemmConfig(**options)
        if self._options.format is None and not self.is_quantized:
            self._options.format = as_format("int8_row" if device.type == "cpu" else "fp8_128x128")

    def list_parts(self) -> list[str]:
        """Return the names that a layer's tensors may have."""
        if self.family is None:
            return [*_SAVED_PARTS]
        return [*_PARTS, *self.family.companions] if self.is_quantized else ["weight"]

    def quantizes(self, name: str) -> bool:
        """Whether a layer is quantized as it loads, if it comes in floating point."""
        return find_format([name], self._options) is not None

    def stays_float(self, name: str) -> bool:
        """Whether that is certain before any tensor is read."""
        return not self.is_quantized and not self.quantizes(name)

    def quantize(self, name: str, values: torch.Tensor) -> Layer:
        """Quantize a whole matrix, so that its scales do not depend on the number of ranks."""
        format = find_format([name], self._options)
        assert format
        weight = quantize_parameter(values.to(self.device), False, format, self._options.search)
        return Layer(weight, self._options.activations)

    def read(self, name: str, parts: Mapping[str, torch.Tensor]) -> Layer:
        """Return the quantized layer that has these tensors."""
        tensors = Tensors({f"{name}.{part}": to_numpy(each) for part, each in parts.items()})
        checkpoint = Checkpoint()
        if self.family is None:
            checkpoint.layers = read_layer_states(tensors)
        else:
            read_layers(self.family, self._settings, tensors, checkpoint)
        if (layer := checkpoint.layers.get(f"{name}.weight")) is None:
            raise Error(f"{name} has no quantized weight among its tensors: {', '.join(parts)}")
        return self.apply_options(layer)

    def apply_options(self, layer: Layer) -> Layer:
        """Return a checkpoint's layer with the user's choice of activations."""
        return replace_activations(layer, self._options.activations)
