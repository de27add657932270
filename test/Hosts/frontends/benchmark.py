"""Times raised products and whole models beside qgemm's Python calls and ONNX Runtime.

    benchmark.py [--threads N] {products,model,compile}...

Run it with the Python that run.sh sets up, and with qgemm's and that environment's tools on PATH.
Each figure is the median of several turns, and the contenders take turns.
"""

import argparse
import ctypes
import statistics
import tempfile
import time
from pathlib import Path

import minilm
import numpy as np
from frontends import call, import_onnx, make_onnx, open_session
from onnx import TensorProto, helper

import qgemm as qg

BLOCK = 32
random = np.random.default_rng(0)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.c_int64 * 4),
        ("strides", ctypes.c_int64 * 4),
    )


class Call(ctypes.Structure):
    _fields_ = (
        ("tensors", ctypes.POINTER(Tensor)),
        ("workspace", ctypes.c_void_p),
        ("workspace_bytes", ctypes.c_int64),
        ("stream", ctypes.c_void_p),
        ("is_query", ctypes.c_int64),
    )


def compile_library(ir, threads, *flags):
    """A function that takes arrays, the result's last, and gives a call on them."""
    path = ir.with_name(f"model{len(flags)}.so")
    call("qgemm-compile", ir, "--target=cpu", "--symbol=model", "-o", path, *flags)
    library = ctypes.CDLL(path)
    library.qgemmSetNumThreads(threads)

    def bind(*arrays):
        tensors = (Tensor * len(arrays))(
            *((a.ctypes.data, a.shape, tuple(s // a.itemsize for s in a.strides)) for a in arrays)
        )
        arguments = ctypes.byref(Call(tensors))

        def launch():
            assert library.model(arguments) == 0
            return arrays[-1]

        return launch

    return bind


def race(contenders, turns=7):
    """The seconds of one call of each."""
    samples = [[] for _ in contenders]
    for _ in range(turns):
        for own, contender in zip(samples, contenders, strict=True):
            # The last one's threads must stop spinning.
            time.sleep(0.05)
            contender()
            start, calls = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < 0.03:
                contender()
                calls += 1
            own.append(elapsed / calls)
    return [statistics.median(each) for each in samples]


def time_products(folder, threads, size=2048):
    codes = random.integers(0, 256, (size, size // BLOCK, BLOCK // 2), np.uint8)
    scales = random.random((size, size // BLOCK), np.float32)
    weights = qg.prepack(
        qg.quantize(random.standard_normal((size, size), np.float32), qg.Format("int4", (1, BLOCK)))
    )
    for level in (0, 4):
        options = {"K": size, "N": size, "bits": 4, "block_size": BLOCK, "accuracy_level": level}
        node = helper.make_node(
            "MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", **options
        )
        x, y = ([(name, TensorProto.FLOAT, ["batch", "sequence", size])] for name in "xy")
        model = make_onnx(folder / "model.onnx", [node], x, y, w=codes, s=scales)
        session = open_session(model, threads)
        flags = ["--quantize-activations"] if level == 4 else []
        bind = compile_library(import_onnx(model, folder), threads, *flags)
        quantize = qg.Format("int8", (1, BLOCK)) if level == 4 else None
        for rows in (1, 512):
            x = random.standard_normal((1, rows, size), np.float32)
            raised, python, theirs = race(
                [
                    bind(x, np.empty_like(x)),
                    lambda x=x[0], quantize=quantize: qg.matmul(x, weights, quantize=quantize),
                    lambda x=x, session=session: session.run(None, {"x": x}),
                ]
            )
            print(
                f"level {level}, M={rows}: raised {raised * 1e6:.0f} us,"
                f" Python {python * 1e6:.0f} us, ONNX Runtime {theirs * 1e6:.0f} us"
            )


def time_model(folder, threads):
    for kind in ("int8", "nbits"):
        (own := folder / kind).mkdir()
        model, ir = minilm.prepare(kind, own)
        session, start = open_session(model, threads), time.perf_counter()
        bind = compile_library(ir, threads)
        print(f"{kind}: compiled in {time.perf_counter() - start:.1f} s")
        for shape in ((1, 16), (1, 128), (8, 64)):
            ids = random.integers(1000, 20000, shape)
            inputs = [ids, np.ones_like(ids), np.zeros_like(ids)]
            feed = dict(zip(minilm.INPUTS, inputs, strict=True))
            ours, theirs = race(
                [
                    bind(*inputs, np.empty((*shape, 384), np.float32)),
                    lambda feed=feed, session=session: session.run(None, feed),
                ]
            )
            print(f"{kind}, {shape}: ours {ours * 1e3:.1f} ms, ONNX Runtime {theirs * 1e3:.1f} ms")


def time_compiling(folder, _):
    widths = [256, 512, 384, 128]
    for count in (100, 200, 400):
        nodes, constants = [], {}
        for i in range(count):
            k, n = widths[i % 4], widths[(i + 1) % 4]
            constants[f"w{i}"] = random.integers(0, 256, (n, k // BLOCK, BLOCK // 2), np.uint8)
            constants[f"s{i}"] = random.random((n, k // BLOCK), np.float32)
            options = {"domain": "com.microsoft", "K": k, "N": n, "bits": 4, "block_size": BLOCK}
            nodes.append(
                helper.make_node("MatMulNBits", [f"x{i}", f"w{i}", f"s{i}"], [f"y{i}"], **options)
            )
            nodes.append(helper.make_node("Relu", [f"y{i}"], [f"x{i + 1}"]))
        # The importer cannot infer the type of a product.
        known = [(f"y{i}", TensorProto.FLOAT, ["rows", widths[(i + 1) % 4]]) for i in range(count)]
        x, y = ([(f"x{i}", TensorProto.FLOAT, ["rows", widths[0]])] for i in (0, count))
        model = make_onnx(folder / "model.onnx", nodes, x, y, known, **constants)
        ir, start = import_onnx(model, folder), time.perf_counter()
        call("qgemm-compile", ir, "--target=cpu", "-o", folder / "model.o")
        print(f"{count} products: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parts = {"products": time_products, "model": time_model, "compile": time_compiling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--threads", type=int, default=1)
    flags = parser.parse_args()
    qg.set_num_threads(flags.threads)
    for part in flags.parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[part](Path(temporary), flags.threads)
