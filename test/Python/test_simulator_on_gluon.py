"""The simulator agrees with Triton on which thread `tcgen05.ld.16x256b` gives each word."""

import subprocess

import numpy as np
import pytest

triton = pytest.importorskip("triton")
from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.experimental import gluon  # noqa: E402
from triton.experimental.gluon import language as gl  # noqa: E402
from triton.experimental.gluon._runtime import GluonASTSource  # noqa: E402
from triton.experimental.gluon.language.nvidia import blackwell  # noqa: E402

from triton_kernels import RUN_PTX  # noqa: E402


@gluon.jit
def _number(layout: gl.constexpr):
    rows = gl.arange(0, 128, gl.SliceLayout(1, layout))
    return rows[:, None] * 64 + gl.arange(0, 64, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def through_tensor_memory(out):
    """Stores each element's number with one shape, and loads it with the other."""
    memory = blackwell.allocate_tensor_memory(
        gl.int32, [128, 64], blackwell.TensorMemoryLayout([128, 64], 1)
    )
    memory.store(_number(memory.get_reg_layout(instr_variant="32x32b")))
    layout: gl.constexpr = memory.get_reg_layout(instr_variant="16x256b")
    gl.store(out + _number(layout), memory.load(layout))


def test_a_load_of_16_lanes(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    source = GluonASTSource(through_tensor_memory, {"out": "*i32"})
    compiled = triton.compile(source, GPUTarget("cuda", 100, 32), {"num_warps": 4})
    ptx = compiled.asm["ptx"]
    assert "tcgen05.st.sync.aligned.32x32b" in ptx
    assert "tcgen05.ld.sync.aligned.16x256b" in ptx

    command = [RUN_PTX, "-", f"--kernel={compiled.name}", f"--shared={compiled.metadata.shared}"]
    command += ["--threads=128", f"out:{tmp_path / 'out'}:{128 * 64 * 4}", "0", "0"]
    run = subprocess.run(command, input=ptx, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    np.testing.assert_array_equal(np.fromfile(tmp_path / "out", np.int32), np.arange(128 * 64))
