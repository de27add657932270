"""The method for vLLM's linear layers.

The tensors of each of the checkpoint's layers are gathered whole, and read as `qg.load` reads them.
This rank's part is cut out afterwards, so it may start inside a block of scales.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.linear import (
    LinearMethodBase,
    register_weight_loader_v2_supported_method,
)
from vllm.model_executor.parameter import ModelWeightParameter

from .._checkpoint.layer import STATIC_SCALE, Layer
from .._checkpoint.tensors import naming
from .._native import Error
from ..torch._shards import take_layer_columns, take_layer_rows
from ..torch._weight import replace_activations
from ._merged import MergedLinear
from ._reader import Reader, add_placeholders, is_float, remove_placeholders

#: Some rows of this rank's weight: the first one's number, and the rows, quantized or not.
Piece = tuple[int, Layer | Tensor]


@register_weight_loader_v2_supported_method
class QGemmLinearMethod(LinearMethodBase):
    """It serves one layer, which may merge several of the checkpoint's, such as q, k and v."""

    def __init__(self, reader: Reader, names: list[str]) -> None:
        self._reader, self._names = reader, names
        #: By vLLM's name for each of the checkpoint's layers.
        self._tensors: dict[Any, dict[str, Tensor]] = {}
        self._pieces: list[Piece] = []
        self._padding = 0

    def create_weights(
        self,
        layer: Any,
        input_size_per_partition: int,
        output_partition_sizes: list[int],
        input_size: int,
        output_size: int,
        params_dtype: torch.dtype,
        **extra_weight_attrs: Any,
    ) -> None:
        self._layer, self._dtype = layer, params_dtype
        self._weight_loader: Callable[..., None] = extra_weight_attrs["weight_loader"]
        self._shape = (sum(output_partition_sizes), input_size_per_partition)
        self._whole_shape = (output_size, input_size)
        add_placeholders(layer, self._reader.list_parts(), params_dtype, self._load)

    def _load(self, part: str, tensor: Tensor, loaded_shard_id: Any = None) -> None:
        with naming(self._layer.prefix):
            if hasattr(self._layer, "qgemm"):
                raise Error("its weights are loaded, and cannot be replaced")
            if part == "weight" and is_float(tensor):
                # Cut at once, so that the floating-point model is never in memory.
                name, reader = self._name(loaded_shard_id), self._reader
                whole = reader.quantize(name, tensor) if reader.quantizes(name) else tensor
                self._cut(whole, loaded_shard_id)
            else:
                self._tensors.setdefault(loaded_shard_id, {})[part] = tensor.cpu()

    def _name(self, shard: Any) -> str:
        shards = getattr(self._layer, "shard_ids", ())
        is_known = shard in shards and len(shards) == len(self._names)
        return self._names[shards.index(shard)] if is_known else self._layer.prefix

    def _locate(self, shard: Any, shape: tuple[int, int], local: tuple[int, int]) -> list[int]:
        """Load a row or a column of indices with vLLM's loader, to see where it puts each."""
        found = torch.full(local, -1, device="cpu")
        probe = ModelWeightParameter(data=found, input_dim=1, output_dim=0, weight_loader=None)
        probe.tp_rank, probe.tp_size = self._layer.tp_rank, self._layer.tp_size
        indices = torch.arange(max(shape), device="cpu").reshape(shape)
        try:
            self._weight_loader(probe, indices, *[shard] * (shard is not None))
        except (AssertionError, RuntimeError) as error:
            raise Error(f"a weight with {shape[0]} rows does not fit it") from error
        return found.flatten().tolist()  # type: ignore[no-any-return]

    def _cut(self, whole: Layer | Tensor, shard: Any) -> None:
        """Keep this rank's part of one of the checkpoint's layers."""
        shape = tuple((whole.weight if isinstance(whole, Layer) else whole).shape)
        most, wanted = self._whole_shape
        if shard in (shards := getattr(self._layer, "shard_ids", ())):
            most = self._layer.output_sizes[shards.index(shard)]
        # vLLM's loader would take the first rows of a weight that has too many.
        if len(shape) != 2 or shape[0] > most or shape[1] != wanted:
            raise Error(f"a weight has shape {shape}, which does not fit {(most, wanted)}")
        rows, columns = self._shape
        if columns == shape[1]:
            for start, taken in _find_runs(self._locate(shard, (shape[0], 1), (rows, 1))):
                if isinstance(whole, Layer):
                    self._pieces.append((start, take_layer_rows(whole, taken)))
                else:
                    self._pieces.append((start, whole[taken.start : taken.stop].clone()))
            return
        ((_, taken),) = _find_runs(self._locate(shard, (1, shape[1]), (1, columns)))
        if isinstance(whole, Layer):
            piece, self._padding = take_layer_columns(whole, taken)
            self._pieces.append((0, piece))
        else:
            self._pieces.append((0, whole[:, taken.start : taken.stop].clone()))

    def process_weights_after_loading(self, layer: Any) -> None:
        if hasattr(layer, "qgemm"):
            return
        with naming(layer.prefix):
            while self._tensors:
                shard, parts = self._tensors.popitem()
                self._cut(self._read(shard, parts), shard)
            pieces, self._pieces = sorted(self._pieces, key=lambda piece: piece[0]), []
            _check_complete(pieces, self._shape[0])
            device = self._reader.device
            merged = MergedLinear([each for _, each in pieces], self._padding, device, self._dtype)
        # Models look up the device and the dtype of `weight`.
        remove_placeholders(layer, set(self._reader.list_parts()) - {"weight"})
        layer.qgemm = merged
        if (values := merged.find_float_weight()) is not None:
            layer.weight.data = values
        # It compiles the kernels, which serve any number of rows.
        x = torch.zeros(1, self._shape[1], dtype=self._dtype, device=device)
        merged(x, None)
        if (bias := getattr(layer, "bias", None)) is not None:
            merged(x, bias.detach())

    def _read(self, shard: Any, parts: dict[str, Tensor]) -> Layer:
        layer = self._reader.read(self._name(shard), parts)
        # Latent attention finds this layer's weights by applying it to the identity matrix, which
        # calibrated scales would round or clip.
        if self._layer.prefix.endswith("kv_b_proj") and STATIC_SCALE in layer.inputs:
            return replace_activations(layer, None)
        return layer

    def apply(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return layer.qgemm(x, bias)


def _find_runs(sources: list[int]) -> list[tuple[int, range]]:
    """Return where each run of consecutive indices starts, and the indices. -1 is in none."""
    pairs = [(at, source) for at, source in enumerate(sources) if source >= 0]
    runs = [list(run) for _, run in itertools.groupby(pairs, lambda pair: pair[1] - pair[0])]
    return [(run[0][0], range(run[0][1], run[-1][1] + 1)) for run in runs]


def _check_complete(pieces: list[Piece], rows: int) -> None:
    end = 0
    for start, piece in [*pieces, (rows, None)]:
        if start != end:
            count = "no weights" if start > end else "two weights"
            raise Error(f"the checkpoint has {count} for its rows from {min(start, end)} on")
        if piece is not None:
            end += (piece.weight if isinstance(piece, Layer) else piece).shape[0]
