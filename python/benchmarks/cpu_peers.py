"""What the CPU benchmark compares with: ggml, a ternary C library, and the bare instruction."""

import ctypes
import math
import subprocess
import tempfile
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from common import WrongResultError
from cpu_problem import Array, Calls, Problem

TERNARY_HELP = """a shared library to compare ternary products with. It exports
`void pack(const int8_t *w, int N, int K, uint8_t *packed)`, which turns [N][K] values from -1 to 1
into N*K/4 bytes that start as zero, and `void matmul(const float *x, const uint8_t *packed,
const float *scale, int M, int N, int K, float *y)`, which quantizes each row of x[M][K] to int8,
and writes y[M][N] with one scale for each of the N. It must accept the shapes that are run"""

#: ggml's number for each of its types.
GGML_TYPES = {"f32": 0, "q4_0": 2, "q8_0": 8, "q4_K": 12, "q6_K": 14, "tq2_0": 35, "mxfp4": 39}
#: ggml's int8 activations are its own, so its result is only about that of the f32 ones.
GGML_TOLERANCE = 0.02

#: One step on register `r`, and its operations.
INSTRUCTIONS = {
    "vpdpbusd": (r"vpdpbusd %zmm14, %zmm15, %zmm\r", 128),
    "vpmaddubsw": (r"vpmaddubsw %ymm14, %ymm15, %ymm13; vpaddw %ymm13, %ymm\r, %ymm\r", 64),
    "fma": (r"vfmadd231ps %zmm14, %zmm15, %zmm\r", 32),
    "fma256": (r"vfmadd231ps %ymm14, %ymm15, %ymm\r", 16),
}
_CHAINS = 12
_IGNORE_LOG = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)(lambda *_: None)


def point(array: Array) -> Any:
    """Return an array's address."""
    return array.ctypes.data_as(c_void_p)


def prepare_ternary(library: ctypes.CDLL, problem: Problem, copies: int) -> Calls:
    """Multiply with a C library."""
    m, n, k = problem.shape
    size = math.ceil(n * k / 4)
    packed, y = np.zeros(size, np.uint8), np.full((m, n), np.nan, np.float32)
    library.pack(point(np.sign(problem.w_values).astype(np.int8)), n, k, point(packed))

    def prepare() -> Callable[[], object]:
        # On a cache line, as ours are.
        memory = np.empty(size + 64, np.uint8)
        copy = memory[-memory.ctypes.data % 64 :][:size]
        copy[...] = packed
        arguments = (point(problem.x), point(copy), point(problem.w.scale), m, n, k, point(y))
        return lambda: library.matmul(*arguments)

    calls = [prepare() for _ in range(copies)]
    calls[-1]()
    problem.check(y)
    return calls


