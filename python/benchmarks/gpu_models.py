"""What the benchmarks of whole models share: published architectures, with random weights."""

import argparse
import importlib
import time
from collections.abc import Callable
from typing import Any

import torch

_QWEN3 = {"num_attention_heads": 32, "head_dim": 128, "vocab_size": 151936, "rope_theta": 1e6}
MODELS: dict[str, dict[str, Any]] = {
    "Qwen3-8B": {
        **_QWEN3,
        "model_type": "qwen3",
        "num_hidden_layers": 36,
        "hidden_size": 4096,
        "intermediate_size": 12288,
        "num_key_value_heads": 8,
    },
    "Qwen3-30B-A3B": {
        **_QWEN3,
        "model_type": "qwen3_moe",
        "num_hidden_layers": 48,
        "hidden_size": 2048,
        "moe_intermediate_size": 768,
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "norm_topk_prob": True,
        "num_key_value_heads": 4,
    },
}
BF16 = "bf16"


def add_model_flags(parser: argparse.ArgumentParser, models: list[str], formats: list[str]) -> None:
    """Add ``--models`` and ``--formats``, with these defaults."""
    parser.add_argument("--models", nargs="+", choices=MODELS, default=models)
    parser.add_argument("--formats", nargs="+", default=[*formats, "fp8_128x128", "int4_g128"])


def make_model(name: str, layers: int | None = None, **settings: object) -> Any:
    """Return a model of `transformers` on the GPU, in bf16. It may have fewer layers."""
    transformers = importlib.import_module("transformers")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    settings |= {"num_hidden_layers": layers} if layers else {}
    config = transformers.AutoConfig.for_model(**MODELS[name] | settings)
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def convert(model: Any, format: str) -> None:
    """Do so with the defaults."""
    if format != BF16:
        importlib.import_module("qgemm.torch").convert(model, format, progress=False)


def time_on_host(work: Callable[[], object], runs: int = 1) -> float:
    """Return the least seconds until the GPU has finished it."""
    times = []
    for _ in range(runs):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)
