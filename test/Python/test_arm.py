"""The AArch64 back end's machine code, under qemu."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import qgemm as qg
from machine import find_tool
from oracle import assert_product, assert_same_floats, gaussian
from qgemm._formats.number_types import WIDE
from qgemm._ir.builder import Function
from qgemm._ops.operands import write_products

ROOT = Path(__file__).parents[2]
CLANG = ["clang++-22", "--target=aarch64-linux-gnu", "-w", f"-I{ROOT / 'include'}"]
BLOCKS, LONG_BLOCKS = qg.Format("int8", (1, 32)), qg.Format("int8", (1, 256))

pytestmark = pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="there is no qemu")


class Object(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_void_p), ("size", ctypes.c_size_t))


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """The runtime and a `main`, for AArch64."""
    folder, runtime = tmp_path_factory.mktemp("aarch64"), ROOT / "lib/Runtime"
    main = ["-x", "c", "-DENTRY=qgemm_entry", ROOT / "test/Inputs/call_entry.c"]
    for flags in (["-std=c++20", *runtime.rglob("*.cpp")], main):
        subprocess.run([*CLANG, "-c", *flags], cwd=folder, check=True)
    return list(folder.glob("*.o"))


def link(source, target, objects, folder):
    library = ctypes.CDLL(Path(find_tool("qgemm-compile")).parents[1] / "lib/libQGemm.so")
    library.qgemmGetLastError.restype = ctypes.c_char_p
    code, text = Object(), source.encode()
    size = ctypes.c_size_t(len(text))
    status = library.qgemmCompile(text, size, None, target.encode(), ctypes.byref(code))
    if status:
        raise qg.Error(library.qgemmGetLastError().decode())
    (folder / "kernels.o").write_bytes(ctypes.string_at(code.bytes, code.size))
    library.qgemmFreeObject(ctypes.byref(code))
    command = [*CLANG, "-static", "-fuse-ld=lld", "kernels.o", *objects, "-o", "program"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def call(folder, arrays, shape, cpu="max"):
    words = []
    for number, array in enumerate([*arrays, np.empty(shape, np.float32)]):
        array.tofile(folder / str(number))
        words += map(str, (number, *array.shape, array.itemsize))
    command = ["qemu-aarch64", "-cpu", cpu, "./program", *words]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if run.returncode:
        raise qg.Error(run.stderr)
    return np.fromfile(folder / str(len(arrays)), np.float32).reshape(shape)


def write_product(w, activations):
    function, x = Function("product"), np.empty((1, w.shape[1]), np.float32)
    return function.finish(*write_products(function, x, [w], activations, WIDE["f32"]))


@pytest.mark.parametrize(
    ("target", "format", "activations", "is_packed"),
    [
        ("neon-dot", "q4_k", LONG_BLOCKS, True),
        ("neon-dot", "ternary", "int8_row", True),
        ("neon-dot", "int8_row", "int8_row", False),
        ("neon-dot", "fp8_128x128", None, True),
        ("neon-i8mm", "q6_k", LONG_BLOCKS, True),
        ("neon-i8mm", "iq4_nl", BLOCKS, True),
        ("neon-i8mm", "int8_row", "int8_row", True),
        ("neon-i8mm", "mxfp4", BLOCKS, False),
    ],
    ids=lambda value: "blocks" if isinstance(value, qg.Format) else None,
)
def test_bits_equal_the_portable_codes(tmp_path, objects, target, format, activations, is_packed):
    w = qg.quantize(gaussian(70, 512), format)
    values = qg.dequantize(w, target="reference")
    w = qg.prepack(w, target=f"emulate:{target}") if is_packed else w
    source = write_product(w, activations)
    link(source, target, objects, tmp_path)
    emulated = qg.compile(source, f"emulate:{target}")
    for rows in (1, 23):
        x = gaussian(rows, 512)
        found = call(tmp_path, [x, *w._arrays], (rows, 70))
        assert_same_floats(found, emulated(x, *w._arrays))
        a = x if activations is None else qg.dequantize(qg.quantize(x, activations))
        assert_product(found, a, values)
        if activations == "int8_row":
            assert_same_floats(found, qg.matmul(x, w, quantize=activations, target="reference"))


def test_an_object_chooses_what_the_cpu_has(tmp_path, objects):
    w, x = qg.quantize(gaussian(8, 64), "int8_row"), gaussian(3, 64)
    link(write_product(w, "int8_row"), "neon-dot,neon-i8mm", objects, tmp_path)
    wanted = qg.matmul(x, w, quantize="int8_row", target="reference")
    # A Neoverse N1 has only `sdot`, and a Cortex-A72 not even that.
    assert_same_floats(call(tmp_path, [x, *w._arrays], (3, 8), "neoverse-n1"), wanted)
    with pytest.raises(qg.Error, match="neon-dot"):
        call(tmp_path, [x, *w._arrays], (3, 8), "cortex-a72")
    with pytest.raises(qg.Error, match="of different architectures"):
        link(write_product(w, "int8_row"), "avx2,neon-dot", objects, tmp_path)
