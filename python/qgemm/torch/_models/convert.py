"""`convert`."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import torch
from transformers import PreTrainedModel

from ..._checkpoint.layer import Activations, Checkpoint
from ..._native import Error
from ..._qtensor.transfer import check_device
from .config import Formats, QGemmConfig
from .install import Installer
from .loading import (
    apply_checkpoint,
    check_all_used,
    check_none_missing,
    load_model,
    make_skeleton,
)
from .quantizer import QGemmQuantizer, check_shape
from .report import report_float_weights
from .saving import make_saving_safe
from .selection import check_patterns
from .state import as_checkpoint, make_state
from .targets import find_targets

Model = TypeVar("Model", bound=torch.nn.Module)


def convert(
    model: Model,
    format: Formats = None,
    *,
    checkpoint: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    activations: Activations = "auto",
    skip: Iterable[str] | None = None,
    search: bool = True,
    device: Any = None,
    progress: bool = True,
) -> Model:
    """Turn a model's linear layers, gated MLPs and experts into quantized ones, in place.

    Their floating-point weights are let go. The model is returned.

    Args:
        model: A `transformers` model, or any other module.
        format: What floating-point weights are quantized to, as for `QGemmConfig`.
        checkpoint: What `qgemm.load` takes or returns. All the model's tensors are read from it,
            and its quantized layers stay as they are. The model may be on the ``meta`` device.
        activations: As for `Linear`. A checkpoint's layers follow the checkpoint by default.
        skip: As for `QGemmConfig`.
        search: As for `QGemmConfig`.
        device: Where the model goes, layer by layer. By default each part stays where it is, or
            goes from ``meta`` to the CPU if a checkpoint fills it.
        progress: Whether to show a progress bar, and then what stays in floating point.
    """
    if not isinstance(model, torch.nn.Module):
        raise Error(f"model is of type {type(model).__name__}, but must be a torch.nn.Module")
    if format is None and checkpoint is None:
        raise Error("convert needs a format, a checkpoint or both")
    config = QGemmConfig(format, activations=activations, skip=skip, search=search)
    device = None if device is None else check_device(device)
    if format is not None and not find_targets(model):
        raise Error("the model has no floating-point layer to quantize")
    check_patterns(model, config)

    state: dict[str, torch.Tensor] = {}
    if checkpoint is not None:
        tensors = as_checkpoint(checkpoint)
        config = apply_checkpoint(config, tensors, model)
        state = _match_tensors(model, tensors, config, progress)
    installer = Installer(model, config, state)
    _assign(model, state, device)
    finish(model, installer, config, device, progress)
    return model


def finish(
    model: torch.nn.Module, installer: Installer, config: QGemmConfig, device: Any, progress: bool
) -> None:
    """Install a model's layers, and report on it."""
    if not installer.pending:
        warnings.warn("qgemm: no layer is quantized in the checkpoint or by format", stacklevel=3)
    installer.run(device, progress)
    make_saving_safe(model, QGemmQuantizer(config))
    report_float_weights(model, progress)


def _list_tensors(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    options = {"remove_duplicate": False}
    return dict(model.named_parameters(**options)) | dict(model.named_buffers(**options))


def _match_tensors(
    model: torch.nn.Module, checkpoint: Checkpoint, config: QGemmConfig, progress: bool
) -> dict[str, torch.Tensor]:
    """Return a new value for each of the model's tensors that needs one."""
    own, saved = _list_tensors(model), model.state_dict().keys()
    if isinstance(model, PreTrainedModel):
        # A second model takes the checkpoint first, so that a failure leaves this one as it was.
        skeleton = make_skeleton(type(model), model.config)
        twin, missing = load_model(skeleton, checkpoint, config, progress, dtype=model.dtype)
        found = {name: each for name, each in _list_tensors(twin).items() if name not in missing}
    else:
        state = make_state(checkpoint, find_targets(model))
        found = {name: state[name][...] for name in state.keys() & own.keys()}
        check_all_used(state)
        if unused := sorted(state.keys() - own.keys()):
            text = f"qgemm: the model has no use for {len(unused)} tensors, such as {unused[0]}"
            warnings.warn(text, stacklevel=3)
        # A checkpoint needs only one of the names of a tied weight.
        by_identity = {own[name]: tensor for name, tensor in found.items()}
        found = {name: by_identity[t] for name, t in own.items() if t in by_identity} | found

    wanted = {name for name, tensor in own.items() if name in saved or tensor.is_meta}
    check_none_missing((wanted | saved) - found.keys() - {k for k in saved if "_extra_state" in k})
    for name in wanted:
        check_shape(name, found[name].shape, own[name].shape)
    return {name: found[name] for name in wanted}


def _assign(model: torch.nn.Module, state: dict[str, torch.Tensor], device: Any) -> None:
    """Give the model copies of its new tensors. Names that share a tensor go on sharing it."""
    names: dict[torch.Tensor, list[str]] = {}
    while state:
        name, tensor = state.popitem()
        names.setdefault(tensor, []).append(name)
    while names:
        tensor, shared = names.popitem()
        places = [(model.get_submodule(n.rpartition(".")[0]), n.rpartition(".")[2]) for n in shared]
        old = getattr(*places[0])
        # `transformers` has chosen which modules of a 16-bit model stay in f32.
        is_wider = isinstance(model, PreTrainedModel) and tensor.dtype == torch.float32
        dtype = tensor.dtype if is_wider and old.is_floating_point() else old.dtype
        new = tensor.detach().to(device or ("cpu" if old.is_meta else old.device), dtype, copy=True)
        if isinstance(old, torch.nn.Parameter):
            new = torch.nn.Parameter(new, old.requires_grad)
        for owner, attribute in places:
            setattr(owner, attribute, new)
