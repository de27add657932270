"""A real model's weights, read from its own file and quantized by `qgemm-run`."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import qgemm as qg

ROOT = Path(__file__).parents[2]
GPUS = [target for target in qg.targets() if target in ("sm_89", "sm_90a")]


@pytest.fixture(scope="module")
def checkpoint():
    if path := os.environ.get("QGEMM_TEST_CHECKPOINT"):
        return path
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")
    except OSError as error:
        pytest.skip(f"SmolLM2 cannot be fetched: {error}")


@pytest.mark.parametrize("layer", ["up_proj", "down_proj"])
@pytest.mark.parametrize(
    ("example", "target"),
    [("linear_ternary", "cpu"), *[("linear_fp8", target) for target in ["cpu", *GPUS]]],
)
def test_smollm2(checkpoint, example, target, layer):
    # The wheel's tool if the package came from one, and otherwise the build's.
    folders = [Path(qg.__file__).parent / "bin", ROOT / "build/bin"]
    tool = shutil.which("qgemm-run", path=os.pathsep.join(map(str, folders)))
    assert tool, "qgemm-run is not built"
    command = [tool, ROOT / f"docs/examples/{example}.mlir", "--input", checkpoint]
    command += ["--bind", f"weight=model.layers.0.mlp.{layer}.weight", "--dim", "M=33"]
    result = subprocess.run(
        [*command, "--target", target, "--check"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
