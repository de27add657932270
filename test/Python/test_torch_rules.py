"""The layers keep PyTorch's rules, as `torch.nn.Linear` does."""

import copy
import pickle

import pytest

import qgemm as qg
from models import make_model, torch, transformers

qt = pytest.importorskip("qgemm.torch")
forward_ad = torch.autograd.forward_ad


def make_linear(format="int8_row", size=32):
    weight = qg.quantize(torch.randn(size, size), format)
    return qt.Linear(weight, torch.randn(size), activations=None)


def scaled_mm(x, scale=None, bias=None):
    a, one = x.to(torch.float8_e4m3fn), torch.ones((), device=x.device)
    scale = one if scale is None else scale
    return qt.scaled_mm(a, a.detach().T, one, scale, bias, out_dtype=torch.float32)


def assert_refused(y):
    with pytest.raises(qg.Error, match="have no gradient"):
        y.sum().backward()


def test_no_gradient_is_dropped(device):
    layer, x = make_linear().to(device), torch.randn(32, 32, device=device)
    tracked = x.clone().requires_grad_()
    assert_refused(scaled_mm(tracked))
    assert_refused(scaled_mm(x, scale=tracked[0, 0]))
    assert_refused(scaled_mm(x, bias=tracked[0]))
    assert_refused(torch.compile(scaled_mm, fullgraph=True, backend="aot_eager")(tracked))
    (first,) = torch.autograd.grad(layer(tracked).square().sum(), tracked, create_graph=True)
    assert_refused(first + tracked)
    assert not layer(x).requires_grad
    with pytest.raises(qg.Error, match="no gradient"):
        layer.weight.requires_grad_()


