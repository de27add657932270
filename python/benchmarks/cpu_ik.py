"""The fork ik_llama.cpp as a peer of the CPU benchmark. It has ggml's older interface."""

import ctypes
import os
from collections.abc import Callable
from ctypes import c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from cpu_peers import GGML_TYPES, ContextOptions, check_near, point
from cpu_problem import Array, Calls, Problem

#: Its ternary type, which has a scale for each row.
_IQ2_BN = 135


class _Plan(ctypes.Structure):
    _fields_ = (("bytes", c_size_t), ("memory", c_void_p), ("rest", c_int64 * 8))


class Ik:
    """One build of its ``libggml.so``, on one thread."""

    def __init__(self, path: Path) -> None:
        self._library = ctypes.CDLL(str(path), os.RTLD_LAZY | os.RTLD_DEEPBIND)
        self._contexts: dict[bool, c_void_p] = {}

    def _call(self, name: str, *arguments: Any) -> c_void_p:
        function = getattr(self._library, name)
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def _view(self, tensor: c_void_p, shape: tuple[int, ...]) -> Array:
        address = self._call("ggml_get_data", tensor)
        return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)

    def prepare(self, kind: str, interleaves: bool, problem: Problem, copies: int) -> Calls:
        """Multiply by the problem's weights, in its plain layout or with rows interleaved."""
        (m, n, k), number = problem.shape, _IQ2_BN if kind == "tq2_0" else GGML_TYPES[kind]
        size = n * (self._call("ggml_row_size", number, c_int64(k)).value or 0)
        blocks, values = np.empty(size, np.uint8), problem.w_values
        sizes = map(c_int64, (0, n, k))
        self._call("ggml_quantize_chunk", number, point(values), point(blocks), *sizes, None, None)
        if number != _IQ2_BN:
            values = np.empty((n, k), np.float32)
            self._call(f"dequantize_row_{kind}", point(blocks), point(values), c_int64(n * k))

        if interleaves in self._contexts:
            self._call("ggml_free", self._contexts[interleaves])
        room = copies * (size + 4 * m * n + (1 << 16)) + 4 * m * k
        context = self._contexts[interleaves] = self._call("ggml_init", ContextOptions(room))
        x = self._call("ggml_new_tensor_2d", context, 0, c_int64(k), c_int64(m))
        self._view(x, (m, k))[...] = problem.x

        def prepare() -> tuple[Callable[[], object], c_void_p]:
            w = self._call("ggml_new_tensor_2d", context, number, c_int64(k), c_int64(n))
            ctypes.memmove(self._call("ggml_get_data", w), point(blocks), size)
            if interleaves:
                self._call("iqk_repack_tensor", w)
            y = self._call("ggml_mul_mat", context, w, x)
            graph = self._call("ggml_new_graph_custom", context, c_size_t(8), False)
            self._call("ggml_build_forward_expand", graph, y)
            self._library.ggml_graph_plan.restype = _Plan
            plan = self._library.ggml_graph_plan(graph, 1)
            work = np.empty(plan.bytes + 64, np.uint8)
            plan.memory = point(work)
            compute = self._library.ggml_graph_compute
            return lambda: (compute(graph, ctypes.byref(plan)), work), y

        products = [prepare() for _ in range(copies)]
        call, y = products[-1]
        call()
        check_near(self._view(y, (m, n)), problem.x @ values.T)
        return [call for call, _ in products]
