"""Threads, forks, exits and memory: what a server asks of the package."""

import gc
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import qgemm as qg
from capped import IS_SANITIZED
from machine import require_back_end
from qgemm import _native
from qgemm._runtime import cache, programs
from test_leaks import measure_memory

MOCK_CUDA = Path(__file__).parents[2] / "build/test/Unit/MockCuda"


def run_python(script, **environment):
    """Run a script in a process that has done nothing else, and return what it prints."""
    command = [sys.executable, "-c", f"import os, numpy as np, qgemm as qg\n{script}"]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def write_doubling(columns):
    kind = f"tensor<?x{columns}xf32>"
    return f"""func.func @f(%x: {kind}) -> {kind} {{
      %y = arith.addf %x, %x : {kind}
      return %y : {kind} }}"""


@pytest.fixture
def compilations(monkeypatch):
    """The requests that reach the compiler from now on."""
    requests, compile = [], _native.compile
    monkeypatch.setattr(_native, "compile", lambda *args: requests.append(args) or compile(*args))
    return requests


def test_threads_that_make_the_same_first_call_compile_once(compilations):
    x, barrier = np.ones((3, 53), np.float32), threading.Barrier(16)

    def multiply(_):
        barrier.wait()
        return qg.matmul(x, x)

    with ThreadPoolExecutor(16) as pool:
        assert all((found == 53).all() for found in pool.map(multiply, range(16)))
    assert len(compilations) == 1


def test_a_dropped_kernel_is_freed():
    kernel = qg.compile(write_doubling(3))
    assert (kernel(np.ones((2, 3), np.float32)) == 2).all()
    held = programs.compiler.programs.values()
    own = [weakref.ref(each) for each in held if each.request.source == write_doubling(3).encode()]
    assert len(own) == 2
    del kernel
    assert [each() for each in own] == [None, None]


@pytest.mark.skipif(IS_SANITIZED, reason="ASan's allocator does not answer mallinfo2")
def test_dropped_kernels_leave_no_memory_behind():
    def churn(count):
        for _ in range(count):
            qg.compile(write_doubling(5), "cpu")(np.ones((2, 5), np.float32))
        return measure_memory()[0]

    before = churn(5)
    # One kernel that stayed would take more than this.
    assert churn(50) - before < 50_000


def test_the_cache_is_bounded_and_keeps_what_is_in_use(monkeypatch, compilations):
    monkeypatch.setattr(cache, "GENERATION", 4)
    cache.kernels.clear()
    gc.collect()
    others = len(programs.compiler.programs)

    def multiply(depth):
        x = np.ones((1, depth), np.float32)
        assert qg.matmul(x, x, target="reference") == depth

    for depth in range(2, 40):
        multiply(1)
        multiply(depth)
        assert len(programs.compiler.programs) <= others + 8
    assert len(compilations) == 39
    multiply(2)
    assert len(compilations) == 40


def test_exit_waits_for_a_daemon_thread_that_compiles(tmp_path):
    script = """
import sys, threading
started, compile = threading.Event(), qg._native.compile
qg._native.compile = lambda *request: started.set() or compile(*request)
# So the main thread runs again only once the compiler has let go of the GIL.
sys.setswitchinterval(1000)
x = np.ones((3, 300), np.float32)
threading.Thread(target=qg.matmul, args=(x, x), daemon=True).start()
started.wait()
"""
    run_python(script, QGEMM_CACHE_DIR=tmp_path)
    assert len(list(tmp_path.glob("llvmcache-*"))) == 1


def test_a_child_compiles_what_its_parent_was_compiling():
    script = """
import threading
x, compile = np.ones((1, 7), np.float32), qg._native.compile
started, never = threading.Event(), threading.Event()
qg._native.compile = lambda *_: started.set() or never.wait()
multiply = lambda: qg.matmul(x, x, target="reference")
threading.Thread(target=multiply, daemon=True).start()
started.wait()
qg._native.compile = compile
if os.fork() == 0:
    print(multiply().item(), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(script) == "7.0"


FORK_AFTER_TARGETS = f"""
targets = qg.targets()
if os.fork() == 0:
    qg.compile({write_doubling(4)!r}, targets[-1])
    print(targets[-1], qg.targets() == targets, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(not MOCK_CUDA.exists(), reason="the mock driver is not built")
def test_cuda_works_in_a_child_after_targets_with_a_mock():
    require_back_end("sm_90a")
    assert run_python(FORK_AFTER_TARGETS, LD_LIBRARY_PATH=MOCK_CUDA) == "sm_90a True"


@pytest.mark.usefixtures("gpu_torch")
def test_cuda_works_in_a_child_after_targets():
    assert run_python(FORK_AFTER_TARGETS) == f"{qg.targets()[-1]} True"


@pytest.mark.usefixtures("torch")
def test_openmp_binding_leaves_the_pool_all_its_cores():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is one core")
    script = """
given = os.sched_getaffinity(0)
import torch
assert len(os.sched_getaffinity(0)) < len(given)
# A limit of our own, so that a CPU quota does not set one.
qg.set_num_threads(2)
qg.quantize(np.ones((4096, 512), np.float32), "int8_row")
tasks = [int(task) for task in os.listdir("/proc/self/task")]
workers = [task for task in tasks if open(f"/proc/self/task/{task}/comm").read() == "qgemm\\n"]
print([os.sched_getaffinity(worker) == given for worker in workers])
"""
    assert run_python(script, OMP_PROC_BIND="true") == "[True]"


@pytest.mark.usefixtures("gpu_torch")
def test_the_very_first_call_inside_a_capture():
    script = """
import torch
x, graph = torch.zeros(5, 272, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    found = qg.matmul(x, x, quantize="int8_row", epilogue=lambda acc, k=2.0: acc * k)
x.fill_(127)
graph.replay()
print(found.unique().item())
"""
    assert float(run_python(script)) == 2 * 127 * 127 * 272


def test_a_graph_outlives_its_kernel(gpu_torch):
    x, graph = gpu_torch.ones(4, 6, device="cuda"), gpu_torch.cuda.CUDAGraph()
    kernel = qg.compile(write_doubling(6))
    with gpu_torch.cuda.graph(graph):
        found = kernel(x)
    del kernel
    # Each load unloads whatever has no owner.
    for columns in (7, 8, 9):
        qg.compile(write_doubling(columns), "cuda")
        x.fill_(columns)
        graph.replay()
        assert (found == 2 * columns).all()


@pytest.mark.parametrize("is_capturing", [False, True])
def test_a_queued_launch_outlives_its_kernel(gpu_torch, is_capturing):
    cuda, x = gpu_torch.cuda, gpu_torch.ones(4, 10, device="cuda")
    graph, busy = cuda.CUDAGraph(), cuda.Stream()
    square = write_doubling(10).replace("addf", "mulf")
    # From now on it is in the disk cache, and loads at once.
    qg.compile(square)(x)
    kernel = qg.compile(write_doubling(10))
    with cuda.stream(busy):
        kernel(x)
        cuda.synchronize()
        cuda._sleep(2_000_000_000)
        found = kernel(x)
    del kernel
    with cuda.stream(cuda.Stream()):
        if is_capturing:
            graph.capture_begin()
        # This loads a module, and so unloads the first while its launch is still queued.
        later = qg.compile(square)(x)
        if is_capturing:
            graph.capture_end()
            graph.replay()
    cuda.synchronize()
    assert (found == 2).all()
    assert (later == 1).all()
