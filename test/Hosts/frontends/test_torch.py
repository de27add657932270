import pytest
import torch
from frontends import TO_LINALG, assert_close, call, raise_products, run
from torch_mlir import fx
from torchao import quantization
from torchao.utils import unwrap_tensor_subclass


class Nibbles(torch.nn.Module):
    def __init__(self, unpack):
        super().__init__()
        self.unpack = unpack
        self.register_buffer("packed", torch.randint(0, 256, (48, 128), dtype=torch.uint8))
        self.register_buffer("scales", torch.rand(48, 8))

    def forward(self, x):
        codes = self.unpack(self.packed).reshape(48, 256).float() - 8
        return x @ (codes * self.scales.repeat_interleave(32, 1)).T


def quantized(config):
    model = torch.nn.Sequential(torch.nn.Linear(256, 48))
    quantization.quantize_(model, config)
    return unwrap_tensor_subclass(model)


CASES = {
    "int8": (lambda: quantized(quantization.Int8WeightOnlyConfig()), "48x256xi8> scale"),
    "int8_activations": (
        lambda: quantized(quantization.Int8DynamicActivationInt8WeightConfig()),
        "8x256xi8> scale",
    ),
    "fp8": (lambda: quantized(quantization.Float8WeightOnlyConfig()), "48x256xf8E4M3FN> scale"),
    "stack": (lambda: Nibbles(lambda w: torch.stack([w & 15, w >> 4], -1)), "48x256xi4>"),
    "cat": (lambda: Nibbles(lambda w: torch.cat([w >> 4, w & 15], -1)), "48x256xi4>"),
}


@pytest.mark.parametrize("case", CASES)
def test_gives_what_torch_gives(case, tmp_path):
    torch.manual_seed(0)
    make, clause = CASES[case]
    model, x, ir = make(), torch.randn(2, 4, 256), tmp_path / "model.mlir"
    text = str(fx.export_and_import(model, x, output_type="raw"))
    pipeline = "--torchdynamo-export-to-torch-backend-pipeline"
    call("torch-mlir-opt", pipeline, TO_LINALG, "-o", ir, text=text)
    [product] = raise_products(ir)
    assert clause in product
    found, _ = run(ir, [x.numpy()], "--check")
    assert_close(found, model(x).detach().numpy())
