"""The ggml back end in llama.cpp's own programs, and llama.cpp's own files in `qgemm.torch`."""

import os
import re
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import huggingface_hub
import pytest

BUILD = Path(__file__).parents[3] / "build"
SOURCE = Path(os.environ.get("QGEMM_LLAMA_CPP_DIR", BUILD / "llama.cpp/source"))
TYPES = "q4_0 q4_1 q5_0 q5_1 q8_0 q2_K q3_K q4_K q5_K q6_K iq4_nl iq4_xs mxfp4".split()  # noqa: SIM905


def run(program, *arguments, is_ours=True):
    """Return all that it printed. With our back end, that must have run."""
    ours = {"GGML_BACKEND_PATH": str(BUILD / "lib/libggml-qgemm.so"), "GGML_QGEMM_REPORT": "1"}
    result = subprocess.run(
        [BUILD / "llama.cpp/bin" / program, *map(str, arguments)],
        env=os.environ | (ours if is_ours else {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, result.stdout[-3000:]
    assert bool(re.search(r"qgemm ran [1-9]\d* products", result.stdout)) == is_ours
    return result.stdout


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """SmolLM2-135M as Q4_K_M, which has Q4_K, Q5_0, Q6_K and Q8_0."""
    folder = tmp_path_factory.mktemp("model")
    source = huggingface_hub.snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]
    )
    convert = [sys.executable, SOURCE / "convert_hf_to_gguf.py", source, "--outtype", "bf16"]
    subprocess.run([*convert, "--outfile", folder / "bf16.gguf"], check=True, capture_output=True)
    run("llama-quantize", folder / "bf16.gguf", folder / "model.gguf", "Q4_K_M", is_ours=False)
    return folder / "model.gguf"


@pytest.mark.parametrize("op", ["MUL_MAT", "MUL_MAT_ID"])
def test_its_own_tests_of_the_ops(op):
    printed = run("test-backend-ops", "test", "-b", "QGEMM", "-o", op)
    assert "FAIL" not in printed
    passed = set(re.findall(rf"{op}\(type_a=(\w+),.*OK", printed))
    assert passed >= set(TYPES)


def test_perplexity_is_that_of_stock(model, tmp_path):
    (tmp_path / "text").write_text(topics["types"], "utf-8")

    def measure(**options):
        flags = ["-m", model, "-f", tmp_path / "text", "-c", 512, "--chunks", 4]
        return float(re.search(r"PPL = ([\d.]+)", run("llama-perplexity", *flags, **options))[1])

    assert measure() == pytest.approx(measure(is_ours=False), rel=0.005)


@pytest.mark.parametrize("threads", [1, 3])
def test_every_product_of_a_token_is_ours(model, threads):
    flags = ["-m", model, "-p", 0, "-n", 4, "-r", 1, "-t", threads, "--no-warmup"]
    # Seven in each of 30 layers, and the output layer.
    assert f"qgemm ran {4 * 211} products" in run("llama-bench", *flags)


def test_the_file_opens_as_transformers_dequantizes_it(model):
    import torch
    import transformers

    import qgemm.torch as qt

    found = qt.from_pretrained(model, activations=None, progress=False)
    wanted = transformers.AutoModelForCausalLM.from_pretrained(
        model.parent, gguf_file=model.name, dtype=torch.float32
    )
    assert sum(isinstance(each, qt.Linear) for each in found.modules()) == 211
    with torch.no_grad():
        tokens = torch.arange(100, 120)[None]
        torch.testing.assert_close(found(tokens).logits, wanted(tokens).logits, atol=1e-3, rtol=0)
