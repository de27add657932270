"""The commands that take each front end's output to linalg, and ours that run it."""

import json
import subprocess

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from safetensors.numpy import load_file, save_file

TO_LINALG = "--torch-backend-to-linalg-on-tensors-backend-pipeline"


def call(*command, text=None):
    done = subprocess.run(list(map(str, command)), input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:4000]
    return done


def make_onnx(path, nodes, inputs, outputs, known=(), **constants):
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info(*each) for each in inputs],
        [helper.make_tensor_value_info(*each) for each in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
        value_info=[helper.make_tensor_value_info(*each) for each in known],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def import_onnx(model, folder, *flags):
    imported, ir = folder / "torch.mlir", folder / "model.mlir"
    call("iree-import-onnx", model, *flags, "-o", imported)
    call("iree-opt", "--torch-onnx-to-torch-backend-pipeline", TO_LINALG, imported, "-o", ir)
    return ir


def open_session(model, threads=1, optimizes=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def raise_products(ir):
    """The `qgemm.matmul` lines of the raised IR, which must come without a remark."""
    done = call("qgemm-opt", ir, "--qgemm-raise", "--mlir-elide-elementsattrs-if-larger=16")
    assert done.stderr == ""
    return [line for line in done.stdout.splitlines() if "qgemm.matmul" in line]


def to_storable(array):
    """NumPy's extra types go in a file as their bits, with a byte for each narrow element."""
    array = np.ascontiguousarray(array)
    return array.view(np.uint8) if array.itemsize == 1 else array


def run(ir, arguments, *flags, target="cpu"):
    """The first result of `qgemm-run`, and its summary."""
    given, results = ir.with_name("arguments.safetensors"), ir.with_name("results.safetensors")
    save_file({f"arg{i}": to_storable(each) for i, each in enumerate(arguments)}, given)
    done = call(
        "qgemm-run",
        ir,
        f"--target={target}",
        "--json",
        "--input",
        given,
        "--output",
        results,
        *flags,
    )
    return load_file(results)["result0"], json.loads(done.stdout)


def assert_close(found, wanted):
    """Two f32 sums of about a thousand terms, in different orders."""
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())
