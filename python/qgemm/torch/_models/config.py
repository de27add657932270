"""`QGemmConfig`."""

from collections.abc import Iterable, Mapping
from typing import Any

from transformers.quantizers.auto import register_quantization_config
from transformers.utils.quantization_config import QuantizationConfigMixin

from ..._checkpoint.layer import Activations
from ..._checks import check_flag
from ..._formats.format import Format, as_format
from ..._native import Error
from .._weight import check_activations

METHOD = "qgemm"

#: One format, or one for each pattern of names, where None leaves a module as it is.
Formats = Format | str | Mapping[str, Format | str | None] | None


class QGemmConfig(QuantizationConfigMixin):
    """Has ``from_pretrained`` of `transformers` quantize a model's layers as it loads them.

    Args:
        format: What floating-point weights are quantized to. It may be a mapping from patterns for
            the names of modules, as in ``{"*": "int4_g128", "lm_head": "int8_row"}``. The first
            that matches counts, but ``"*"`` is only for modules that no other names.
        activations: As for `Linear`.
        skip: Patterns for the names of modules to leave alone, such as ``"layers.0"``. The default
            is the output layer, the routers of experts, and what a 16-bit model keeps in f32.
        search: Whether to search each block of 2 to 6 bits for the least error, in place of a
            format's usual rule.
    """

    def __init__(
        self,
        format: Formats = None,
        *,
        activations: Activations = "auto",
        skip: Iterable[str] | None = None,
        search: bool = True,
    ) -> None:
        self.quant_method = METHOD
        self.format = _check_formats(format)
        self.search = check_flag("search", search)
        self.activations = check_activations(activations)
        self.skip = None if skip is None else _check_patterns(skip)

    def to_dict(self) -> dict[str, Any]:
        """Return what ``config.json`` records. Each saved layer describes itself in full."""
        formats = {name: _encode(getattr(self, name)) for name in ("format", "activations")}
        return {"quant_method": METHOD, **formats, "skip": self.skip, "search": self.search}

    @classmethod
    def from_dict(
        cls, config_dict: dict[str, Any], return_unused_kwargs: bool = False, **kwargs: Any
    ) -> Any:
        """Read what `to_dict` wrote."""
        settings = {key: each for key, each in config_dict.items() if key != "quant_method"}
        try:
            settings = {k: v if k == "skip" else _decode(v) for k, v in settings.items()}
            return super().from_dict(settings, return_unused_kwargs, **kwargs)
        except (TypeError, ValueError) as error:
            if isinstance(error, Error):
                raise
            raise Error(f"the quantization_config is {config_dict}: {error}") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QGemmConfig) and self.to_dict() == other.to_dict()


register_quantization_config(METHOD)(QGemmConfig)


def _check_patterns(skip: Any) -> list[str]:
    patterns = list(skip) if isinstance(skip, Iterable) and not isinstance(skip, str) else [skip]
    if not all(isinstance(each, str) for each in patterns):
        raise Error(f"skip is {skip!r}, but must be strings")
    return patterns


def _check_formats(format: Formats) -> Format | dict[str, Format | None] | None:
    if not isinstance(format, Mapping):
        return None if format is None else as_format(format)
    if not format or not all(isinstance(pattern, str) for pattern in format):
        raise Error(f"format is {format!r}, but must map one or more patterns to formats")
    return {name: None if each is None else as_format(each) for name, each in format.items()}


def _encode(choice: Any) -> Any:
    if isinstance(choice, dict):
        # The order counts, and `transformers` sorts the keys of what it saves.
        return [[pattern, _encode(each)] for pattern, each in choice.items()]
    if not isinstance(choice, Format):
        return choice
    return str(choice) if str(choice) != repr(choice) else choice._describe()


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return {pattern: _decode(each) for pattern, each in value}
    return Format(**value) if isinstance(value, dict) else value
