"""vLLM's own engine, models and loaders, which find the plug-in by its entry point.

Once a model is loaded, the worker refuses to compile any kernel.
"""

import contextlib
import os
import socket
import subprocess
import sys

import pytest
import vllm
from safetensors.numpy import load_file

import checkpoints
import folders
import qgemm as qg
from folders import DENSE, EXPERTS, write_pair
from manual import read_examples
from models import make_model, torch, transformers

IS_RANK = "RANK" in os.environ
alone = pytest.mark.skipif(IS_RANK, reason="it does not depend on the number of ranks")
split = pytest.mark.skipif(not IS_RANK, reason="it needs two ranks")

EXACT = {"activations": None}
PROMPTS = [[1, 2, 3, 4, 5], [99, 7]]
QKV, GATE_UP = "model.layers.0.self_attn.qkv_proj", "model.layers.0.mlp.gate_up_proj"


def generate(engine):
    settings = vllm.SamplingParams(temperature=0, max_tokens=3, logprobs=10, detokenize=False)
    prompts = [{"prompt_token_ids": each} for each in PROMPTS]
    return [each.outputs[0] for each in engine.generate(prompts, settings, use_tqdm=False)]


def assert_generates_as(outputs, model):
    """`model` is one of `transformers`, or its folder."""
    if not isinstance(model, torch.nn.Module):
        model = transformers.AutoModelForCausalLM.from_pretrained(model)
    for prompt, output in zip(PROMPTS, outputs, strict=True):
        tokens = torch.tensor([[*prompt, *output.token_ids[:-1]]])
        wanted = model(tokens).logits[0, len(prompt) - 1 :].log_softmax(-1)
        assert list(output.token_ids) == wanted.argmax(-1).tolist()
        for found, row in zip(output.logprobs, wanted, strict=True):
            values = torch.tensor([each.logprob for each in found.values()])
            torch.testing.assert_close(values, row[list(found)], rtol=0, atol=2e-5)


def check(serve, served, plain, options=EXACT, **settings):
    """Return the number of products in each quantized layer."""
    with serve(served, options, **settings) as engine:
        outputs, (products,) = generate(engine), engine.collective_rpc("count_products")
    assert_generates_as(outputs, plain)
    return products


@pytest.mark.parametrize(
    ("family", "products"), [("static_fp8", 1), ("awq", 1), ("gptq", 3), ("nvfp4", 3)]
)
def test_a_dense_checkpoint(serve, tmp_path, family, products):
    pair = write_pair(tmp_path, "llama", getattr(folders, family), **DENSE)
    assert check(serve, *pair)[QKV] == products


def test_shards_inside_blocks_and_a_part_in_floating_point(serve, tmp_path):
    pair = write_pair(tmp_path, "llama", folders.block_fp8, "[^k]_proj", **DENSE)
    assert check(serve, *pair)[QKV] == 3


def test_layers_that_are_merged_in_the_checkpoint(serve, tmp_path):
    assert GATE_UP in check(serve, *write_pair(tmp_path, "phi3", folders.block_fp8))


def test_compressed_tensors(serve, tmp_path):
    model, plain = make_model(**DENSE), make_model(**DENSE)
    model.save_pretrained(tmp_path)
    for name, values in checkpoints.compress(model, "W4A16_ASYM", tmp_path).items():
        plain.get_submodule(name).weight.data = values
    folders.replace(tmp_path, {key: each.numpy() for key, each in model.state_dict().items()})
    check(serve, tmp_path, plain)


@pytest.mark.parametrize("family", ["block_fp8", "nvfp4", "gptq"])
def test_experts(serve, tmp_path, family):
    pair = write_pair(tmp_path, "qwen3_moe", getattr(folders, family), **EXPERTS)
    assert any("experts" in name for name in check(serve, *pair))


@split
def test_expert_parallelism_and_a_shared_expert(serve, tmp_path):
    settings = EXPERTS | {"shared_expert_intermediate_size": 128}
    pair = write_pair(tmp_path, "qwen2_moe", folders.awq, **settings)
    check(serve, *pair, enable_expert_parallel=True)


