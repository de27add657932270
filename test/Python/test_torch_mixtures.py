"""A mixture's block is one call from its input to its result, and computes the same."""

import copy
import pickle

import pytest

from qgemm import _native

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
qt = pytest.importorskip("qgemm.torch")
tiny_configs = pytest.importorskip("tiny_configs")


def make_block(kind, device="cpu"):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(tiny_configs.make_config(kind), dtype=torch.float32)
    block = next(each for each in model.modules() if hasattr(each, "experts"))
    for name, tensor in block.state_dict().items():
        tensor.normal_(std=1 if "bias" in name else 0.1)
    holder = torch.nn.Sequential(block).eval().to(device)
    return qt.convert(holder, "int8_row", activations=None, progress=False)[0].requires_grad_(False)


def list_sources(work):
    return [each.request.source for each, _ in _native.record_calls(work)]


def run_original(block, x):
    return getattr(block, "original", type(block)).forward(block, x)


@pytest.mark.parametrize(
    "kind",
    [
        "qwen3_moe",
        # A branch for training.
        "mixtral",
        # A shared expert, with a gate of its own.
        "qwen2_moe",
        # Sigmoid, and a bias that only chooses.
        "minimax_m2",
        # Biases, softmax after top-k, and a second result.
        "gpt_oss",
    ],
)
def test_a_block_is_one_call(device, kind):
    block, x = make_block(kind, device), torch.randn(2, 3, 128, device=device)
    torch.testing.assert_close(block(x), run_original(block, x), rtol=1e-4, atol=1e-4)
    (source,) = list_sources(lambda: block(x))
    assert "qgemm.top_k" in source


def test_a_router_that_cannot_be_traced_stays():
    assert not hasattr(make_block("deepseek_v3"), "original")


def test_attributes_hooks_and_copies_take_effect():
    block, x = make_block("qwen3_moe"), torch.randn(1, 5, 128)
    before = block(x)
    assert type(block).__name__ == "Qwen3MoeSparseMoeBlock"
    for other in (copy.deepcopy(block), pickle.loads(pickle.dumps(block))):
        assert torch.equal(other(x), before)
    block.gate.norm_topk_prob = not block.gate.norm_topk_prob
    assert not torch.allclose(block(x), before)
    torch.testing.assert_close(block(x), run_original(block, x), rtol=1e-4, atol=1e-4)
    logits = []
    block.gate.register_forward_hook(lambda _, __, results: logits.append(results[0]))
    block(x)
    assert [each.shape for each in logits] == [(5, block.gate.num_experts)]


def test_the_router_gets_its_gradient():
    block, x = make_block("qwen3_moe"), torch.randn(1, 5, 128)
    untracked, inputs = block(x), (x.requires_grad_(), block.gate.weight.requires_grad_())
    found, direction = block(x), torch.randn_like(x)
    assert torch.equal(found, untracked)
    gradients = [torch.autograd.grad(y, inputs, direction) for y in (found, run_original(block, x))]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", ["minimax_m2", "gpt_oss"])
def test_torch_compile_absorbs_other_routers(device, kind):
    block, x = make_block(kind, device), torch.randn(2, 3, 128, device=device)
    torch.compiler.reset()
    compiled = torch.compile(
        lambda x: block(x)[0] if kind == "gpt_oss" else block(x), fullgraph=True
    )
    wanted = block(x)[0] if kind == "gpt_oss" else block(x)
    torch.testing.assert_close(compiled(x), wanted, rtol=1e-4, atol=1e-4)
    (source,) = list_sources(lambda: compiled(x))
    assert "qgemm.top_k" in source
