"""`convert`."""

import fnmatch
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import torch
from tqdm.auto import tqdm

from .._checkpoint._load import load
from .._checkpoint._tensors import naming
from .._formats.format import Format, as_format
from .._native import Error
from .._qtensor.transfer import check_device, move_to_torch
from ._expert_sites import ExpertsSite, is_experts
from ._fuse import fuse
from ._restore import Restorer
from ._sites import Conv1DSite, LinearSite, Site
from ._weight import Activations, check_activations

_USUALLY_SKIPPED = ("lm_head", "gate", "router", "shared_expert_gate")

Model = TypeVar("Model", bound=torch.nn.Module)


def convert(
    model: Model,
    format: Format | str | None = None,
    *,
    checkpoint: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    activations: Activations = "auto",
    skip: Iterable[str] | None = None,
    device: Any = None,
    progress: bool = True,
) -> Model:
    """Replace a model's linear layers, gated MLPs and experts with quantized ones, in place.

    Their floating-point weights are let go. The model is returned.

    Args:
        model: A `transformers` model, or any other module.
        format: What floating-point weights are quantized to, by rounding to nearest.
        checkpoint: What `qgemm.load` takes or returns. All the model's tensors are read from it,
            and its quantized layers stay as they are. The model may be on the ``meta`` device.
        activations: As for `Linear`.
        skip: Patterns for the names of modules that `format` is to leave alone, such as
            ``"layers.0"``. The default is the output layer and the routers of experts.
        device: Where the model goes, layer by layer. By default each part stays where it is, or
            goes from ``meta`` to the CPU.
        progress: Whether to show a progress bar.
    """
    if not isinstance(model, torch.nn.Module):
        raise Error(f"model is of type {type(model).__name__}, but must be a torch.nn.Module")
    if format is None and checkpoint is None:
        raise Error("convert needs a format, a checkpoint or both")
    format = None if format is None else as_format(format)
    activations = check_activations(activations)
    device = None if device is None else check_device(device)
    sites = _find_sites(model)
    chosen = [] if format is None else _choose(model, sites, skip)
    devices = {site: device or site.find_device() for site in sites}

    stored: dict[Site, Any] = {}
    if checkpoint is None:
        for site in chosen:
            with naming(site.names[0]):
                site.check_values()
    else:
        tensors = checkpoint if isinstance(checkpoint, Mapping) else load(checkpoint)
        restorer = Restorer(model, tensors, sites)
        restorer.restore(device, {name for site in chosen for name in site.list_parameters()})
        stored = restorer.stored

    pending = list(dict.fromkeys([*stored, *chosen]))
    if not pending:
        warnings.warn("qgemm: no layer is quantized in the checkpoint or by format", stacklevel=2)
    for site in tqdm(pending, "Converting", unit="layer", disable=not progress):
        with naming(site.names[0]):
            if format is None or site in stored:
                weights = {
                    key: move_to_torch(w, devices[site]) for key, w in stored.pop(site).items()
                }
            else:
                weights = site.quantize(format, devices[site])
            site.replace(site.build(weights, activations))
    for module in list(model.modules()):
        fuse(module)
    if device is not None:
        model.to(device)
    return model


def _find_sites(model: torch.nn.Module) -> list[Site]:
    names: dict[torch.nn.Module, list[str]] = {}
    for name, module in model.named_modules(remove_duplicate=False):
        names.setdefault(module, []).append(name)
    sites = [kind(model, names[module]) for module in names if (kind := _classify(module))]
    if any("" in site.names for site in sites):
        raise Error("a lone layer cannot be replaced in place: put it in a torch.nn.Sequential")
    return sites


def _classify(module: torch.nn.Module) -> type[Site] | None:
    # A subclass may do anything, and its parent may use its weight rather than call it.
    if type(module) is torch.nn.Linear:
        return LinearSite
    if type(module) is getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", None):
        return Conv1DSite
    return ExpertsSite if is_experts(module) else None


def _matches(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*")


def _choose(model: torch.nn.Module, sites: list[Site], skip: Iterable[str] | None) -> list[Site]:
    if not sites:
        raise Error("the model has no floating-point layer to quantize")
    if skip is None:
        head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
        return [
            site
            for site in sites
            if site.module is not head and site.names[0].split(".")[-1] not in _USUALLY_SKIPPED
        ]
    patterns = [skip] if isinstance(skip, str) else list(skip)
    for pattern in patterns:
        if not any(_matches(name, pattern) for name, _ in model.named_modules()):
            raise Error(f"skip has {pattern!r}, which matches no module")
    return [
        site
        for site in sites
        if not any(_matches(name, pattern) for name in site.names for pattern in patterns)
    ]
