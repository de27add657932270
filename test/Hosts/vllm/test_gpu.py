"""vLLM's layers and its engine on a GPU, in bf16, against `transformers` in f32 on the host."""

import contextlib

import pytest
import vllm
from vllm import distributed
from vllm.config import set_current_vllm_config
from vllm.forward_context import set_forward_context
from vllm.model_executor.model_loader import get_model

import folders
from folders import DENSE, EXPERTS, write_pair
from models import torch, transformers
from qgemm._runtime import programs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")

PROMPTS = [[1, 2, 3, 4, 5], [99, 7], [*range(70)]]
SETTINGS = {
    "quantization": "qgemm",
    "dtype": "bfloat16",
    "skip_tokenizer_init": True,
    "max_model_len": 128,
    "attention_backend": "TRITON_ATTN",
}
#: Of a result's norm. Rounding to bf16 changes it by 0.002, and rounding to FP8 by 0.03. A gated
#: MLP does either at several places.
MOST_ERROR, MOST_FP8_ERROR = 0.02, 0.1


def write(folder, kind, family):
    """Return the two folders, the options for qgemm, and the error to allow."""
    most = MOST_FP8_ERROR if "fp8" in family else MOST_ERROR
    if kind == "gpt_oss":
        return *folders.write_gpt_oss(folder), {}, most
    settings = DENSE if kind == "llama" else EXPERTS
    if family == "fp8_128x128":
        # The default for a floating-point checkpoint.
        return *write_pair(folder, kind, folders.rounded(family), **settings), {}, most
    options = {} if "fp8" in family else {"activations": None}
    return *write_pair(folder, kind, getattr(folders, family), **settings), options, most


def assert_near(found, wanted, most):
    error = (found.float().cpu() - wanted).norm() / wanted.norm()
    print(f"error {error:.4f}")
    assert error < most


def refuse_to_compile(monkeypatch):
    def refuse(request):
        raise AssertionError(f"a kernel is compiled after loading:\n{request.source}")

    monkeypatch.setattr(programs.compiler, "compile", refuse)


@contextlib.contextmanager
def load(folder, options):
    """Give vLLM's model, with no engine around it."""
    settings = SETTINGS | {"enforce_eager": True, "additional_config": {"qgemm": options}}
    config = vllm.EngineArgs(str(folder), **settings).create_engine_config()
    with set_current_vllm_config(config):
        distributed.init_distributed_environment(1, 0, f"file://{folder}/store", 0, "gloo")
        distributed.initialize_model_parallel()
        try:
            with set_forward_context(None, config), torch.no_grad():
                yield get_model(vllm_config=config)
        finally:
            distributed.destroy_model_parallel()
            distributed.destroy_distributed_environment()
            torch.compiler.reset()


@pytest.mark.parametrize(
    ("kind", "family"),
    [
        ("qwen3_moe", "block_fp8"),
        ("llama", "gptq"),
        ("qwen3_moe", "awq"),
        ("llama", "static_fp8"),
        ("llama", "nvfp4"),
        ("gpt_oss", "mxfp4"),
    ],
)
def test_layers(tmp_path, monkeypatch, kind, family):
    served, plain, options, most = write(tmp_path, kind, family)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(plain).model.layers[0]
    attention = theirs.self_attn
    with load(served, options) as model:
        layer = model.model.layers[0]
        qkv = (layer.attn if kind == "gpt_oss" else layer.self_attn).qkv_proj

        def run(x):
            return qkv(x)[0] if qkv.return_bias else qkv(x), layer.mlp(x)

        def check(results, x):
            x = x.float().cpu()
            parts = [each(x) for each in (attention.q_proj, attention.k_proj, attention.v_proj)]
            assert_near(results[0], torch.cat(parts, 1), most)
            # By the median token, since rounding may send some to another expert.
            wanted = theirs.mlp(x[None])[0].reshape(x.shape)
            errors = (results[1].float().cpu() - wanted).norm(dim=1) / wanted.norm(dim=1)
            print(f"median error {errors.median():.4f}, worst {errors.max():.4f}")
            assert errors.quantile(0.9) < most

        def draw(rows):
            return torch.randn(rows, attention.q_proj.in_features).to("cuda", torch.bfloat16)

        refuse_to_compile(monkeypatch)
        compiled = torch.compile(run, fullgraph=True, dynamic=True)
        for function, x in [(run, draw(1)), (run, draw(300)), (compiled, draw(33))]:
            check(function(x), x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            results = compiled(x)
        x.copy_(draw(33))
        graph.replay()
        check(results, x)


@pytest.mark.parametrize("mode", ["eager", "default"])
@pytest.mark.parametrize(("kind", "family"), [("qwen3_moe", "fp8_128x128"), ("llama", "awq")])
def test_the_engine(tmp_path, monkeypatch, kind, family, mode):
    """By default it compiles with Inductor, and captures CUDA graphs."""
    served, plain, options, most = write(tmp_path, kind, family)
    engine = vllm.LLM(
        str(served),
        additional_config={"qgemm": options},
        enforce_eager=mode == "eager",
        max_num_seqs=4,
        max_logprobs=-1,
        kv_cache_memory_bytes=1 << 25,
        gpu_memory_utilization=0.05,
        kernel_config={"enable_jit_warmup": False},
        **SETTINGS,
    )
    try:
        refuse_to_compile(monkeypatch)
        sampling = vllm.SamplingParams(temperature=0, max_tokens=4, logprobs=128, detokenize=False)
        prompts = [{"prompt_token_ids": each} for each in PROMPTS]
        outputs = [each.outputs[0] for each in engine.generate(prompts, sampling, use_tqdm=False)]
    finally:
        engine.llm_engine.engine_core.shutdown()
        distributed.destroy_model_parallel()
        distributed.destroy_distributed_environment()
        torch.compiler.reset()
    model = transformers.AutoModelForCausalLM.from_pretrained(plain).requires_grad_(False)
    found, wanted = [], []
    for prompt, output in zip(PROMPTS, outputs, strict=True):
        tokens = torch.tensor([[*prompt, *output.token_ids[:-1]]])
        wanted += model(tokens).logits[0, len(prompt) - 1 :].tolist()
        found += [[row[token].logprob for token in sorted(row)] for row in output.logprobs]
    # Log-probabilities are the logits, less a number for each row.
    assert_near(*(e - e.mean(1, keepdim=True) for e in map(torch.tensor, (found, wanted))), most)
