"""Matmul kernels in Triton, and a way to compile them without a GPU and to simulate them."""

import re
import subprocess
from pathlib import Path

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

RUN_PTX = Path(__file__).parents[2] / "build/test/run-ptx"
_POINTEES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "int32": "i32"}
_POINTEES |= {"float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5", "int8": "i8", "uint8": "u8"}


@triton.jit
def by_pointers(a, b, c, m, n, k, block: tl.constexpr, is_k_major: tl.constexpr):
    rows = tl.program_id(0) * block[0] + tl.arange(0, block[0])[:, None]
    columns = tl.program_id(1) * block[1] + tl.arange(0, block[1])[None, :]
    total = tl.zeros((block[0], block[1]), c.dtype.element_ty)
    for start in range(0, k, block[2]):
        across = start + tl.arange(0, block[2])[None, :]
        down = start + tl.arange(0, block[2])[:, None]
        x = tl.load(a + rows * k + across, (rows < m) & (across < k), 0.0)
        at = columns * k + down if is_k_major else down * n + columns
        y = tl.load(b + at, (columns < n) & (down < k), 0.0)
        total = tl.dot(x, y, total, out_dtype=c.dtype.element_ty)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def by_tma(a, b, c, k, block: tl.constexpr):
    row, column = tl.program_id(0) * block[0], tl.program_id(1) * block[1]
    total = tl.zeros((block[0], block[1]), tl.float32)
    for start in range(0, k, block[2]):
        total = tl.dot(a.load([row, start]), b.load([column, start]).T, total)
    c.store([row, column], total)


@triton.jit
def _load_codes(codes, rows, k, step, depth: tl.constexpr, element: tl.constexpr):
    packed: tl.constexpr = 2 if element == "e2m1" else 1
    across = step * (depth // packed) + tl.arange(0, depth // packed)[None, :]
    return tl.load(codes + rows[:, None] * tl.multiple_of(k // packed, 16) + across)


@triton.jit
def _load_scales(scales, tile, k, step, depth: tl.constexpr, size: tl.constexpr):
    """They are in the 128x4 layout."""
    count: tl.constexpr = depth // size // 4
    atoms = tile * (k // size // 4) + step * count + tl.arange(0, count)[:, None]
    loaded = tl.load(scales + atoms * 512 + tl.arange(0, 512)[None, :])
    return loaded.reshape(1, count, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(128, depth // size)


@triton.jit
def with_scales(
    a, b, sa, sb, c, n, k, block: tl.constexpr, elements: tl.constexpr, size: tl.constexpr
):
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)
    columns = tl.program_id(1) * 128 + tl.arange(0, 128)
    total = tl.zeros((128, 128), tl.float32)
    for step in range(k // block[2]):
        x = _load_codes(a, rows, k, step, block[2], elements[0])
        y = _load_codes(b, columns, k, step, block[2], elements[1])
        x_scales = _load_scales(sa, tl.program_id(0), k, step, block[2], size)
        y_scales = _load_scales(sb, tl.program_id(1), k, step, block[2], size)
        total = tl.dot_scaled(x, x_scales, elements[0], y.T, y_scales, elements[1], total)
    tl.store(c + rows[:, None] * n + columns[None, :], total)


def simulate(kernel, capability, folder, arguments, boxes=None, **constants):
    """Return the PTX and the array `c`. `boxes` has a block shape for each tensor descriptor."""
    boxes, signature, aligned = boxes or {}, {}, {}
    for index, (name, value) in enumerate(arguments.items()):
        element = None if isinstance(value, int) else _POINTEES[value.dtype.name]
        if name in boxes:
            signature[name] = f"tensordesc<{element}{list(boxes[name])}>"
        else:
            signature[name] = f"*{element}" if element else "i32"
            if element or value % 16 == 0:
                aligned[index,] = [["tt.divisibility", 16]]
    source = ASTSource(
        kernel, signature | dict.fromkeys(constants, "constexpr"), constants, aligned
    )
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_stages": 3})

    parameters, maps = [], iter(compiled.metadata.tensordesc_meta)
    for name, value in arguments.items():
        if isinstance(value, int):
            parameters.append(value)
            continue
        value.tofile(folder / name)
        place = f"out:{folder / name}:{value.nbytes}" if name == "c" else f"in:{folder / name}"
        if name not in boxes:
            parameters.append(place)
            continue
        layout = next(maps)
        swizzle = 16 << layout["swizzle"] if layout["swizzle"] else 0
        fields = [value.itemsize, *value.shape, *layout["block_size"], swizzle]
        parameters += [f"{place}@{','.join(map(str, fields))}", *value.shape, value.shape[1], 1]

    result, ptx = arguments["c"], compiled.asm["ptx"]
    # Triton has TMA overwrite the word that tcgen05.alloc has stored, with no fence between.
    if boxes:
        ptx = re.sub(r"(?=@\S+ tcgen05.relinquish)", "fence.proxy.async;\n", ptx)
    grid = [-(-size // step) for size, step in zip(result.shape, constants["block"], strict=False)]
    command = [RUN_PTX, "-", f"--kernel={compiled.name}", f"--shared={compiled.metadata.shared}"]
    command += [f"--grid-x={grid[0]}", f"--grid-y={grid[1]}"]
    # Triton adds two pointers to scratch memory, which these kernels do not use.
    command += [f"--threads={32 * compiled.metadata.num_warps}", *map(str, parameters), "0", "0"]
    run = subprocess.run(command, input=ptx, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return ptx, np.fromfile(folder / "c", result.dtype).reshape(result.shape)
