"""The plug-in that gives vLLM the method ``qgemm``. The layers are in `qgemm.vllm`.

Every process of vLLM loads every plug-in. This one stands outside the package, so that a process
which is not asked for qgemm imports none of it.
"""

from typing import Any

import torch
from vllm.model_executor.layers.quantization import register_quantization_config
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig

METHOD = "qgemm"


class QGemmConfig(QuantizationConfig):
    """A checkpoint's configs. vLLM pickles it for its workers."""

    def __init__(self, config: dict[str, Any] | None = None) -> None:
        super().__init__()
        #: By where each stands.
        self.configs = {"the quantization_config": config} if config else {}

    def get_name(self) -> str:
        """Return the value of ``--quantization``."""
        return METHOD

    def get_supported_act_dtypes(self) -> list[torch.dtype]:
        """Return the dtypes that a model may have."""
        return [torch.bfloat16, torch.float16, torch.float32]

    @classmethod
    def get_min_capability(cls) -> int:
        """A GPU must be Ampere or later."""
        return 80

    @staticmethod
    def get_config_filenames() -> list[str]:
        """Naming a file would make it a must, and a floating-point checkpoint has none."""
        return []

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "QGemmConfig":
        """Take a checkpoint's ``quantization_config``."""
        return cls(config)

    @classmethod
    def override_quantization_method(
        cls, hf_quant_cfg: dict[str, Any], user_quant: str | None, hf_config: Any = None
    ) -> str | None:
        """Take another method's checkpoint only when the user asks for that."""
        return METHOD if user_quant == METHOD else None

    def maybe_update_config(
        self, model_name: str, hf_config: Any = None, revision: str | None = None
    ) -> None:
        """Add the configs that have files of their own, and check all before a worker starts."""
        from vllm.transformers_utils.repo_utils import get_hf_file_to_dict

        from qgemm._checkpoint.config import SIDE_FILES
        from qgemm.vllm._reader import read_settings

        for name in SIDE_FILES:
            if config := get_hf_file_to_dict(name, model_name, revision):
                self.configs[name] = config
        read_settings(self.configs)

    @staticmethod
    def get_checkpoint_weight_mapper() -> Any:
        """The base class drops GPTQ's ``g_idx``, without which permuted weights are wrong."""
        from vllm.model_executor.models.utils import WeightsMapper

        return WeightsMapper()

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> Any:
        """Return what loads and runs a layer."""
        from qgemm.vllm._methods import choose_method

        return choose_method(self, layer, prefix)


def register() -> None:
    """vLLM calls this, through the entry point ``vllm.general_plugins``."""
    register_quantization_config(METHOD)(QGemmConfig)
