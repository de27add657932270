"""Finds a checkpoint's quantization config, and validates it against its family's schema."""

from pathlib import Path
from typing import Any

from .._checks import check_choice
from .._native import Error
from .families import FAMILIES, UNDECLARED
from .families.family import Family
from .json_file import read_json
from .schema import Settings, validate
from .tensors import naming

#: Where AutoAWQ, GPTQ and ModelOpt kept their settings before `transformers` had a place for them.
SIDE_FILES = ("quant_config.json", "quantize_config.json", "hf_quant_config.json")
#: The keys of ``config.json`` that may hold a quantization config.
CONFIG_KEYS = ("compression_config", "quantization_config")

#: Older writers name no method, but each has a key that the later ones in this list lack.
_TELLING_KEYS = {
    "quant_algo": "modelopt",
    "config_groups": "compressed-tensors",
    "transform_config": "compressed-tensors",
    "linear_class": "bitnet",
    "w_bit": "awq",
    "zero_point": "awq",
    "weight_block_size": "fp8",
    "bits": "gptq",
}


def find_configs(folder: Path) -> dict[str, Any]:
    """Return each quantization config in a folder, by where it stands."""
    configs: dict[str, Any] = {
        name: read_json(folder / name) for name in SIDE_FILES if (folder / name).is_file()
    }
    if (folder / "config.json").is_file():
        model = read_json(folder / "config.json")
        for prefix, section in [("text_config.", model.get("text_config")), ("", model)]:
            if isinstance(section, dict):
                configs |= {f"config.json's {prefix}{key}": section.get(key) for key in CONFIG_KEYS}
    return {source: config for source, config in configs.items() if config}


def read_config(configs: dict[str, Any]) -> tuple[Family, Settings]:
    """Return the family that some configs name, and their settings. They must agree."""
    if not configs:
        return UNDECLARED, {}
    flat = {source: _flatten(source, config) for source, config in configs.items()}
    family = FAMILIES[_find_method({k: v for each in flat.values() for k, v in each.items()})]
    settings: Settings = {}
    for source, config in flat.items():
        with naming(source):
            for key, value in validate(family.keys, config).items():
                if settings.setdefault(key, value) != value:
                    raise Error(f"{key} is {value!r}, but another config has {settings[key]!r}")
    return family, settings


def _flatten(source: str, config: Any) -> Settings:
    """ModelOpt's own file, and early compressed-tensors, nest their settings one level deeper."""
    if not isinstance(config, dict):
        raise Error(f"{source} is {config!r}, but must be an object")
    flat = dict(config)
    for key in ("quantization", "quantization_config"):
        if isinstance(flat.get(key), dict):
            flat |= flat.pop(key)
    return flat


def _find_method(config: Settings) -> str:
    method = config.get("quant_method") or config.get("method")
    method = method or next((name for key, name in _TELLING_KEYS.items() if key in config), None)
    method = method.lower() if isinstance(method, str) else method
    with naming(f"the config with the keys {', '.join(config)}" if not method else "the config"):
        return check_choice("quant_method", method, FAMILIES)
