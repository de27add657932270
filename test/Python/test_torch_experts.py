"""The experts layer, alone and in `transformers` models."""

import copy

import pytest

import qgemm as qg
from checkpoints import assert_means, write
from machine import from_torch
from models import assert_same_logits, make_model, quantize_as_convert_does, torch

qt = pytest.importorskip("qgemm.torch")

EXPERTS, WIDTH, HIDDEN = 4, 128, 256


def swiglu(both):
    return torch.nn.functional.silu(both[..., :HIDDEN]) * both[..., HIDDEN:]


def make_problem(device, is_split=False, **options):
    """Return a layer, its arguments, and a function that gives the right result for any."""
    torch.manual_seed(0)
    shapes = [(2 * HIDDEN, WIDTH), (WIDTH, HIDDEN)]
    values = [torch.randn(EXPERTS, *shape) / shape[1] ** 0.5 for shape in shapes]
    gate_up, down = (qg.quantize(each, "fp8_128x128") for each in values)
    pair = tuple(qg.quantize(half.contiguous(), "fp8_128x128") for half in values[0].chunk(2, 1))
    biases = [torch.randn(EXPERTS, rows, device=device) for rows, _ in shapes]
    layer = qt.Experts(pair if is_split else gate_up, down, *biases, **options).to(device)
    first, last = (qg.dequantize(each).to(device) for each in (gate_up, down))

    def solve(x, index, weights):
        hidden = swiglu(torch.einsum("...k,enk->...en", x, first) + biases[0])
        each = torch.einsum("...ek,enk->...en", hidden, last) + biases[1]
        shares = (index[..., None] == torch.arange(EXPERTS, device=device)) * weights[..., None]
        return torch.einsum("...ce,...en->...n", shares, each)

    # Expert 2 gets no token, and -1 and 4 are no experts.
    index = torch.tensor([-1, 0, 1, 3, 4])[torch.randint(5, (3, 7, 2))]
    arguments = (torch.randn(3, 7, WIDTH), index, torch.rand(3, 7, 2))
    return layer, [each.to(device) for each in arguments], solve


@pytest.mark.parametrize("activation", ["silu", swiglu])
@pytest.mark.parametrize("is_split", [False, True])
def test_each_token_gets_its_experts(is_split, activation):
    layer, arguments, solve = make_problem("cpu", is_split, activation=activation, activations=None)
    wanted = solve(*arguments)
    torch.testing.assert_close(layer(*arguments), wanted, rtol=0, atol=2**-15 * wanted.abs().max())
    assert layer(*(each[:0] for each in arguments)).shape == (0, 7, WIDTH)


def test_compiled_and_checked(device, record_ops):
    layer, arguments, _ = make_problem(device)
    with record_ops() as calls:
        wanted = layer(*arguments)
    torch.library.opcheck(*calls[0])
    assert torch.equal(
        torch.compile(layer, fullgraph=True, backend="aot_eager")(*arguments), wanted
    )


@pytest.mark.usefixtures("gpu_torch")
def test_a_cuda_graph_follows_the_routing():
    layer, arguments, solve = make_problem("cuda")
    layer(*arguments)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = layer(*arguments)
    arguments[1].random_(EXPERTS)
    graph.replay()
    assert torch.equal(found, layer(*arguments))
    # The input and the hidden values are rounded to E4M3, each by 2.7% in the mean.
    assert (found - solve(*arguments)).norm() < 2**-4 * found.norm()


def round_experts(model, format):
    model = copy.deepcopy(model)
    experts = model.model.layers[0].mlp.experts
    for weight in (experts.gate_up_proj, experts.down_proj):
        rows = weight.data.mT if experts.is_transposed else weight.data
        rows.copy_(qg.dequantize(quantize_as_convert_does(rows, format)))
    return model


