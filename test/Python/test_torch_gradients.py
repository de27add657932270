"""The layers' gradients, and LoRA, against PyTorch's own on the dequantized weights."""

import copy

import pytest

import qgemm as qg
from models import TOKENS, make_model, torch, transformers
from qgemm._checkpoint.layer import CHANNEL_SCALE, LIMIT, NORM_EPSILON, Layer
from qgemm._qtensor.permuted import PermutedQTensor

qt = pytest.importorskip("qgemm.torch")
functional = torch.nn.functional

ACTIVATIONS = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "relu": functional.relu,
}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def make_linear(rows, columns, **options):
    weight = qg.quantize(torch.randn(rows, columns) / columns**0.5, "mxfp4")
    return qt.Linear(weight, torch.randn(rows), **{"activations": None} | options).requires_grad_()


def apply(layer, x):
    return x @ qg.dequantize(layer.weight).T + layer.bias


def assert_same_gradients(found, wanted, inputs, tolerance=2**-16):
    gradient = torch.randn_like(found)
    pairs = [torch.autograd.grad(y, inputs, gradient.to(y.dtype)) for y in (found, wanted)]
    for first, second in zip(*pairs, strict=True):
        assert second.any()
        torch.testing.assert_close(
            first, second, rtol=0, atol=tolerance * second.abs().max().item()
        )


def compiled(module, backend="aot_eager"):
    torch.compiler.reset()
    return torch.compile(module, fullgraph=True, backend=backend)


@pytest.mark.parametrize("shape", [(96,), (5, 96), (2, 3, 96)])
def test_linear(device, shape):
    layer = make_linear(40, 96).to(device)
    x = torch.randn(shape, device=device, requires_grad=True)
    for run in (layer, compiled(layer), lambda x: functional.linear(x, layer.weight, layer.bias)):
        assert_same_gradients(run(x), apply(layer, x), [x, layer.bias])


def test_other_ways_to_differentiate():
    layer, x = make_linear(40, 96), torch.randn(5, 96, requires_grad=True)
    assert_same_gradients(torch.export.export(layer, (x,)).module()(x), apply(layer, x), [x])
    found = torch.func.grad(lambda x: layer(x).sum())(x)
    torch.testing.assert_close(found, qg.dequantize(layer.weight).sum(0).expand(5, -1))
    assert torch.autograd.grad(layer(x[:0]).sum(), x)[0].count_nonzero() == 0
    with torch.autocast("cpu", torch.bfloat16):
        y = layer(x)
    assert_same_gradients(y, apply(layer, x), [x, layer.bias], torch.finfo(y.dtype).eps)


def test_quantized_activations_pass_the_gradient_straight_through():
    layer, x = make_linear(40, 96, activations="int8_row"), torch.randn(5, 96, requires_grad=True)
    assert_same_gradients(layer(x), apply(layer, x), [x, layer.bias])


def test_only_the_packed_weights_are_saved():
    layer, saved = make_linear(40, 96), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        y = layer(torch.randn(5, 96, requires_grad=True))
    assert [each.data_ptr() for each in saved] == [a.data_ptr() for a in layer.packed.arrays()]
    y = layer(torch.randn(5, 96, requires_grad=True))
    layer.weight = torch.randn(40, 96)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_checkpoints_transforms_of_the_input():
    layer, x = make_linear(40, 96), torch.randn(5, 96, requires_grad=True)
    weight = PermutedQTensor(layer.weight.quantized, torch.randperm(96))
    scale = torch.rand(96) + 0.5
    inputs = {NORM_EPSILON: torch.tensor([0.1]), CHANNEL_SCALE: scale, LIMIT: torch.tensor([1.0])}
    layer.packed.overwrite(Layer(weight, inputs=inputs))
    wanted = (functional.rms_norm(x, (96,), eps=0.1) * scale).clamp(-1, 1) @ qg.dequantize(weight).T
    torch.testing.assert_close(layer(x), wanted + layer.bias)
    assert_same_gradients(layer(x), wanted, [x])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gated_mlp(device, activation):
    gate, up, down = make_linear(96, 40), make_linear(96, 40), make_linear(40, 96)
    mlp = qt.GatedMLP(gate, up, down, activation).to(device)
    x = torch.randn(2, 3, 40, device=device, requires_grad=True)
    for is_training in (False, True):
        for run in [mlp, compiled(mlp)][: 1 + (activation == "silu")]:
            mlp.train(is_training)
            wanted = apply(down, ACTIVATIONS[activation](apply(gate, x)) * apply(up, x))
            assert_same_gradients(run(x), wanted, [x, *mlp.parameters()])


