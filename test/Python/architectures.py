"""Quantizes, saves and loads a tiny random model of each causal and seq2seq architecture.

Each must give the logits of the same model with dequantized weights, and the same bits once it is
saved and loaded. Run as a program, it tries them all, or those that are named.
"""

import argparse
import re
import sys
import tempfile
import warnings
from pathlib import Path

import torch
import transformers
from transformers.models.auto import modeling_auto

import qgemm as qg
import qgemm.torch as qt
from models import quantize_as_convert_does
from tiny_configs import make_config

FORMAT = "int4_g128"
TOKENS = torch.arange(3, 17).reshape(2, 7)
#: Of the bytes of a model's matrices, but for embeddings, convolutions and the output layer.
LEAST_QUANTIZED = 0.9
NO_PRODUCTS = (torch.nn.Embedding, torch.nn.modules.conv._ConvNd)
OUTSIDE = re.compile("lm_head|pos(ition)?_emb")

KINDS = {
    "causal": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    "seq2seq": modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
}
ALL = [f"{kind}:{name}" for kind, names in KINDS.items() for name in names]


class NotBuiltError(Exception):
    """The tiny model does not run in floating point, so it says nothing about qgemm."""


@torch.no_grad()
def run(model):
    inputs = {"input_ids": TOKENS}
    if model.config.is_encoder_decoder and "CausalLM" not in type(model).__name__:
        inputs["decoder_input_ids"] = TOKENS
    # Some models are random even in evaluation.
    torch.manual_seed(0)
    return model(**inputs, use_cache=False).logits


def build(names, name, folder):
    """Save a random model, and return it as `transformers` loads it."""
    try:
        config = make_config(name)
        kind = getattr(transformers, names[name])
        if not isinstance(config, kind.config_class):
            config = config.get_text_config()
        with torch.device("meta"):
            size = sum(each.numel() for each in kind(config).parameters())
        assert size < 6e7, f"it has {size} parameters"
        torch.manual_seed(0)
        kind(config).save_pretrained(folder)
        torch.manual_seed(0)
        model = kind.from_pretrained(folder)
        assert run(model).isfinite().all()
    except Exception as error:
        raise NotBuiltError(f"{type(error).__name__}: {error}") from error
    return model


def round_like(reference, converted):
    """Round the weights that `converted` has quantized. Return their share of the bytes."""
    kept = dict(converted.named_parameters(remove_duplicate=False))
    head, rounded, total = reference.get_output_embeddings(), 0, 0
    for name, weight in reference.named_parameters():
        module = reference.get_submodule(name.rpartition(".")[0])
        if name not in kept:
            is_transposed = getattr(module, "is_transposed", False)
            is_transposed |= type(module).__name__ in ("Conv1D", "Llama4TextExperts")
            rows = weight.data.mT if is_transposed else weight.data
            rows.copy_(qg.dequantize(quantize_as_convert_does(rows, FORMAT)))
            rounded += weight.nbytes
        is_outside = module is head or isinstance(module, NO_PRODUCTS) or OUTSIDE.search(name)
        total += weight.nbytes * (weight.ndim > 1 and (name not in kept or not is_outside))
    layers = [m for m in converted.modules() if isinstance(m, qt.Linear | qt.Experts)]
    held = sum(each.nbytes for each in {b for layer in layers for b in layer.buffers()})
    assert held < rounded / 4, f"{rounded} bytes of f32 became {held}"
    return rounded / total


def check(architecture):
    kind, name = architecture.split(":")
    config = qt.QGemmConfig(FORMAT, activations=None)
    with tempfile.TemporaryDirectory() as folder:
        reference = build(KINDS[kind], name, original := Path(folder, "float"))
        torch.manual_seed(0)
        model = type(reference).from_pretrained(original, quantization_config=config)
        share = round_like(reference, model)
        found, wanted = run(model), run(reference)
        torch.testing.assert_close(found, wanted, rtol=0, atol=2**-12 * wanted.abs().max())

        model.save_pretrained(saved := Path(folder, "saved"))
        assert torch.equal(run(type(model).from_pretrained(saved)), found), "loaded by transformers"
        assert torch.equal(run(qt.from_pretrained(saved, progress=False)), found), "by qgemm"
    assert share >= LEAST_QUANTIZED, f"the logits match, but only {share:.0%} is quantized"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", nargs="*", default=ALL, help="such as causal:llama")
    names = parser.parse_args().architecture
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore")
    counts = dict.fromkeys(["match", "refused", "failed", "not built"], 0)
    for name in names:
        outcome, cause = "match", ""
        try:
            check(name)
        except Exception as error:
            outcome = {NotBuiltError: "not built", qg.Error: "refused"}.get(type(error), "failed")
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:240]
        counts[outcome] += 1
        print(f"{name:40} {outcome} {cause}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return counts["match"] < 0.95 * len(names)


if __name__ == "__main__":
    sys.exit(main())