@pytest.mark.parametrize("run", [make_linear(), scaled_mm], ids=["linear", "scaled_mm"])
def test_no_tangent_is_dropped(run):
    x = torch.randn(32, 32)
    with pytest.raises(qg.Error, match="have no gradient"):
        torch.func.jvp(run, (x,), (x,))
    with forward_ad.dual_level(), torch.no_grad():
        assert torch.equal(run(x), run(x))
        with pytest.raises(qg.Error, match="have no gradient"):
            run(forward_ad.make_dual(x, x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(device, dtype):
    layer, x = make_linear().to(device), torch.randn(3, 32, device=device)
    for module in (layer, qt.GatedMLP(layer, layer, layer)):
        wanted = module(x.to(dtype))
        with torch.autocast(device, dtype):
            assert torch.nn.Linear(32, 32, device=device)(x).dtype == wanted.dtype
            torch.testing.assert_close(module(x), wanted, rtol=0, atol=0)


@pytest.mark.parametrize("is_early", [False, True], ids=["after", "before"])
@pytest.mark.parametrize("name", ["up_proj", "act_fn"])
@pytest.mark.parametrize("how", ["hook", "pre_hook", "forward", "wrapper"])
def test_hooks_and_wrappers_in_a_gated_mlp(how, name, is_early):
    mlp, x = make_model().model.layers[0].mlp, torch.randn(3, 128)

    def silence():
        child = getattr(mlp, name)
        inner = child.forward
        if how == "hook":
            child.register_forward_hook(lambda module, inputs, y: 0 * y)
        elif how == "pre_hook":
            child.register_forward_pre_hook(lambda module, inputs: 0 * inputs[0])
        elif how == "forward":
            child.forward = lambda x: 0 * inner(x)
        else:
            setattr(mlp, name, torch.nn.Sequential(child, torch.nn.Threshold(1e9, 0)))

    if is_early:
        silence()
    qt.convert(mlp, "int8_row", progress=False)
    if not is_early:
        assert mlp(x).all()
        silence()
    assert not mlp(x).any()


def test_a_wrapper_of_gpt2s_layer_keeps_its_orientation():
    layer, x = transformers.Conv1D(32, 32), torch.randn(3, 32)
    wanted = x @ qg.dequantize(qg.quantize(layer.weight.data.T, "int8_row")).T
    inner = layer.forward
    layer.forward = lambda x: inner(x)
    torch.testing.assert_close(qt.convert(layer, "int8_row", progress=False)(x), wanted)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_the_weight_is_a_tensor_and_a_qtensor(device, mode):
    layer, x = make_linear("int4_g128").to(device), torch.randn(3, 32, device=device)
    with mode():
        weight = layer.weight
        values = qg.dequantize(weight)
        assert (weight.shape, weight.dtype, weight.device) == ((32, 32), x.dtype, x.device)
        assert (weight.format, weight.scale.shape) == ("int4_g128", (32, 1))
        assert torch.equal(x @ weight.T, x @ values.T)
        assert torch.equal(weight.data[2:].to(torch.float64), values[2:].double())
        assert weight.tolist() == values.tolist()
        assert torch.equal(torch.nn.functional.linear(x, weight, layer.bias), layer(x))
        torch.testing.assert_close(qg.matmul(x, weight) + layer.bias, layer(x))
    assert layer.half().weight.dtype == torch.float16
    read = torch.compile(lambda x: x.half() * layer.weight[0], fullgraph=True, backend="aot_eager")
    assert torch.equal(read(x), x.half() * values[0].half())


def test_a_write_to_the_weight_takes_effect_or_raises():
    layer, eye = make_linear(), torch.eye(32)
    layer.bias = None
    for write, wanted in [
        (lambda: setattr(layer, "weight", torch.nn.Parameter(127 * eye)), 127),
        (lambda: layer.weight.mul_(4), 508),
        (lambda: layer.weight.div_(2), 254),
        (lambda: setattr(layer.weight, "data", -127 * eye), -127),
        (lambda: layer.weight.copy_(0 * eye), 0),
        (lambda: setattr(layer, "weight", qg.quantize(3 * eye, "mxfp4")), 3),
    ]:
        write()
        assert torch.equal(layer(eye), wanted * eye)
    for write in [
        lambda: layer.weight.zero_(),
        lambda: layer.weight.data.add_(1),
        lambda: layer.weight.T.mul_(2),
        lambda: layer.weight.mul_(3),
        lambda: layer.weight.__setitem__(0, 1),
        lambda: torch.add(eye, eye, out=layer.weight),
    ]:
        with pytest.raises(qg.Error, match="cannot be changed in place"):
            write()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("int8_row", "fp8_row"),
        ("fp8_row", qg.Format("e5m2", "row")),
        ("mxfp4", qg.Format("int4", (1, 32), "e8m0")),
    ],
    ids=str,
)
def test_a_state_of_another_format_is_refused(first, second):
    layer, x = make_linear(first), torch.randn(3, 32)
    wanted = qg.dequantize(layer.weight)
    for other in (make_linear(second), torch.nn.Linear(32, 32)):
        with pytest.raises(RuntimeError, match=r"weight: .* does not fit"):
            layer.load_state_dict(other.state_dict(), strict=False)
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        torch.nn.Linear(32, 32).load_state_dict(layer.state_dict(), strict=False)
    assert torch.equal(x @ layer.weight.T, x @ wanted.T)


def test_a_state_is_loaded_in_place_and_layers_share_nothing(device):
    weight = qg.quantize(torch.randn(32, 32, device=device), "fp8_row")
    layer, twin, other = (
        qt.Linear(weight),
        qt.Linear(weight),
        qt.Linear(qg.quantize(torch.randn(32, 32), "fp8_row")),
    )
    x, addresses = torch.randn(3, 32, device=device), [b.data_ptr() for b in layer.buffers()]
    before = twin(x)
    layer.load_state_dict(other.state_dict())
    assert [each.data_ptr() for each in layer.buffers()] == addresses
    assert torch.equal(layer(x), other.to(device)(x))
    assert torch.equal(twin(x), before)


def test_copies_pickles_and_shared_memory():
    model, x = make_model("mixtral", num_local_experts=4), torch.arange(6)[None]
    wanted = qt.convert(model, "int4_g128", progress=False)(x).logits
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.share_memory()]
    assert all(each.is_shared() for each in model.buffers())
    for each in copies:
        assert torch.equal(each(x).logits, wanted)
        assert each.save_pretrained.args[0] is each
