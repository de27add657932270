"""Small, random `transformers` models. Importing this skips a test file that cannot have them."""

import copy

import pytest

import qgemm as qg
from qgemm._formats.format import as_format, choose_search

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SIZES = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 1, "vocab_size": 128}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 64}
TOKENS = torch.arange(14).reshape(2, 7)


def make_model(kind="llama", **settings):
    torch.manual_seed(0)
    special = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"])
    config = transformers.AutoConfig.for_model(kind, **SIZES | HEADS | special | settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, bias in model.named_parameters():
        if name.endswith("bias"):
            bias.data.normal_(std=0.1)
    return model


def quantize_as_convert_does(values, format):
    return qg.quantize(values, format, rule=choose_search(as_format(format)))


def round_weights(model, format):
    """Return a copy whose layers have the values that they would have in a format."""
    model = copy.deepcopy(model)
    for name, weight in model.named_parameters():
        if name.endswith("_proj.weight"):
            weight.data = qg.dequantize(quantize_as_convert_does(weight.data, format))
    return model


def assert_same_logits(found, wanted):
    with torch.no_grad():
        found, wanted = found(TOKENS).logits, wanted(TOKENS).logits
    torch.testing.assert_close(found, wanted, rtol=0, atol=2**-15 * wanted.abs().max())
