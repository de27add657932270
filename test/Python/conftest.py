import os
import re
import subprocess

import pytest

import fusion
import memory
import qgemm as qg
from machine import Machine
from qgemm._runtime.cache import kernels

ALL = qg.targets()
# These two differ in one instruction, which test_cpu_products.py covers.
if "avx512-bf16" in ALL:
    ALL = [target for target in ALL if target != "avx512-vnni"]
CPUS = [target for target in ALL if not target.startswith("sm_")]
GPUS = [target for target in ALL if target not in CPUS]
BEST = [CPUS[-1], *GPUS[-2:]]
# The tests that need a GPU's code, but not its memory, also run on these.
SIMULATED = [f"simulate:{name}" for name in os.environ.get("QGEMM_TEST_SIMULATE", "").split()]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test that names a target whose back end the build has left out."""
    try:
        return (yield)
    except (qg.Error, AssertionError, subprocess.CalledProcessError) as error:
        text = f"{error} {getattr(error, 'stderr', '')}"
        named = re.search(r"unknown target '(sm_|avx|neon)[^;]*; .*? targets are (.*?), and ", text)
        if named and named[1] not in named[2]:
            pytest.skip("its back end is left out")
        raise


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keep away from the user's cache and tuning."""
    folder = tmp_path_factory.getbasetemp()
    # Workers share their kernels.
    shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    os.environ["QGEMM_CACHE_DIR"] = str(shared / "cache")
    os.environ.pop("QGEMM_TUNING_FILE", None)


@pytest.fixture(params=ALL)
def machine(request):
    return Machine(request.param)


@pytest.fixture(params=CPUS)
def cpu(request):
    return Machine(request.param)


# For tests of what all CPU targets share, since each target takes a compilation.
@pytest.fixture(params=["reference", *BEST])
def main_machine(request):
    return Machine(request.param)


@pytest.fixture(params=BEST)
def compiling_machine(request):
    return Machine(request.param)


@pytest.fixture(params=["simulate:sm_90a", *GPUS])
def tensor_cores(request):
    return Machine(request.param)


@pytest.fixture
def compiled(monkeypatch):
    """Each function that the test makes `matmul` compile for an epilogue."""
    yield fusion.record_compiled(monkeypatch)
    kernels.clear()


@pytest.fixture
def gpu_torch():
    """PyTorch, where there is a GPU."""
    if not GPUS:
        pytest.skip("there is no GPU")
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def checkpoint():
    if path := os.environ.get("QGEMM_TEST_CHECKPOINT"):
        return path
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")
    except OSError as error:
        pytest.skip(f"SmolLM2 cannot be fetched: {error}")


@pytest.fixture
def hub(checkpoint):
    """Skips a test unless SmolLM2 can be fetched by name."""
    if checkpoint == os.environ.get("QGEMM_TEST_CHECKPOINT"):
        pytest.skip("a file stands in for the hub")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture
def transformers(torch):
    return pytest.importorskip("transformers")


@pytest.fixture
def write_gguf(tmp_path):
    """Takes each tensor's array and its type, or None for a plain one, and returns a path."""

    def write(tensors):
        writer = pytest.importorskip("gguf").GGUFWriter(tmp_path / "model.gguf", "llama")
        for name, (array, kind) in tensors.items():
            writer.add_tensor(name, array, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return tmp_path / "model.gguf"

    return write


@pytest.fixture(params=["cpu", *["cuda"] * bool(GPUS)])
def device(request):
    return request.param


@pytest.fixture
def record_ops(torch):
    """A context that lists each call of one of qgemm's ops, with its arguments."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Recorder(TorchDispatchMode):
        def __enter__(self):
            super().__enter__()
            self.calls = []
            return self.calls

        def __torch_dispatch__(self, op, types, arguments=(), named=None):
            if op.namespace == "qgemm":
                self.calls.append((op, arguments))
            return op(*arguments, **named or {})

    return Recorder


@pytest.fixture(params=GPUS + SIMULATED or [None])
def gpu(request):
    if request.param not in SIMULATED:
        request.getfixturevalue("gpu_torch")
    return Machine(request.param)


@pytest.fixture
def stale_memory(monkeypatch):
    """Results and workspaces start as poison, and end at a guard page."""
    memory.guard_results(monkeypatch)
    # A launcher keeps the allocator that it was made with.
    kernels.clear()
    yield
    kernels.clear()