def test_gpt_oss(serve, tmp_path):
    check(serve, *folders.write_gpt_oss(tmp_path))


def test_a_floating_point_checkpoint(serve, tmp_path):
    pair = write_pair(tmp_path, "qwen3_moe", folders.rounded("int4_g128"), "[^o]_proj", **EXPERTS)
    options = EXACT | {"format": {"*": "int4_g128", "o_proj": None}, "search": False}
    assert len(check(serve, *pair, options)) == 2


@alone
def test_a_checkpoints_activations_under_torch_compile(serve, tmp_path, monkeypatch):
    import qgemm.torch as qt

    # Dynamo's own back end, in place of Inductor, which takes minutes on a CPU.
    monkeypatch.setenv("VLLM_CPU_CI_ENV", "1")
    served, _ = write_pair(tmp_path, "llama", folders.static_fp8, **DENSE)
    graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    check(serve, served, qt.from_pretrained(served, progress=False), {}, enforce_eager=False)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] > graphs


@alone
def test_a_model_that_qgemm_saved(serve, tmp_path):
    import qgemm.torch as qt

    model = qt.convert(make_model(**DENSE), "q4_k", activations=None, progress=False)
    model.save_pretrained(tmp_path)
    assert check(serve, tmp_path, model, {}, quantization=None)[QKV] == 1


@alone
def test_the_example_of_the_manual(serve, monkeypatch):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    folder, llm, scope = os.environ.get("QGEMM_TEST_MODEL", name), vllm.LLM, {}
    with contextlib.ExitStack() as stack:

        def start(model, **settings):
            monkeypatch.setattr(vllm, "LLM", llm)
            return stack.enter_context(serve(folder, skip_tokenizer_init=False, **settings))

        monkeypatch.setattr(vllm, "LLM", start)
        exec(read_examples("docs/vllm.md"), scope)
        assert len(scope["llm"].collective_rpc("count_products")[0]) == 4 * 30
    assert "Paris" in scope["text"]


@alone
def test_what_cannot_be_taken_is_refused_at_load(serve, tmp_path):
    served, _ = write_pair(tmp_path, "llama", folders.awq, **DENSE)
    tensors = load_file(served / "model.safetensors")

    def assert_refused(message, options=None):
        with pytest.raises(ValueError, match=message), serve(served, options):
            pass

    assert_refused("a key of qgemm is 'formats'", {"formats": "mxfp4"})
    folders.replace(served, {key: each for key, each in tensors.items() if "v_proj" not in key})
    assert_refused(f"{QKV}: the checkpoint has no weights for its rows from 192 on")
    folders.replace(served, {key: each for key, each in tensors.items() if "k_proj.sc" not in key})
    assert_refused("k_proj.scales is missing")
    folders.replace(served, tensors, {"quant_method": "awq", "rotation": "hadamard"})
    assert_refused("does not implement rotated activations")


@split
def test_permuted_columns_are_not_split(serve, tmp_path):
    pair = write_pair(tmp_path, "llama", lambda _, *rest: folders.gptq("", *rest))
    with pytest.raises(qg.Error, match="o_proj: weights with permuted columns"), serve(pair[0]):
        pass


UNASKED = """
import sys
from vllm.engine.arg_utils import EngineArgs
assert EngineArgs(sys.argv[1], skip_tokenizer_init=True).create_model_config().quantization == "fp8"
assert "qgemm_vllm" in sys.modules
assert "qgemm" not in sys.modules
"""


@alone
def test_a_vllm_that_does_not_ask_is_left_alone(tmp_path):
    served, _ = write_pair(tmp_path, "llama", folders.block_fp8)
    subprocess.run([sys.executable, "-c", UNASKED, served], check=True)


@alone
def test_two_ranks(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "pytest", "-qx", f"--basetemp={tmp_path / rank}", __file__],
            env=os.environ | address | {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2"},
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(timeout=1800) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
