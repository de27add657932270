"""A `QTensor` inside a module: it follows the module to a device, and into a `state_dict`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

from .._arrays.devices import align_rows
from .._checkpoint.layer import LIMIT, STATIC_SCALE, Activations, Layer, Unsupported
from .._checkpoint.layer_state import (
    describe_layer,
    list_parts,
    name_description,
    parse_description,
)
from .._checkpoint.own_format import reading_description
from .._formats.format import Format, as_format
from .._native import Error
from .._ops.bounded_scales import mark_scales
from .._ops.prepack import prepack, repack
from .._ops.relayout import to_plain
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import move_to_torch, to_numpy, to_torch
from ._spec import flatten, parse

_DESCRIPTION = "description"


def check_activations(activations: Activations) -> Activations:
    """Return the same choice, if it is one."""
    return activations if activations is None or activations == "auto" else as_format(activations)


def in_torch(weight: QTensor) -> QTensor:
    """Return the weights in PyTorch, on the device where they are."""
    device = "cpu" if weight._device.gpu is None else weight._device.gpu
    moved: QTensor = move_to_torch(weight, device)
    return moved


def _holds_bytes(weight: Format) -> bool:
    """Whether its codes stand for whole numbers that fit a byte, or for halves of them."""
    if weight.table:
        return all(each == round(each) and -128 <= each < 128 for each in weight.table)
    return weight.element.startswith(("int", "e2m1"))


@functools.cache
def choose_activations(weight: Format, device: torch.device) -> Format | None:
    """Return what ``activations="auto"`` means."""
    if weight.element == "ternary":
        # Such models are trained with these.
        return as_format("int8_row")
    if device.type == "cuda" and weight.element in ("e4m3", "e5m2"):
        return as_format("fp8_row" if weight.block[1] is None else "fp8_1x128")
    if device.type == "cpu" and _holds_bytes(weight):
        # A CPU multiplies bytes fastest. Short blocks keep an outlier from coarsening a whole row.
        # Sub-blocks are summed in integers only under one scale of the activations.
        return Format("int8", (1, 256 if weight.sub_block else 32))
    return None


class Weight(torch.nn.Module):
    """Weights that are prepacked for their device, and what their layer does to its input.

    It shares no memory with what it is made of, which may be a mapped file. On ``meta`` its tensors
    have the plain layout, since nothing can be unpacked there.
    """

    def __init__(
        self,
        layer: Layer,
        device: Any = None,
        dtype: torch.dtype | None = None,
        may_promise: bool = True,
    ) -> None:
        """Without `may_promise`, `spec` does not depend on the weights' values."""
        super().__init__()
        assert not isinstance(layer.activations, Unsupported)
        self.activations = check_activations(layer.activations)
        #: That of the floating-point weight which this stands for.
        self.dtype = dtype or torch.get_default_dtype()
        self._hold(layer, torch.device(device or in_torch(layer.weight).data.device), may_promise)

    def _pack(
        self, layer: Layer, device: torch.device, may_promise: bool
    ) -> tuple[list[torch.Tensor], str]:
        is_meta = device.type == "meta"
        given = move_to_torch(layer.weight, "cpu" if is_meta else device)
        inputs = {name: to_torch(each, given.data.device) for name, each in layer.inputs.items()}
        format: Any = self.activations
        if format == "auto":
            format = choose_activations(given.format, device)
        with torch.no_grad():
            if is_meta:
                weight = to_plain(given)
            else:
                weight = prepack(given) if may_promise else mark_scales(repack(given), False)
        arrays, spec = flatten(Layer(weight, inputs=inputs), format)
        if is_meta:
            return [
                torch.empty(each.shape, dtype=each.dtype, device=device) for each in arrays
            ], spec
        borrowed = {each.data_ptr() for each in list_parts(Layer(given, inputs=inputs)).values()}
        for index, array in enumerate(arrays):
            if array.data_ptr() in borrowed:
                arrays[index] = array.clone(memory_format=torch.contiguous_format)
        return [align_rows(arrays[0]), *arrays[1:]], spec

    def _hold(self, layer: Layer, device: torch.device, may_promise: bool = True) -> None:
        arrays, self.spec = self._pack(layer, device, may_promise)
        self._buffers.clear()
        for index, array in enumerate(arrays):
            self.register_buffer(f"part{index}", array, persistent=False)

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self._buffers["part0"].device

    def arrays(self) -> list[torch.Tensor]:
        """Return what goes with `spec`."""
        return list(self._buffers.values())

    def restore(self) -> QTensor:
        """Return the weights, with no copy."""
        return parse(self.spec).restore(self.arrays()).weight

    def _unpack(self) -> Layer:
        """Return the layer in the plain layout. Zeros stand in for tensors on ``meta``."""
        arrays = [
            torch.zeros((), dtype=each.dtype, device="cpu").expand(each.shape)
            if each.is_meta
            else each
            for each in self.arrays()
        ]
        layer = parse(self.spec).restore(arrays)
        return Layer(to_plain(layer.weight), self.activations, layer.inputs)

    def extra_repr(self) -> str:
        spec = parse(self.spec)
        return f"{spec.shape}, {spec.format}, activations={spec.activations}"

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> "Weight":
        before = self.device
        if (probe := fn(torch.empty(0, dtype=torch.uint8, device=before))).dtype != torch.uint8:
            raise Error("quantized weights have no dtype to change: use to(), not type()")
        self.dtype = fn(torch.empty(0, dtype=self.dtype, device=before)).dtype
        if probe.is_meta and before.type != "meta":
            self._hold(self._unpack(), probe.device)
        super()._apply(fn, recurse)
        if self.device != before and self.device.type != "meta":
            self._hold(self._unpack(), self.device)
        return self

    # Prepacked bytes are private to a version and a target, so a `state_dict` has the plain ones.

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        layer = self._unpack()
        arrays = self.arrays() if self.device.type == "meta" else flatten(layer, None)[0]
        description = torch.frombuffer(bytearray(describe_layer(layer)), dtype=torch.uint8)
        destination[name_description(prefix.removesuffix("."))] = description
        for index, array in enumerate(arrays):
            destination[f"{prefix}plain{index}"] = array.contiguous()

    def _load_from_state_dict(
        self,
        state: Any,
        prefix: str,
        metadata: Any,
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        layer = self._unpack()
        if _lacks_zeros(state, prefix, layer):
            weight = layer.weight
            plain = QTensor(weight.data, weight.scale, weight.format, shape=weight.shape)
            layer = dataclasses.replace(layer, weight=plain)
        arrays, spec = flatten(layer, None)
        wanted = {f"{prefix}plain{index}": each for index, each in enumerate(arrays)}
        known = {*wanted, prefix + _DESCRIPTION}
        unexpected += [key for key in state if key.startswith(prefix) and key not in known]
        try:
            # A state from version 0.1 has no description.
            if prefix + _DESCRIPTION in state:
                key = name_description(prefix.removesuffix("."))
                self._check_description(key, state[prefix + _DESCRIPTION], layer)
            if absent := [key for key in wanted if key not in state]:
                missing += absent
                return
            for key, old in wanted.items():
                if (state[key].shape, state[key].dtype) != (old.shape, old.dtype):
                    found = f"{state[key].dtype} of shape {tuple(state[key].shape)}"
                    raise Error(f"{key} is {found}, which does not fit {self.extra_repr()}")
        except Error as error:
            errors.append(str(error))
            return
        loaded = [state[key] for key in wanted]
        if loaded[0].is_meta:
            errors.append(f"{prefix}plain0 is on meta, so it holds no weights")
        elif metadata.get("assign_to_params_buffers"):
            self._hold(parse(spec).restore(loaded), loaded[0].device)
        else:
            self.overwrite(parse(spec).restore(loaded))

    def _check_description(self, key: str, tensor: torch.Tensor, layer: Layer) -> None:
        with reading_description(key):
            if tensor.dtype != torch.uint8 or tensor.ndim != 1:
                raise Error(f"it is not quantized, so it does not fit {self.extra_repr()}")
            found = parse_description(to_numpy(tensor).tobytes())
            own = parse_description(describe_layer(layer))
            for entry in (found, own):
                # Neither changes what the bytes mean.
                del entry["activations"], entry["format"]["rule"]
                entry["parts"] = list(entry["parts"])
            for field in own.keys() | found.keys():
                if found.get(field) != own.get(field):
                    has = f"its {field} is {found.get(field)}"
                    raise Error(f"{has}, which does not fit {self.extra_repr()}")

    def overwrite(self, layer: Layer) -> None:
        """Take new values. They go in place if they can, where a CUDA graph still finds them."""
        old = parse(self.spec)
        arrays, spec = self._pack(layer, self.device, old.storage.has_bounded_scales)
        is_frozen = self.arrays()[0].is_inference() and not torch.is_inference_mode_enabled()
        unbounded = old._replace(storage=old.storage._replace(has_bounded_scales=False))
        if parse(spec) not in (old, unbounded) or is_frozen:
            self._hold(layer, self.device)
            return
        for name, new in zip(list(self._buffers), arrays, strict=True):
            self._buffers[name].copy_(new)
        self.spec = spec


def _lacks_zeros(state: Any, prefix: str, layer: Layer) -> bool:
    """Whether a state is of the same int4 format, but from a rule that finds no zero points."""
    is_searched = list(list_parts(layer)) == ["data", "zero", "scale"]
    has_two = f"{prefix}plain1" in state and f"{prefix}plain2" not in state
    return is_searched and has_two and layer.weight.format.element == "int4"


class QuantizedModule(torch.nn.Module):
    """A module with `Weight` children, whose descriptions stand among its own `state_dict` keys."""

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        for name, child in self._modules.items():
            if isinstance(child, Weight) and (key := name_description(prefix + name)) in state:
                state[f"{prefix}{name}.{_DESCRIPTION}"] = state.pop(key)
        super()._load_from_state_dict(state, prefix, *rest)


def replace_activations(layer: Layer, activations: Activations) -> Layer:
    """Return a checkpoint's layer with the user's choice, of which ``auto`` keeps its own."""
    if activations != "auto":
        inputs = {k: v for k, v in layer.inputs.items() if k not in (STATIC_SCALE, LIMIT)}
        return dataclasses.replace(layer, activations=activations, inputs=inputs)
    if isinstance(layer.activations, Unsupported):
        raise Error(
            "its activations cannot be quantized as the checkpoint says: "
            f"{layer.activations.reason}. With activations=None they stay in floating point"
        )
    return layer
