"""A converted model runs its norms, q, k, v and experts in few calls, and computes the same."""

import copy
import pickle

import pytest

import qgemm as qg
from qgemm import _native

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
qt = pytest.importorskip("qgemm.torch")

SIZES = {
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "num_hidden_layers": 2,
    "vocab_size": 64,
    "pad_token_id": 0,
}
EXPERTS = {"moe_intermediate_size": 128, "num_experts": 8, "num_experts_per_tok": 2}


def make(kind, device="cpu", format="fp8_128x128", dtype=torch.float32, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | options)
    model = transformers.AutoModel.from_config(config, dtype=dtype).eval().to(device)
    for name, parameter in model.named_parameters():
        if "norm" in name or name.endswith(("bias", "mlp.gate.weight")):
            parameter.data.normal_()
    return qt.convert(model, format, activations=None, progress=False).requires_grad_(False)


def run(model, tokens=3):
    return model(torch.arange(1, 2 * tokens + 1, device=model.device).view(2, -1)).last_hidden_state


def run_unfused(model):
    """Under a mode of PyTorch's, it computes the norms. With a gradient to train, it routes too."""
    ids = torch.arange(1, 7, device=model.device).view(2, -1)
    with torch.device(model.device):
        embedded = model.train().embed_tokens(ids).requires_grad_()
        y = model(inputs_embeds=embedded).last_hidden_state
    model.eval()
    return y, embedded


def count_calls(work):
    return len(_native.record_calls(work))


def assert_close(found, wanted, bound=1e-4):
    assert (found - wanted).float().norm() <= bound * wanted.float().norm()


@pytest.mark.parametrize(
    ("kind", "options", "calls"),
    [
        # The norm with q, k and v; the norms of q and of k; o; the norm with the MLP.
        ("qwen3", {"attention_bias": True}, 5),
        ("qwen3_moe", EXPERTS, 6),
        # It norms the results too.
        ("gemma2", {}, 5),
        # Its LayerNorm feeds attention and the MLP.
        ("cohere", {}, None),
        # No norm feeds a layer.
        ("olmo2", {}, 9),
    ],
)
def test_a_layer_takes_few_calls(device, kind, options, calls):
    model = make(kind, device, **options)
    assert_close(run(model), run_unfused(model)[0])
    assert calls is None or count_calls(lambda: run(model)) == 2 * calls + 1


def test_a_gradient_changes_no_value():
    model = make("qwen3_moe", num_hidden_layers=1, **EXPERTS)
    untracked, gain = run(model), model.layers[0].input_layernorm.weight.requires_grad_()
    wanted, embedded = run_unfused(model)
    found = model(inputs_embeds=embedded).last_hidden_state
    assert torch.equal(found, untracked)
    direction = torch.randn_like(found)
    gradients = [torch.autograd.grad(y, (embedded, gain), direction) for y in (found, wanted)]
    for pair in zip(*gradients, strict=True):
        assert_close(*pair)


def test_names_states_and_copies_stay():
    model = make("llama", format="int4_g128")
    norm = model.layers[0].input_layernorm
    assert isinstance(norm, transformers.models.llama.modeling_llama.LlamaRMSNorm)
    assert type(norm).__name__ == "LlamaRMSNorm"
    assert "layers.0.input_layernorm.weight" in model.state_dict()
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(run(other), run(model))
        assert count_calls(lambda other=other: run(other)) == 7


@pytest.mark.parametrize("name", ["input_layernorm", "self_attn", "self_attn.k_proj", "mlp"])
def test_a_hook_that_changes_a_tensor_in_place_takes_effect(name):
    model = make("llama")
    before, module = run(model), model.layers[0].get_submodule(name)

    def double(_, arguments, named):
        (*arguments, named.get("hidden_states"))[0].mul_(2)

    if name == "input_layernorm":
        module.register_forward_hook(lambda _, __, y: y.mul_(2))
    else:
        module.register_forward_pre_hook(double, with_kwargs=True)
    found = run(model)
    assert not torch.allclose(found, before)
    for norm in (each for each in model.modules() if hasattr(each, "original")):
        norm.__class__ = norm.original
    assert_close(found, run(model))


def test_a_norm_follows_its_attributes_and_leaves_nothing_on_its_result():
    layer, x = make("llama").layers[0], torch.randn(2, 256)
    norm, before = layer.input_layernorm, layer.input_layernorm(x)
    norm.variance_epsilon = 3.0
    norm.weight.mul_(2)
    y = norm(x)
    assert_close(y, 2 * before * (x.square().mean(1, True) / (x.square().mean(1, True) + 3)).sqrt())
    assert not vars(y)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(64)
        self.first, self.second = torch.nn.Linear(64, 32), torch.nn.Linear(64, 16)

    def forward(self, x):
        h = self.norm(x)
        return self.first(h), self.second(h)


class ChangingBlock(Block):
    def forward(self, x):
        h = self.norm(x)
        y = self.first(h)
        h.mul_(2)
        return y, self.second(h)


@pytest.mark.parametrize(("kind", "calls"), [(Block, 1), (ChangingBlock, 3)])
def test_layers_run_early_only_if_nothing_else_sees_their_input(kind, calls):
    block = qt.convert(kind(), "fp8_row", skip=[], progress=False)
    x = torch.randn(5, 64)
    wanted = block(x)
    with torch.inference_mode():
        assert count_calls(lambda: block(x)) == calls
        for pair in zip(block(x), wanted, strict=True):
            assert_close(*pair)


def test_a_models_kernels_compile_in_parallel(monkeypatch):
    import threading

    from qgemm._runtime import programs

    model, threads, compile = make("qwen3", intermediate_size=640), [], programs.compiler.compile
    qg._runtime.cache.kernels.clear()
    monkeypatch.setattr(
        programs.compiler,
        "compile",
        lambda request: threads.append(threading.current_thread()) or compile(request),
    )
    run(model)
    assert len(threads) == 5
    assert threading.main_thread() not in threads


def step(layers, x, rotary):
    for layer in layers:
        x = layer(x, attention_mask=None, position_embeddings=rotary)
    return x


@pytest.mark.parametrize(
    ("kind", "format", "options"),
    [("qwen3", "int4_g128", {"attention_bias": True}), ("qwen3_moe", "fp8_128x128", EXPERTS)],
)
def test_torch_compile_makes_three_calls_of_a_layer(device, kind, format, options):
    model = make(kind, device, format, num_hidden_layers=1, **options)
    x = torch.randn(2, 3, 256, device=device)
    arguments = model.layers, x, model.rotary_emb(x, torch.arange(3, device=device)[None])
    compiled = torch.compile(step, fullgraph=True)
    torch.compiler.reset()
    assert_close(compiled(*arguments), step(*arguments))
    sources = [
        each.request.source for each, _ in _native.record_calls(lambda: compiled(*arguments))
    ]
    assert [each.count("qgemm.matmul") for each in sources] == [3, 1, 3]
    assert ["reduction" in each for each in sources] == [True, False, True]
    assert ("qgemm.top_k" in sources[2]) == (kind == "qwen3_moe")


def test_torch_compile_fuses_any_model_for_any_rows():
    block = qt.convert(Block(), "fp8_row", skip=[], progress=False)
    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    with torch.no_grad():
        for rows in (3, 7):
            x = torch.randn(2, rows, 64)
            for pair in zip(compiled(x), block(x), strict=True):
                assert pair[0].is_contiguous()
                assert_close(*pair)
            assert count_calls(lambda x=x: compiled(x)) == 1
