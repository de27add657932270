"""qgemm in PyTorch: quantized layers, and the conversion of whole models.

It needs the extra ``qgemm-mlir[torch]``. Importing it registers the quantization method ``qgemm``
with `transformers`, and the ops ``torch.ops.qgemm.*``, which are internal.
"""

from .._jit import torch_op as _torch_op  # noqa: F401
from ._experts import Experts
from ._layers import GatedMLP, Linear
from ._models.config import QGemmConfig
from ._models.convert import convert
from ._models.pretrained import from_pretrained
from ._models.saving import save_pretrained
from ._models.tensor_parallel import parallelize
from ._parallel import ColumnParallelLinear, RowParallelLinear
from ._scaled_mm import scaled_mm

__all__ = [
    "ColumnParallelLinear",
    "Experts",
    "GatedMLP",
    "Linear",
    "QGemmConfig",
    "RowParallelLinear",
    "convert",
    "from_pretrained",
    "parallelize",
    "save_pretrained",
    "scaled_mm",
]
