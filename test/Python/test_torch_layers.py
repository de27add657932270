"""`qgemm.torch`'s layers and ops, on the CPU and on a GPU if there is one."""

import copy
import io

import ml_dtypes
import numpy as np
import pytest

import checkpoints
import qgemm as qg

torch = pytest.importorskip("torch")
qt = pytest.importorskip("qgemm.torch")
functional = torch.nn.functional


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def make_linear(rows, columns, format="fp8_128x128", **options):
    weight = qg.quantize(torch.randn(rows, columns) / columns**0.5, format)
    return qt.Linear(weight, torch.randn(rows), **options)


def make_mlp(activation="silu", **options):
    layers = [make_linear(*shape, **options) for shape in [(256, 128), (256, 128), (128, 256)]]
    return qt.GatedMLP(*layers, activation)


def rounded(x, format):
    return x if format is None else qg.dequantize(qg.quantize(x.flatten(0, -2), format)).view_as(x)


def assert_product(found, x, layer, format=None):
    x, w = rounded(x, format).double(), qg.dequantize(layer.weight).double()
    exact, size = x @ w.T + layer.bias, x.abs() @ w.abs().T + layer.bias.abs()
    bound = (2**-10 if x.is_cuda else 2**-18) * size + torch.finfo(found.dtype).eps * exact.abs()
    assert found.shape == exact.shape
    assert ((found - exact).abs() <= bound).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_linear_with_leading_axes(device, dtype):
    layer = make_linear(200, 256, activations="fp8_1x128").to(device)
    for shape in [(2, 3, 256), (1, 256), (2, 0, 256)]:
        x = torch.randn(shape, dtype=dtype, device=device)
        assert layer(x).dtype == dtype
        assert_product(layer(x), x, layer, "fp8_1x128")
    x = torch.randn(256, 3, 2, dtype=dtype, device=device).permute(2, 1, 0)
    assert torch.equal(layer(x), layer(x.contiguous()))
    assert layer(x[0, 0]).shape == (200,)


def test_weights_from_a_checkpoint(tmp_path):
    for tensors, _, config in [checkpoints.awq(), checkpoints.gptq(is_permuted=True)]:
        weight = qg.load(checkpoints.write(tmp_path, tensors, config))["l.weight"]
        layer, x = (
            qt.Linear(weight, torch.randn(24), activations=None),
            torch.randn(3, weight.shape[1]),
        )
        assert (qg.dequantize(layer.weight).numpy() == qg.dequantize(weight)).all()
        assert_product(layer(x), x, layer)


def test_weights_of_a_type_that_pytorch_lacks():
    codes = np.arange(-8, 8).reshape(2, 8)
    layer = qt.Linear(qg.QTensor(codes.astype(ml_dtypes.int4), np.ones(2, "f4"), "int4_g128"))
    assert layer(torch.eye(8) * 127).T.tolist() == (127 * codes).tolist()


@pytest.mark.parametrize(
    ("name", "function"),
    [("silu", functional.silu), ("gelu_tanh", lambda x: functional.gelu(x, approximate="tanh"))],
)
def test_the_gated_mlp_equals_its_layers(name, function):
    mlp, x = make_mlp(name, activations=None), torch.randn(2, 5, 128)
    wanted = mlp.down_proj(function(mlp.gate_proj(x)) * mlp.up_proj(x))
    torch.testing.assert_close(mlp(x), wanted, rtol=0, atol=2**-15 * wanted.abs().max())


def test_the_gated_mlp_requantizes(device):
    mlp, x = make_mlp(activations="fp8_1x128").to(device), torch.randn(33, 128, device=device)
    hidden = functional.silu(mlp.gate_proj(x)) * mlp.up_proj(x)
    wanted, unrounded = mlp.down_proj(hidden), hidden @ qg.dequantize(mlp.down_proj.weight).T
    # A sum that differs in its last bit moves a code now and then. Rounding moves all of them.
    assert (mlp(x) - wanted).norm() < (unrounded + mlp.down_proj.bias - wanted).norm() / 10


def test_casts_copies_and_states_keep_the_weights():
    layer, other, x = (
        make_linear(70, 128, "nvfp4"),
        make_linear(70, 128, "nvfp4"),
        torch.randn(2, 128),
    )
    wanted, values = layer(x), qg.dequantize(layer.weight)
    assert torch.equal(qg.dequantize(copy.deepcopy(layer).half().weight), values)

    def reload(thing, **options):
        torch.save(thing, file := io.BytesIO())
        return torch.load(io.BytesIO(file.getvalue()), **options)

    assert torch.equal(reload(layer, weights_only=False)(x), wanted)
    other.load_state_dict(reload(layer.state_dict()))
    assert torch.equal(other(x), wanted)
    with pytest.raises(RuntimeError, match=r"does not fit \(70, 128\), mxfp4"):
        make_linear(70, 128, "mxfp4").load_state_dict(layer.state_dict())