@pytest.mark.parametrize("kind", ["qwen3_moe", "mixtral"])
def test_a_checkpoint_with_a_layer_for_each_expert(tmp_path, kind):
    sizes = {"num_experts": 4, "num_local_experts": 4, "moe_intermediate_size": 256}
    model = make_model(kind, num_experts_per_tok=2, **sizes)
    model.save_pretrained(tmp_path)
    wanted, options = round_experts(model, "mxfp4"), {"activations": None, "progress": False}
    found = qt.from_pretrained(tmp_path, "mxfp4", skip=["self_attn", "lm_head"], **options)
    assert_same_logits(found, wanted)

    tensors = qg.load(tmp_path)
    names = [name for name in tensors if ".experts." in name]
    assert len(names) == 12
    tensors |= {name: quantize_as_convert_does(tensors[name], "mxfp4") for name in names}
    found = qt.convert(model, checkpoint=tensors, **options)
    assert found.model.layers[0].mlp.experts.activation == "silu"
    assert_same_logits(found, wanted)
    qt.save_pretrained(found, tmp_path / "saved")
    assert_same_logits(qt.from_pretrained(tmp_path / "saved", **options), wanted)

    tensors[names[5]] = qg.quantize(qg.dequantize(tensors[names[5]]), "int8_row")
    with pytest.raises(qg.Error, match=r"experts\.1\..* is int8_row .* unlike .*experts\.0"):
        qt.convert(wanted, checkpoint=tensors)


def test_gpt_oss(tmp_path):
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    model = make_model("gpt_oss", num_local_experts=4, num_experts_per_tok=2)
    model.save_pretrained(tmp_path)
    tensors = {name: from_torch(each) for name, each in model.state_dict().items()}
    names = [name for name in tensors if name.endswith("_proj")]
    for name in names:
        count, columns, rows = tensors.pop(name).shape
        blocks = torch.randint(256, (count, rows, columns // 32, 16), dtype=torch.uint8)
        scales = torch.randint(122, 126, blocks.shape[:-1], dtype=torch.uint8)
        tensors |= {f"{name}_blocks": blocks.numpy(), f"{name}_scales": scales.numpy()}
        model.get_parameter(name).data = convert_moe_packed_tensors(blocks, scales).float()

    weights = qg.load(write(tmp_path, tensors))
    for name in names:
        assert_means(weights[f"{name}.weight"][3], model.get_parameter(name).data[3].T.numpy())
    found = qt.from_pretrained(tmp_path, activations=None, progress=False)
    assert found.model.layers[0].mlp.experts.activation == "gpt_oss"
    assert_same_logits(found, model)


def test_f16_results_may_overflow_before_they_are_weighted(device):
    gate_up, down = torch.full((1, 256, 128), 0.25), torch.ones(1, 128, 128)
    weights = [qg.quantize(each, "mxfp4") for each in (gate_up, down)]
    layer, x = (
        qt.Experts(*weights, activations=None).to(device),
        torch.ones(1, 128).half().to(device),
    )
    y = layer(x, torch.zeros(1, 1, dtype=torch.long, device=device), x[:, :1] / 8)
    assert (y.dtype, y.unique().tolist()) == (torch.float16, [16384])


def test_experts_without_a_gate():
    up, down = (qg.quantize(torch.randn(2, 32, 32), "mxfp4") for _ in range(2))
    x, bias = torch.randn(3, 32), torch.randn(2, 32)
    layer = qt.Experts(up, down, bias, activation="relu", activations=None, gated=False)
    wanted = (x @ qg.dequantize(up[1]).T + bias[1]).relu() @ qg.dequantize(down[1]).T
    found = layer(x, torch.ones(3, 1).long(), torch.ones(3, 1))
    torch.testing.assert_close(found, wanted, rtol=0, atol=2**-15 * wanted.abs().max())


def test_a_wrapper_of_the_floating_point_experts_goes_on_working():
    model, calls = make_model("mixtral", num_local_experts=4, num_experts_per_tok=2), []
    wanted, experts = round_experts(model, "mxfp4"), model.model.layers[0].mlp.experts
    inner = experts.forward
    experts.forward = lambda *arguments: calls.append(1) or inner(*arguments)
    qt.convert(model, "mxfp4", skip=["self_attn", "lm_head"], activations=None, progress=False)
    assert_same_logits(model, wanted)
    assert (type(experts), calls) == (qt.Experts, [1])


def test_bad_arguments():
    layer, (x, index, weights), _ = make_problem("cpu")
    stack = qg.quantize(torch.ones(2, 32, 32), "mxfp4")
    for call, message in [
        (lambda: layer(x, index[0], weights[0]), "the arguments have shapes"),
        (lambda: layer(x, weights, index), "must hold integers"),
        (lambda: qt.Experts(stack, stack), r"with down it must have \(2, 64, 32\)"),
        (lambda: qt.Experts(stack, stack[0]), "down has shape .* 3 axes"),
        (lambda: qt.Experts((stack, stack), stack, activation="gpt_oss"), "activation is"),
    ]:
        with pytest.raises(qg.Error, match=message):
            call()
