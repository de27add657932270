"""What a checkpoint says of one quantized layer, beyond its weight."""

import dataclasses
from typing import Any, NamedTuple

from .._formats.format import Format
from .._qtensor.tensor import QTensor

#: A format, None for floating point, or ``"auto"``.
Activations = Format | str | None

#: What a layer may do to its input before the product, in this order. Each is an f32 array with a
#: row for each expert. RMSNorm's epsilon and the rest have one column, and `CHANNEL_SCALE` has K.
NORM_EPSILON, CHANNEL_SCALE, LIMIT, STATIC_SCALE = (
    "norm_epsilon",
    "channel_scale",
    "limit",
    "static_scale",
)


class Unsupported(NamedTuple):
    """Activations that cannot be quantized as the checkpoint says. Its weights are still good."""

    reason: str


@dataclasses.dataclass(eq=False)
class Layer:
    """A quantized weight, and how its layer treats the input."""

    weight: QTensor
    activations: Activations | Unsupported = "auto"
    inputs: dict[str, Any] = dataclasses.field(default_factory=dict)
    #: Whether the tensor that the writer quantized was the transpose of `weight`. It is None where
    #: the packing shows that rows are output features, however the model stores them.
    is_transposed: bool | None = None


def keep_activations(weight: QTensor) -> Activations:
    """Return the activations of a checkpoint that quantizes only its weights."""
    # For the other elements "auto" is floating point too, but for int8 blocks on a CPU.
    return None if weight.format.element in ("e4m3", "e5m2") else "auto"


class Checkpoint(dict[str, Any]):
    """Tensors by name, as `load` returns them, with what a model needs to know of them."""

    def __init__(self) -> None:
        super().__init__()
        #: By the name of the weight.
        self.layers: dict[str, Layer] = {}
        #: The arrays that `layers` accounts for, which are no parameters of a model.
        self.consumed: set[str] = set()
        #: If layers are stored in floating point but must run quantized: their format, and the
        #: patterns of those that stay as they are.
        self.online: tuple[Format, list[str] | None] | None = None
        #: Whether it is a model's `state_dict`.
        self.is_saved_model = False
        #: Whether qgemm wrote it, so that its names may be those of a model in memory.
        self.is_own = False