def test_opcheck(device, record_ops):
    mlp, x = make_mlp().to(device), torch.randn(2, 3, 128, device=device)
    a, one = x[0].to(torch.float8_e4m3fn), torch.ones((), device=device)
    with record_ops() as calls:
        mlp(x), mlp.up_proj(x), qt.scaled_mm(a, a.T, one, one, out_dtype=torch.float32)
    assert len(calls) == 3
    for op, arguments in calls:
        torch.library.opcheck(op, arguments)


def test_compiled_whole_for_any_batch(device):
    model = torch.nn.Sequential(make_mlp(), make_linear(64, 128)).to(device)
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    compiled(torch.randn(2, 3, 128, device=device))
    with torch.compiler.set_stance("fail_on_recompile"):
        x = torch.randn(5, 7, 128, device=device)
        assert torch.equal(compiled(x), model(x))


def test_exported():
    mlp, x = make_mlp(), torch.randn(3, 128)
    assert torch.equal(torch.export.export(mlp, (x,)).module()(x), mlp(x))


@pytest.mark.usefixtures("gpu_torch")
def test_in_a_cuda_graph_on_another_stream():
    mlp, x = make_mlp().cuda(), torch.randn(16, 128, device="cuda").bfloat16()
    mlp(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = mlp(x)
    x.normal_()
    graph.replay()
    assert torch.equal(y, mlp(x))


def test_bad_arguments():
    layer = make_linear(64, 128)
    for call, message in [
        (lambda: layer(torch.ones(2, 64)), r"shape \(2, 64\), but must end in 128"),
        (lambda: layer(torch.ones(128).double()), "float64, but must be f32, bf16 or f16"),
        (lambda: qt.Linear(torch.ones(2, 2)), "weight is of type Tensor, but must be a QTensor"),
        (lambda: qt.Linear(layer.weight, torch.ones(3)), r"bias has shape \(3,\)"),
        (lambda: qt.Linear(layer.weight, activations="int9"), "format is 'int9'"),
        (lambda: qt.GatedMLP(layer, layer, layer), "have shapes"),
        (lambda: make_mlp("tanh"), "activation is 'tanh'"),
        (lambda: layer.type(torch.float16), "no dtype to change"),
    ]:
        with pytest.raises(qg.Error, match=message):
            call()


M, N, K = 130, 200, 384


@pytest.mark.parametrize(
    ("a_block", "b_block"),
    [((M, K), (K, N)), ((1, K), (K, 1)), ((1, 128), (128, 128)), ((128, 128), (128, 1))],
    ids=["tensor", "row", "block", "block_transposed"],
)
def test_scaled_mm(device, a_block, b_block):
    def make(shape, block):
        data = torch.randn(shape[::-1], device=device).to(torch.float8_e4m3fn).T
        grid = [-(-size // step) for size, step in zip(shape, block, strict=True)]
        scale = 0.5 + torch.rand(grid, device=device)
        spread = scale.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)
        return data, scale, data.double() * spread[: shape[0], : shape[1]]

    (a, scale_a, a_values), (b, scale_b, b_values) = make((M, K), a_block), make((K, N), b_block)
    bias = torch.randn(N, device=device)
    found = qt.scaled_mm(a, b, scale_a, scale_b, bias, out_dtype=torch.float32)
    bound = (2**-10 if a.is_cuda else 2**-18) * (a_values.abs() @ b_values.abs())
    assert ((found - (a_values @ b_values + bias)).abs() <= bound).all()


def test_scaled_mm_has_pytorchs_defaults():
    a, b = (torch.randint(-2, 3, (16, 32)).to(torch.float8_e4m3fn) for _ in range(2))
    arguments = (a, b.T, torch.tensor(0.5), torch.tensor([0.25]))
    for options in [{}, {"out_dtype": torch.bfloat16, "bias": torch.ones(16).bfloat16()}]:
        found, wanted = qt.scaled_mm(*arguments, **options), torch._scaled_mm(*arguments, **options)
        assert found.dtype == wanted.dtype
        assert torch.equal(found.float(), wanted.float())
    with pytest.raises(qg.Error, match=r"scale of mat2 has shape \(16, 1\), .* \(1, 16\)"):
        qt.scaled_mm(a, b.T, torch.ones(16, 1), torch.ones(16, 1))
