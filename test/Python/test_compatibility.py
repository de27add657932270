"""What each release wrote still opens, and means the same."""

import importlib
import json
import re
from pathlib import Path

import numpy as np
import pytest

import frozen
import qgemm as qg

ROOT = Path(__file__).parents[2]
RELEASES = sorted((ROOT / "test/Compatibility/Inputs").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.mark.parametrize("file", ["dialect.mlir", "generic.mlir", "dialect.mlirbc"])
def test_the_dialect_gives_the_same_bits(release, file):
    calls = qg.load(release / "calls.safetensors")
    results = frozen.run_dialect(release, file, calls)
    assert results.keys() == {name for name in calls if "." in name}
    for name, found in results.items():
        assert (found.shape, found.tobytes()) == (calls[name].shape, calls[name].tobytes()), name


def test_every_op_and_attribute_is_frozen():
    manual = (ROOT / "docs/dialect.md").read_text()
    ops = re.findall(r"^### `(qgemm\.\w+)`", manual, re.M)
    attributes = re.findall(r"^### (\w+)Attr$", manual, re.M)
    assert len(ops) >= 10
    assert len(attributes) >= 3
    text = "".join((release / "generic.mlir").read_text() for release in RELEASES)
    unreleased = (ROOT / "test/Compatibility/unreleased.mlir").read_text()
    ops = [op for op in ops if f"= {op} " not in unreleased]
    for name in [*(f'"{op}"' for op in ops), *(f"#qgemm.{each.lower()}<" for each in attributes)]:
        assert name in text


def test_bytecode_of_a_later_version_is_refused():
    content = (RELEASES[0] / "dialect.mlirbc").read_bytes()
    # A section of one byte, which holds the number 1 as a varint.
    version = bytes([7, 3, 3])
    assert content.count(version) == 1
    with pytest.raises(qg.Error, match="version 100 of the qgemm dialect, but this qgemm reads"):
        qg.compile(content.replace(version, bytes([7, 3, 201])), entry="rules")


def test_saved_weights_have_the_same_values(release):
    weights = qg.load(release / "weights.safetensors")
    values = qg.load(release / "values.safetensors")
    np.testing.assert_array_equal(weights.pop("x"), qg.load(release / "calls.safetensors")["x"])
    assert weights.keys() == values.keys()
    for name, weight in weights.items():
        np.testing.assert_array_equal(qg.dequantize(weight, target="reference"), values[name], name)
    for name in frozen.PRESETS:
        assert weights[name].format == name


@pytest.mark.usefixtures("torch")
def test_a_state_dict_loads(release):
    x = qg.load(release / "calls.safetensors")["x"]
    layers, wanted = frozen.make_layers(np.zeros_like(x)), frozen.make_layers(x)
    layers.load_state_dict(qg.load(release / "state_dict.safetensors", device="cpu"))
    assert layers[0].bias.equal(wanted[0].bias)
    for get in [lambda each: each[0].weight, lambda each: each[1].gate_up_proj.restore()]:
        assert qg.dequantize(get(layers)).equal(qg.dequantize(get(wanted)))


def test_a_saved_model_opens(release, torch):
    qt = pytest.importorskip("qgemm.torch")
    model = qt.from_pretrained(release / "model", activations=None, progress=False)
    assert isinstance(model.model.layers[0].mlp.experts, qt.Experts)
    wanted = qg.load(release / "logits.safetensors", device="cpu")["logits"]
    torch.testing.assert_close(
        frozen.run_model(model), wanted, rtol=0, atol=2**-15 * wanted.abs().max()
    )


@pytest.mark.parametrize("name", ["qgemm", "qgemm.torch"])
def test_names_and_parameters_stay(release, name):
    if name == "qgemm.torch":
        pytest.importorskip("torch")
    module = importlib.import_module(name)
    present = frozen.list_parameters(module)
    for member, parameters in json.loads((release / "python.json").read_text())[name].items():
        positional = [each for each in parameters if each.startswith("positional")]
        assert present[member][: len(positional)] == positional, member
        assert set(parameters) <= set(present[member]), member
    # Nothing is public by accident.
    public = {*module.__all__, "jax", "report", "torch", "vllm"}
    assert {each for each in vars(module) if each[0] != "_"} <= public
