from pathlib import Path

import numpy as np
import pytest
from frontends import call, open_session, raise_products, run
from minilm import INPUTS, pool, prepare, tokenize

ROOT = Path(__file__).parents[3]
SENTENCES = [
    "The cat sits on the mat.",
    "A compiler turns quantized products into fast kernels for every machine.",
    "Hello",
]


@pytest.fixture(scope="module", params=["int8", "nbits"])
def model(request, tmp_path_factory):
    path, ir = prepare(request.param, tmp_path_factory.mktemp(request.param))
    return request.param, open_session(path), ir


def assert_same_embeddings(kind, found, wanted):
    # The int8 model rounds its activations in each layer. A last bit can change a code there, so
    # the states are only as alike as two roundings are.
    distance = 1 - (found * wanted).sum(1)
    assert distance.max() < (2e-3 if kind == "int8" else 1e-6)


def test_every_product_is_raised(model):
    kind, _, ir = model
    products = raise_products(ir)
    assert len(products) == 36
    weights = "xi8> scale" if kind == "int8" else "xi4> as unsigned"
    assert all("tensor<?x" in each and weights in each for each in products)


def test_embeddings_are_onnx_runtimes(model):
    kind, session, ir = model
    inputs = tokenize(SENTENCES)
    found, summary = run(ir, inputs, "--check")
    assert summary["passed"]
    [wanted] = session.run(None, dict(zip(INPUTS, inputs, strict=True)))
    assert_same_embeddings(kind, pool(found, inputs[1]), pool(wanted, inputs[1]))


@pytest.mark.parametrize("model", ["int8"], indirect=True)
def test_the_example_host(model, tmp_path):
    kind, session, ir = model
    call("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "qgemm")
    call(
        *("cmake", "-G", "Ninja", "-S", ROOT / "docs/examples/host", "-B", tmp_path / "host"),
        *("-DCMAKE_C_COMPILER=clang-22", "-DCMAKE_CXX_COMPILER=clang++-22"),
        *(f"-DCMAKE_PREFIX_PATH={tmp_path / 'qgemm'}", f"-DMODEL={ir}"),
    )
    call("ninja", "-C", tmp_path / "host")
    inputs = tokenize(SENTENCES[:1])
    found = np.array(call(tmp_path / "host/embed", *inputs[0][0]).stdout.split(), float)
    [wanted] = session.run(None, dict(zip(INPUTS, inputs, strict=True)))
    assert_same_embeddings(kind, found[None] / np.linalg.norm(found), pool(wanted, inputs[1]))
