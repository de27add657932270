"""What each family of checkpoints declares."""

from collections.abc import Callable
from typing import NamedTuple

from ..layer import Checkpoint, Layer
from ..schema import Schema, Settings
from ..tensors import Tensors

#: Scales of the attention cache, which some writers put in ``k_proj`` and ``v_proj``. The cache is
#: not qgemm's to quantize, and keeps the model's dtype.
CACHE_SCALES = ("k_scale", "v_scale", "kv_scale", "output_scale")


class Family(NamedTuple):
    """The checkpoints of one ``quant_method``."""

    #: Every key that its config may have.
    keys: Schema
    #: Given the name of a tensor of codes, takes out the tensors that make up that weight. It
    #: returns None if the tensor is no weight.
    read: Callable[[Tensors, str, Settings], Layer | None]
    #: The other tensors that a quantized layer may have, beside a bias. `load` returns them as they
    #: are.
    companions: tuple[str, ...] = ()
    #: Handles what concerns the whole model, once the layers are read.
    finish: Callable[[Tensors, Settings, Checkpoint], None] = lambda *_: None
