"""`QGemmConfig`."""

from collections.abc import Iterable
from typing import Any

from transformers.quantizers.auto import register_quantization_config
from transformers.utils.quantization_config import QuantizationConfigMixin

from ..._checkpoint.layer import Activations
from ..._formats.format import Format, as_format
from ..._native import Error
from .._weight import check_activations

METHOD = "qgemm"


class QGemmConfig(QuantizationConfigMixin):
    """Has ``from_pretrained`` of `transformers` quantize a model's layers as it loads them.

    Args:
        format: What floating-point weights are quantized to, by rounding to nearest.
        activations: As for `Linear`.
        skip: Patterns for the names of modules to leave alone, such as ``"layers.0"``. The default
            is the output layer, the routers of experts, and what a 16-bit model keeps in f32.
    """

    def __init__(
        self,
        format: Format | str | None = None,
        *,
        activations: Activations = "auto",
        skip: Iterable[str] | None = None,
    ) -> None:
        self.quant_method = METHOD
        self.format = None if format is None else as_format(format)
        self.activations = check_activations(activations)
        self.skip = None if skip is None else _check_patterns(skip)

    def to_dict(self) -> dict[str, Any]:
        """Return what ``config.json`` records. Each saved layer describes itself in full."""
        formats = {name: _encode(getattr(self, name)) for name in ("format", "activations")}
        return {"quant_method": METHOD, **formats, "skip": self.skip}

    @classmethod
    def from_dict(
        cls, config_dict: dict[str, Any], return_unused_kwargs: bool = False, **kwargs: Any
    ) -> Any:
        """Read what `to_dict` wrote."""
        settings = {key: each for key, each in config_dict.items() if key != "quant_method"}
        try:
            settings = {k: Format(**v) if isinstance(v, dict) else v for k, v in settings.items()}
            return super().from_dict(settings, return_unused_kwargs, **kwargs)
        except TypeError as error:
            raise Error(f"the quantization_config is {config_dict}: {error}") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QGemmConfig) and self.to_dict() == other.to_dict()


register_quantization_config(METHOD)(QGemmConfig)


def _check_patterns(skip: Any) -> list[str]:
    patterns = list(skip) if isinstance(skip, Iterable) and not isinstance(skip, str) else [skip]
    if not all(isinstance(each, str) for each in patterns):
        raise Error(f"skip is {skip!r}, but must be strings")
    return patterns


def _encode(choice: Activations) -> Any:
    if not isinstance(choice, Format):
        return choice
    return str(choice) if str(choice) != repr(choice) else choice._describe()
