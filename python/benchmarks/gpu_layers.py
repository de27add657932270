"""Times the decoder layers of `transformers` on a GPU, in bf16 and after `qt.convert`.

The weights are random, and there is no attention cache. A time is the mean over four layers, whose
weights L2 cannot hold. Eager times are the best of five runs of ten steps, by the host's clock. The
others follow the method of gpu_fp8.py.
"""

import argparse
import functools
import sys
from collections.abc import Callable

import torch

from gpu_common import Tensor, Trial, check_norm, draw, time_trials
from gpu_models import BF16, MODELS, add_model_flags, convert, make_model, time_on_host
from gpu_workers import compile_ahead, start_worker

LAYERS, EAGER_STEPS = 4, 10
#: The sequences, and the tokens of each.
BATCHES = [(1, 1), (32, 1), (1, 4096)]
#: Of the norm of the last layer's result, against bf16's. Each product in int4 is off by 0.1, and
#: unrelated results differ by 1.4.
MOST_ERROR = 0.5
HEADINGS = ["eager, 1", "graph, 1", "32", "4096", "compiled, 1", "its kernels"]


def prepare(name: str, format: str) -> list[Trial]:
    """Return a trial for each batch, and then the first one's under `torch.compile`."""
    decoder = make_model(name, LAYERS, vocab_size=1024).model

    def step(x: Tensor, rotary: Tensor) -> Tensor:
        for layer in decoder.layers:
            x = layer(x, attention_mask=None, position_embeddings=rotary)
        return x

    def make_trial(batch: tuple[int, int], run: Callable[..., Tensor]) -> Trial:
        x = draw(batch[0] * batch[1], decoder.config.hidden_size).unflatten(0, batch)
        rotary = decoder.rotary_emb(x, torch.arange(batch[1], device=x.device)[None])
        check = functools.partial(check_norm, wanted=step(x, rotary), most=MOST_ERROR)
        return Trial(lambda _: run(x, rotary), 1, check)

    torch.compiler.reset()
    trials = [make_trial(batch, step) for batch in BATCHES]
    trials.append(make_trial(BATCHES[0], torch.compile(step, fullgraph=True)))
    convert(decoder, format)
    for trial in trials:
        trial.call(0)
    return trials


def compile_for(name: str, format: str) -> None:
    """Fill the caches."""
    prepare(name, format)


def count_kernels(trial: Trial) -> int:
    """Return how many launches and copies one call makes."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        time_on_host(lambda: trial.call(0))
    return sum(event.device_type.name == "CUDA" for event in profile.events())


def time_layers(trials: list[Trial]) -> list[float]:
    """Return a number for each heading."""
    eager = time_on_host(lambda: [trials[0].call(0) for _ in range(EAGER_STEPS)], 5) / EAGER_STEPS
    seconds = [eager, *(time_trials([each])[0] for each in trials)]
    return [each / LAYERS for each in (*(1e6 * t for t in seconds), count_kernels(trials[-1]))]


def measure(name: str, format: str) -> list[float]:
    """Do so for a model."""
    return time_layers(prepare(name, format))


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_flags(parser, [*MODELS], [BF16])
    flags, worker = start_worker(parser, timeout=180)
    cases = [(name, format) for name in flags.models for format in flags.formats]
    compile_ahead(compile_for, cases)
    print(f"{worker.hardware}; random weights; microseconds a layer")
    print(f"{'Tokens':28}", *(f"{each:>12}" for each in HEADINGS))
    status = 0
    for name, format in cases:
        found = worker.run(measure, name, format)
        cells = [f"FAILED: {found}"] if isinstance(found, str) else [f"{t:12.1f}" for t in found]
        print(f"{name:15}{format:13}", *cells, flush=True)
        status |= isinstance(found, str)
        # The profiler slows later launches.
        worker.stop()
    return status


if __name__ == "__main__":
    sys.exit(main())
