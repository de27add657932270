"""Has `transformers` fill a new model from a checkpoint that qgemm has read."""

import contextlib
import copy
import re
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import transformers
from transformers.quantizers.quantizers_utils import should_convert_module

from ..._checkpoint.config import CONFIG_KEYS
from ..._checkpoint.layer import Checkpoint
from ..._native import Error
from .config import QGemmConfig
from .quantizer import StateConfig, check_shape
from .state import make_state
from .stored_weight import StoredWeight
from .targets import find_targets


def apply_checkpoint(config: QGemmConfig, checkpoint: Checkpoint, model: Any) -> QGemmConfig:
    """Return the options for a checkpoint whose floating-point layers must run quantized."""
    if checkpoint.online is None:
        return config
    format, spared = checkpoint.online
    if config.format not in (None, format):
        raise Error(f"the checkpoint's layers were trained to run as {format}, not {config.format}")
    if spared is not None:
        names = [target.names[0] for target in find_targets(model)]
        spared = [name for name in names if not should_convert_module(name, spared)]
    return QGemmConfig(format, activations=config.activations, skip=spared)


def make_skeleton(architecture: Any, settings: Any) -> Any:
    """Return a model on ``meta``."""
    with torch.device("meta"):
        return architecture(copy.deepcopy(settings))


def load_model(
    skeleton: Any,
    checkpoint: Checkpoint,
    config: QGemmConfig,
    progress: bool,
    **options: Any,
) -> tuple[Any, set[str]]:
    """Return a new model like `skeleton`, and the keys that the checkpoint lacks.

    Its quantized weights are `StoredWeight` parameters, and its other tensors may still be mapped.
    """
    state = make_state(checkpoint, find_targets(skeleton))
    loading = StateConfig(
        config.format, activations=config.activations, skip=config.skip, search=config.search
    )
    loading.has_module_names = checkpoint.is_own and state.keys() <= skeleton.state_dict().keys()
    settings = copy.deepcopy(skeleton.config)
    for section in (settings, settings.get_text_config(decoder=True)):
        for key in CONFIG_KEYS:
            vars(section).pop(key, None)

    with _showing_progress(progress):
        try:
            model, report = type(skeleton).from_pretrained(
                None,
                config=settings,
                state_dict=state,
                quantization_config=loading,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **options,
            )
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            raise Error(f"transformers cannot load the checkpoint: {error}") from error
    for mismatch in report["mismatched_keys"]:
        check_shape(*mismatch)
    check_all_used(state, model._keys_to_ignore_on_load_unexpected or ())
    return model, set(report["missing_keys"])


def check_all_used(state: Mapping[str, Any], ignored: Any = ()) -> None:
    """A quantized layer that the model has no place for means that they do not belong together."""
    for weight in state.values():
        for source in weight.list_sources() if isinstance(weight, StoredWeight) else ():
            if not source.is_used and not any(re.search(each, source.name) for each in ignored):
                raise Error(f"{source.name} is a quantized layer that the model has no place for")


def check_none_missing(keys: Any) -> None:
    """`transformers` would fill these with random numbers."""
    for key in sorted(keys):
        raise Error(f"the model needs {key}, which is not in the checkpoint")


@contextlib.contextmanager
def _showing_progress(is_shown: bool) -> Iterator[None]:
    is_hidden = not is_shown and transformers.logging.is_progress_bar_enabled()
    if is_hidden:
        transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        if is_hidden:
            transformers.logging.enable_progress_bar()
