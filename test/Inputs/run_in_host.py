"""Runs functions as a host would, and compares their results with NumPy's.

    run_in_host.py FILE RUNTIME COMMAND...

COMMAND is an opt tool with our passes. Stock MLIR lowers and runs what it prints, with the shared
library RUNTIME. A function is run if a comment `// NUMPY: EXPRESSION` comes before it, in terms of
its arguments' names. They get small random values, with 7 for a dynamic size, unless a comment
`// GIVEN: NAME = EXPRESSION` sets them. A shape stands for random values there.
"""

import re
import shutil
import subprocess
import sys
from itertools import chain
from pathlib import Path

import numpy as np

LOWERING = [
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries"
    " function-boundary-type-conversion=identity-layout-map",
    "--buffer-deallocation-pipeline",
    "--convert-bufferization-to-memref",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
TENSOR = r"tensor<((?:[?\d]+x)*)(\w+)>"
# The inputs make every f32 sum exact, so this is a result's rounding, or else the six digits that
# are printed.
PRECISION = {"bf16": 2.0**-8, "f16": 2.0**-11 + 1e-5}
random = np.random.default_rng(0)


def run(*command, text):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def make_values(shape, element):
    if element.startswith("i"):
        limit = 2 ** (min(int(element[1:]), 8) - 1)
        return random.integers(-limit, limit, shape)
    return random.choice([0.5, 1, 2] if element == "f8E8M0FNU" else [-2, -1, 0.5, 1, 1.5], shape)


def spell(shape, element):
    return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"


def write_call(number, comments, name, signature):
    """The IR that calls a function and prints its results, and what those should be."""
    head, tail = signature.split("->")
    scope = {"np": np, "spread": lambda grid, *block: np.kron(grid, np.ones(block))}
    given = dict(re.findall(r"// GIVEN: (\w+) = (.*)", comments))
    lines, operands, types = [], [], []
    for argument, type_, sizes, element in re.findall(rf"%(\w+): ({TENSOR})", head):
        shape = tuple(int(size.replace("?", "7")) for size in sizes.split("x")[:-1])
        values = eval(given[argument], scope) if argument in given else shape
        values = make_values(values, element) if isinstance(values, tuple) else np.array(values)
        scope[argument] = values = np.asarray(values)
        value, static = f"%{argument}.{number}", spell(values.shape, element)
        lines.append(f"{value}.static = arith.constant dense<{values.tolist()}> : {static}")
        lines.append(f"{value} = tensor.cast {value}.static : {static} to {type_}")
        operands.append(value)
        types.append(type_)

    results = re.findall(f"({TENSOR})", tail)
    wanted = eval(re.search(r"// NUMPY: (.*)", comments)[1] + ",", scope)
    lines.append(
        f"%r{number}:{len(results)} = call @{name}({', '.join(operands)})"
        f" : ({', '.join(types)}) -> ({', '.join(result[0] for result in results)})"
    )
    checks = []
    for i, ((type_, _, element), values) in enumerate(zip(results, wanted, strict=True)):
        r = f"%r{number}.{i}"
        static, wide = spell(values.shape, element), spell(values.shape, "f32")
        lines.append(f"""
          {r}.static = tensor.cast %r{number}#{i} : {type_} to {static}
          {r}.empty = tensor.empty() : {wide}
          {r}.wide = linalg.copy ins({r}.static : {static}) outs({r}.empty : {wide}) -> {wide}
          {r} = tensor.cast {r}.wide : {wide} to tensor<*xf32>
          call @printMemrefF32({r}) : (tensor<*xf32>) -> ()""")
        checks.append((name, values, PRECISION.get(element, 1e-5)))
    return "\n".join(lines), checks


def main(file, runtime, *command):
    text = Path(file).read_text()
    pattern = r"((?:^ *//.*\n)+) *func.func (?:public )?@(\w+)((?s:.*?)) \{$"
    functions = [each for each in re.findall(pattern, text, re.MULTILINE) if "NUMPY:" in each[0]]
    calls, checks = zip(*(write_call(i, *each) for i, each in enumerate(functions)), strict=True)
    added = f"""
      func.func private @printMemrefF32(tensor<*xf32> {{bufferization.access = "read"}})
      func.func @run_all() {{ {chr(10).join(calls)}
        return
      }}"""
    end = text.rindex("}") if re.search("^module", text, re.MULTILINE) else len(text)
    compiled = run(*command, text=text[:end] + added + text[end:])

    folder = Path(shutil.which("mlir-runner")).resolve().parents[1] / "lib"
    libraries = [runtime, *(str(folder / f"libmlir_{kind}runner_utils.so") for kind in ("", "c_"))]
    printed = run(
        *("mlir-runner", "-e=run_all", "--entry-point-result=void"),
        f"--shared-libs={','.join(libraries)}",
        text=run("mlir-opt", *LOWERING, text=compiled),
    )
    outputs = [part.split("data =")[1] for part in printed.split("Unranked Memref")[1:]]
    for (name, wanted, precision), output in zip(chain(*checks), outputs, strict=True):
        found = np.array(re.findall(r"[^\s,\[\]]+", output), float).reshape(wanted.shape)
        np.testing.assert_allclose(found, wanted, rtol=precision, err_msg=name)
    print(f"{len(outputs)} results are right")


if __name__ == "__main__":
    main(*sys.argv[1:])
