"""Times `generate` of `transformers` on a GPU, in bf16 and after `qt.convert`.

The architecture is the published one, but the weights are random. It decodes greedily for one
sequence: eagerly, and with a static cache, for which `transformers` compiles the step and replays
it as a CUDA graph. A rate counts the new tokens over the whole call, with its prompt, and is the
best of three calls.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import torch

from gpu_common import check_norm
from gpu_models import BF16, add_model_flags, convert, make_model, time_on_host
from gpu_workers import start_worker

PROMPT = 32
CACHES = {"eager": None, "compiled": "static"}
#: Of the norm of the logits, against those of one pass over all the tokens with no cache. Random
#: layers magnify each other's rounding, and unrelated logits differ by 1.4.
MOST_ERROR = 0.4


def prepare(model: Any, cache: str | None, tokens: int) -> Callable[[], Any]:
    """Return what generates, once it has compiled and its logits are checked."""
    prompt = torch.arange(PROMPT, device=model.device)[None]

    def generate(**options: bool) -> Any:
        settings = {"max_new_tokens": tokens, "do_sample": False, "cache_implementation": cache}
        return model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings, **options)

    found = generate(output_logits=True, return_dict_in_generate=True)
    wanted = model(found.sequences[:, :-1], use_cache=False).logits[0, PROMPT - 1 :]
    check_norm(torch.cat(found.logits), wanted, MOST_ERROR)
    return generate


def measure(name: str, format: str, layers: int | None, tokens: int, runs: int = 3) -> list[float]:
    """Return the model's gigabytes, and its tokens a second with each cache."""
    model = make_model(name, layers)
    convert(model, format)
    size = sum(each.nbytes for each in (*model.parameters(), *model.buffers())) / 1e9
    calls = (prepare(model, cache, tokens) for cache in CACHES.values())
    return [size, *(tokens / time_on_host(each, runs) for each in calls)]


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_flags(parser, ["Qwen3-8B"], [BF16])
    parser.add_argument("--tokens", type=int, default=64, help="new tokens in a call")
    parser.add_argument("--layers", type=int, help="decoder layers, in place of all")
    flags, worker = start_worker(parser, timeout=600)
    print(f"{worker.hardware}; random weights; tokens a second")
    print(" " * 28, *(f"{each:>10}" for each in ("GB", *CACHES)))
    status = 0
    for name in flags.models:
        for format in flags.formats:
            found = worker.run(measure, name, format, flags.layers, flags.tokens)
            failed = isinstance(found, str)
            cells = [f"FAILED: {found}"] if failed else [f"{each:10.1f}" for each in found]
            print(f"{name:15}{format:13}", *cells, flush=True)
            status |= failed
            worker.stop()
    return status


if __name__ == "__main__":
    sys.exit(main())