def swiglu(both):
    return functional.silu(both[..., :32]) * both[..., 32:]


def gpt_oss(both):
    gate, up = both[..., ::2].clamp(max=7), both[..., 1::2].clamp(-7, 7)
    return gate * torch.sigmoid(1.702 * gate) * (up + 1)


@pytest.mark.parametrize(
    ("activation", "is_split"),
    [("silu", False), ("silu", True), ("gpt_oss", False), (swiglu, True)],
)
def test_experts(device, activation, is_split):
    values = torch.randn(4, 64, 40, device=device)
    first, down = (qg.quantize(each, "mxfp4") for each in (values, values[:, :40, :32] / 6))
    pair = tuple(qg.quantize(half, "mxfp4") for half in values.chunk(2, 1))
    biases = torch.randn(4, 64), torch.randn(4, 40)
    layer = qt.Experts(
        pair if is_split else first, down, *biases, activation=activation, activations=None
    )
    layer.requires_grad_()
    # Expert 2 gets no token, and -1 and 4 are no experts.
    index = torch.tensor([-1, 0, 1, 3, 4], device=device)[torch.randint(5, (3, 7, 2))]
    x, weights = (torch.randn(3, 7, n, device=device, requires_grad=True) for n in (40, 2))
    for run in [layer, compiled(layer)][: 1 + (activation == "silu")]:
        both = torch.einsum("...k,enk->...en", x, qg.dequantize(first)) + layer.gate_up_proj_bias
        hidden = (gpt_oss if activation == "gpt_oss" else swiglu)(both)
        each = torch.einsum("...ek,enk->...en", hidden, qg.dequantize(down)) + layer.down_proj_bias
        shares = (index[..., None] == torch.arange(4, device=device)) * weights[..., None]
        wanted = torch.einsum("...ce,...en->...n", shares, each)
        assert_same_gradients(run(x, index, weights), wanted, [x, weights, *layer.parameters()])


def make_pair(kind, **settings):
    """Return a converted model, and a floating-point one with the same values."""
    wanted = make_model(kind, **settings)
    found = qt.convert(copy.deepcopy(wanted), "int4_g128", activations=None, progress=False)
    for name, layer in found.named_modules():
        if isinstance(layer, qt.Linear):
            wanted.get_submodule(name).weight.data = qg.dequantize(layer.weight)
    return found, wanted


def train(model):
    trained = [each for each in model.parameters() if each.requires_grad]
    optimizer, losses = torch.optim.SGD(trained, lr=1), []
    model.train()
    for _ in range(12):
        losses.append(model(TOKENS, labels=TOKENS).loss)
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    return torch.stack(losses).detach()


@pytest.mark.parametrize("targets", [["q_proj", "v_proj"], "all-linear"], ids=str)
def test_lora(targets, tmp_path):
    peft = pytest.importorskip("peft")
    models = make_pair("llama", num_hidden_layers=2, attention_bias=True)
    base, adapted = copy.deepcopy(models[0]), []
    for model in models:
        torch.manual_seed(1)
        adapted.append(peft.get_peft_model(model, peft.LoraConfig(target_modules=targets)))
    adapted[0].activation_checkpointing_enable()
    found, wanted = map(train, adapted)
    assert wanted[-1] < wanted[0] - 0.5
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=0)

    adapted[0].save_pretrained(tmp_path)
    loaded = peft.PeftModel.from_pretrained(base, tmp_path)
    assert torch.equal(loaded(TOKENS).logits, adapted[0].eval()(TOKENS).logits)
    with pytest.raises(qg.Error, match="cannot be changed in place"):
        loaded.merge_and_unload()


def test_the_trainer_takes_a_model_that_was_quantized_as_it_loaded(tmp_path):
    peft = pytest.importorskip("peft")
    make_model().save_pretrained(tmp_path)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, quantization_config=qt.QGemmConfig("int4_g128")
    )
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj", "v_proj"]))
    before = model(TOKENS, labels=TOKENS).loss
    settings = {"max_steps": 3, "learning_rate": 0.01, "report_to": [], "use_cpu": True}
    arguments = transformers.TrainingArguments(tmp_path / "run", **settings)
    data = [{"input_ids": row, "labels": row} for row in TOKENS]
    transformers.Trainer(model, arguments, train_dataset=data).train()
    assert model(TOKENS, labels=TOKENS).loss < before