def load_peak(name: str) -> Callable[[Problem, int], Calls]:
    """Make a contender that does a product's operations with one instruction, on registers."""
    step, operations = INSTRUCTIONS[name]
    registers = ",".join(map(str, range(_CHAINS)))
    source = f".globl run\nrun: vzeroall\n1:\n.irp r,{registers}\n{step}\n.endr\n"
    source += 'dec %rdi\njg 1b\nvzeroupper\nret\n.section .note.GNU-stack,""\n'
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-shared", "-x", "assembler", "-", "-o", f"{folder}/peak.so"]
        subprocess.run(command, input=source, text=True, check=True)
        run = ctypes.CDLL(f"{folder}/peak.so").run
    return lambda problem, _: [
        lambda: run(c_int64(problem.shape.operations // (operations * _CHAINS)))
    ]


def check_near(found: Array, wanted: Array, tolerance: float = GGML_TOLERANCE) -> None:
    """Check the result of a peer that quantizes in its own way."""
    if not np.linalg.norm(found - wanted) <= tolerance * np.linalg.norm(wanted):
        raise WrongResultError("the result is far from that of its own weights")


class ContextOptions(ctypes.Structure):
    """``ggml_init_params``."""

    _fields_ = (("bytes", c_size_t), ("memory", c_void_p), ("has_no_data", c_bool))


class Ggml:
    """One build of ggml's CPU back end, on one thread, with its repacking where it has one."""

    def __init__(self, path: Path) -> None:
        self._base = ctypes.CDLL(str(path.parent / "libggml-base.so"), ctypes.RTLD_GLOBAL)
        self._call("log_set", _IGNORE_LOG, None)
        start = ctypes.CDLL(str(path)).ggml_backend_init
        start.restype = c_void_p
        registry = c_void_p(start())
        device = self._call("backend_reg_dev_get", registry, c_size_t(0))
        self._backend = self._call("backend_dev_init", device, None)

        def find(name: str, *types: Any) -> Any:
            address = self._call("backend_reg_get_proc_address", registry, c_char_p(name.encode()))
            return ctypes.CFUNCTYPE(*types)(address.value or 0)

        find("ggml_backend_set_n_threads", None, c_void_p, c_int)(self._backend, 1)
        extras = find("ggml_backend_dev_get_extra_bufts", ctypes.POINTER(c_void_p), c_void_p)
        self._repacked = c_void_p(extras(device)[0])
        if not self._repacked:
            print(f"{path.name} was built without repacking, which may halve its speed")
        self._plain = self._call("backend_dev_buffer_type", device)
        self._device = device
        self._owned: list[tuple[str, c_void_p]] = []

    def _call(self, name: str, *arguments: Any) -> c_void_p:
        function = getattr(self._base, f"ggml_{name}")
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def _new_context(self) -> c_void_p:
        context = self._call("init", ContextOptions(1 << 16, None, True))
        self._owned.append(("free", context))
        return context

    def _new_matrix(self, context: c_void_p, kind: str, rows: int, columns: int) -> c_void_p:
        return self._call(
            "new_tensor_2d", context, GGML_TYPES[kind], c_int64(columns), c_int64(rows)
        )

    def _allocate(self, context: c_void_p, memory: c_void_p) -> None:
        buffer = self._call("backend_alloc_ctx_tensors_from_buft", context, memory)
        self._owned.append(("backend_buffer_free", buffer))

    def _move(self, direction: str, tensor: c_void_p, array: Array) -> None:
        size = c_size_t(array.nbytes)
        self._call(f"backend_tensor_{direction}", tensor, point(array), c_size_t(0), size)

    def _build(self, kind: str, problem: Problem, memory: c_void_p) -> tuple[c_void_p, ...]:
        """Return the weights, the result and the graph of a product."""
        m, n, k = problem.shape
        weights, rest = self._new_context(), self._new_context()
        w, x = self._new_matrix(weights, kind, n, k), self._new_matrix(rest, "f32", m, k)
        y = self._call("mul_mat", rest, w, x)
        self._allocate(weights, memory)
        self._allocate(rest, self._plain)
        self._move("set", x, problem.x)
        graph = self._call("new_graph_custom", rest, c_size_t(8), False)
        self._call("build_forward_expand", graph, y)
        return w, y, graph

    def prepare(self, kind: str, problem: Problem, copies: int) -> Calls:
        """Multiply by the problem's weights, as ggml quantizes them. It ends earlier calls."""
        while self._owned:
            self._call(*self._owned.pop())
        m, n, k = problem.shape
        if k % 256:
            raise WrongResultError("ggml is run only where K is a multiple of 256")
        row_bytes = self._call("row_size", GGML_TYPES[kind], c_int64(k)).value or 0
        blocks, values = np.empty(n * row_bytes, np.uint8), np.empty((n, k), np.float32)
        sizes = map(c_int64, (0, n, k))
        source = point(problem.w_values)
        self._call("quantize_chunk", GGML_TYPES[kind], source, point(blocks), *sizes, None)
        getattr(self._base, f"dequantize_row_{kind}")(point(blocks), point(values), c_int64(n * k))

        memory = self._plain
        if self._repacked:
            supports = self._base.ggml_backend_dev_supports_op
            supports.restype = c_bool
            if supports(self._device, self._build(kind, problem, self._repacked)[1]):
                memory = self._repacked

        def prepare() -> tuple[Callable[[], object], c_void_p]:
            w, y, graph = self._build(kind, problem, memory)
            self._move("set", w, blocks)
            compute, backend = self._base.ggml_backend_graph_compute, self._backend
            return lambda: compute(backend, graph), y

        products = [prepare() for _ in range(copies)]
        (call, y), found = products[-1], np.empty((m, n), np.float32)
        call()
        self._move("get", y, found)
        check_near(found, problem.x @ values.T)
        return [call for call, _ in products]
