"""Runs a file's one function through qgemm-decompose and then stock MLIR alone.

    run_decomposed.py FILE OUT [flags of qgemm-run]...

The results go to the safetensors file OUT, and must pass `qgemm-run --check`.
"""

import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import tensors

LOWERING = [
    "--one-shot-bufferize=bufferize-function-boundaries",
    "--convert-linalg-to-loops",
    "--convert-scf-to-cf",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-vector-to-llvm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def run(*command, text=None):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def read_parameters(signature):
    """The type, the element type and the name of each argument and result."""
    return re.findall(r'(tensor<(?:[?\d]+x){1,2}(\w+)>) {[^}]*qgemm.name = "(\w+)"', signature)


def count_bytes(dtype):
    return 4 if dtype == "I32" else tensors.FLOAT_BYTES.get(dtype, 1)


def make_argument(type_, element, name, tensor):
    static = f"tensor<{'x'.join(map(str, tensor.shape))}x{element}>"
    source = f'arith.constant dense<"0x{tensor.data.hex()}">' if tensor.data else "tensor.empty()"
    return f"""
      %{name}.static = {source} : {static}
      %{name} = tensor.cast %{name}.static : {static} to {type_}"""


def print_codes(type_, element, name, tensor):
    bits, axes = 8 * count_bytes(tensor.dtype), range(len(tensor.shape))
    sizes = "".join(
        f"%{name}.{i} = tensor.dim %{name}, %c{i} : {type_}\nvector.print %{name}.{i} : index\n"
        for i in axes
    )
    loops = "".join(f"scf.for %at.{i} = %c0 to %{name}.{i} step %c1 {{\n" for i in axes)
    return f"""
      {sizes}{loops}
        %code.typed = tensor.extract %{name}[{", ".join(f"%at.{i}" for i in axes)}] : {type_}
        %code.bits = arith.bitcast %code.typed : {element} to i{bits}
        %code.64 = arith.extui %code.bits : i{bits} to i64
        vector.print %code.64 : i64
      {"}" * len(axes)}"""


def add_main(module, values):
    entry, signature = re.search(r"func.func @(\w+)(.*)", module).groups()
    arguments, results = map(read_parameters, signature.split(") -> ("))

    def join(parameters, field, prefix=""):
        return ", ".join(prefix + parameter[field] for parameter in parameters)

    main = f"""
      func.func @main() {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        {"".join(make_argument(*argument, values[argument[2]]) for argument in arguments)}
        {join(results, 2, "%")} = call @{entry}({join(arguments, 2, "%")})
            : ({join(arguments, 0)}) -> ({join(results, 0)})
        {"".join(print_codes(*result, values[result[2]]) for result in results)}
        return
      }}
    """
    return module[: module.rindex("}")] + main + "}", [name for _, _, name in results]


def main(file, out, *flags):
    inputs = out + ".arguments"
    run(
        "qgemm-run", file, "--target=reference", "--save-arguments", inputs, "--output", out, *flags
    )
    values = tensors.load(inputs) | tensors.load(out)

    module, names = add_main(run("qgemm-opt", file, "--qgemm-decompose"), values)
    utilities = Path(shutil.which("mlir-runner")).resolve().parents[1] / "lib"
    printed = run(
        "mlir-runner",
        "--entry-point-result=void",
        f"--shared-libs={utilities / 'libmlir_c_runner_utils.so'}",
        text=run("mlir-opt", *LOWERING, text=module),
    )

    numbers = map(int, printed.split())
    results = {}
    for name in names:
        dtype, shape = values[name].dtype, [next(numbers) for _ in values[name].shape]
        width = count_bytes(dtype)
        words = [next(numbers).to_bytes(width, "little") for _ in range(math.prod(shape))]
        results[name] = tensors.Tensor(dtype, shape, b"".join(words))
    tensors.save(out, results)
    return subprocess.call(["qgemm-run", file, "--input", inputs, "--results", out, "--check"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
