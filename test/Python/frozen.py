"""Writes the generated files of a release: `frozen.py test/Compatibility/Inputs/VERSION`.

The folder must hold that release's `dialect.mlir`.
"""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import qgemm as qg

PRESETS = ["fp8_1x128", "fp8_128x128", "fp8_row", "fp8_tensor", "mxfp8", "mxfp6_e2m3"]
PRESETS += ["mxfp6_e3m2", "mxfp4", "nvfp4", "int8_row", "int4_g128", "ternary"]


def list_parameters(module):
    """Each public name's parameters, as `name=default`, and a class's own members."""
    found = {}
    for name in module.__all__:
        value, found[name] = getattr(module, name), []
        if callable(value) and value is not qg.Error:
            signature = inspect.signature(value)
            bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
            found[name] = [f"{each.kind.name.lower()} {each}" for each in bare]
        if isinstance(value, type):
            found |= {f"{name}.{member}": [] for member in vars(value) if member[0] != "_"}
    return found


def run_dialect(folder, file, arguments):
    """Each result of each function, by a name such as `rules.0`."""
    results = {}
    for function in (folder / "dialect.mlir").read_text().split("func.func @")[1:]:
        entry, inputs = function.split("(")[0], function.split("->")[0]
        kernel = qg.compile((folder / file).read_bytes(), "reference", entry=entry)
        names = re.findall(r'qgemm\.name = "(\w+)"', inputs)
        for number, result in enumerate(kernel(**{name: arguments[name] for name in names})):
            results[f"{entry}.{number}"] = result
    return results


def make_layers(values):
    """One of each module that has a `state_dict`, from a matrix of 4x32."""
    import torch

    import qgemm.torch as qt

    x = torch.tensor(values)
    linear = qt.Linear(qg.quantize(x, "nvfp4"), x[0, :4], activations=None)
    stack = torch.stack([x, -x])
    gate_up, down = qg.quantize(stack, "int4_g128"), qg.quantize(stack[:, :, :2], "fp8_row")
    return torch.nn.ModuleList([linear, qt.Experts(gate_up, down, activations=None)])


def make_weights(random):
    from qgemm._qtensor.permuted import PermutedQTensor

    x = random.standard_normal((3, 136), np.float32)
    weights = {name: qg.quantize(x, name) for name in PRESETS}
    codes, scales = weights["int4_g128"].data, weights["int4_g128"].scale
    fp8 = weights["fp8_1x128"]
    return weights | {
        "words": qg.quantize(x, qg.Format("e3m2", (2, None), "bf16", packing="word")),
        "128x4": qg.quantize(x, "nvfp4", scale_layout="128x4"),
        "m_major": qg.quantize(x, "fp8_1x128", scale_layout="m_major"),
        "constant_zero": qg.QTensor(codes, scales, "int4_g128", zero=8),
        "zeros": qg.QTensor(codes, scales, "int4_g128", zero=np.uint8([[1, 2], [3, 4], [5, 6]])),
        "shard": qg.QTensor(fp8.data[:, 100:], fp8.scale, "fp8_1x128", origin=(0, 100)),
        "stack": qg.quantize(np.stack([x, -2 * x]), "nvfp4"),
        "prepacked": qg.prepack(weights["ternary"]),
        "permuted": PermutedQTensor(fp8, random.permutation(136)),
    }


def run_model(model):
    import torch

    return model(torch.arange(6)[None]).logits.detach()


def freeze_model(folder):
    """Save a small model with experts, and its logits."""
    import qgemm.torch as qt
    from models import make_model

    sizes = {"hidden_size": 32, "moe_intermediate_size": 32, "head_dim": 16, "vocab_size": 16}
    model = make_model(
        "qwen3_moe", num_experts=2, num_experts_per_tok=2, tie_word_embeddings=True, **sizes
    )
    qt.convert(model, "mxfp4", activations=None, progress=False)
    qt.save_pretrained(model, folder / "model")
    qg.save({"logits": run_model(model)}, folder / "logits.safetensors")


def freeze(folder):
    import qgemm.torch as qt

    source = folder / "dialect.mlir"
    for name, flag in [
        ("generic.mlir", "mlir-print-op-generic"),
        ("dialect.mlirbc", "emit-bytecode"),
    ]:
        # From standard input, so that no location holds a path.
        command = ["qgemm-opt", f"--{flag}", "-o", folder / name]
        subprocess.run(command, input=source.read_bytes(), check=True)

    random = np.random.default_rng(0)
    # In quarters, so that every sum is exact.
    x, *stack = np.float32(random.integers(-20, 21, (3, 4, 32)) / 4)
    arguments = {"x": x, "stack": np.stack(stack), "g": np.float32([[0.5]])}
    arguments |= {"bounds": np.int32([1, 4]), "bytes": random.integers(0, 256, (2, 16), np.uint8)}
    qg.save(arguments | run_dialect(folder, source.name, arguments), folder / "calls.safetensors")

    weights = make_weights(random)
    qg.save(weights | {"x": x}, folder / "weights.safetensors")
    qg.save({name: qg.dequantize(w) for name, w in weights.items()}, folder / "values.safetensors")
    qg.save(make_layers(x).state_dict(), folder / "state_dict.safetensors")
    freeze_model(folder)
    names = {module.__name__: list_parameters(module) for module in (qg, qt)}
    (folder / "python.json").write_text(json.dumps(names, indent=1) + "\n")


if __name__ == "__main__":
    freeze(Path(sys.argv[1]))
