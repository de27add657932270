"""Checkpoints that bitsandbytes wrote, against its own decoder."""

import bitsandbytes
import pytest

import qgemm as qg
import qgemm.torch as qt
from models import assert_same_logits, make_model, torch, transformers


@pytest.mark.parametrize(("kind", "is_nested"), [("nf4", False), ("nf4", True), ("fp4", True)])
def test_a_model(tmp_path, kind, is_nested):
    wanted = make_model()
    wanted.save_pretrained(tmp_path / "float")
    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type=kind, bnb_4bit_use_double_quant=is_nested
    )
    theirs = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "float", quantization_config=config, dtype=torch.float32, device_map="cpu"
    )
    theirs.save_pretrained(tmp_path / "saved")
    tensors = qg.load(tmp_path / "saved", device="cpu")
    for name, weight in theirs.named_parameters():
        if isinstance(weight, bitsandbytes.nn.Params4bit):
            values = bitsandbytes.functional.dequantize_4bit(weight.data, weight.quant_state)
            assert torch.equal(qg.dequantize(tensors[name]), values)
            wanted.get_parameter(name).data = values
    assert_same_logits(qt.from_pretrained(tmp_path / "saved", progress=False), wanted)
