"""Measures the peak memory of quantizing a model while `transformers` loads it.

The model is a random Llama in bf16. Each way of loading runs in a process of its own, after a tiny
model has made it import and compile what it needs. On a CPU, memory is the process's anonymous
pages, sampled every millisecond: the mapped checkpoint is page cache, which the kernel can drop. On
a GPU it is what PyTorch has allocated. The exit status is 1 if a peak passes the quantized model
plus two decoder layers in floating point.
"""

import argparse
import concurrent.futures
import multiprocessing
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

import qgemm.torch as qt


def count_anonymous_bytes() -> int:
    """Return the process's resident memory that no file backs."""
    found = re.search(r"RssAnon:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def watch(load: Callable[[], Any], device: str) -> tuple[Any, int]:
    """Return a model, and the most memory that loading it added."""
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return load(), torch.cuda.max_memory_allocated() - before
    samples, done = [count_anonymous_bytes()], threading.Event()

    def sample() -> None:
        while not done.wait(1e-3):
            samples.append(count_anonymous_bytes())

    threading.Thread(target=sample).start()
    try:
        return load(), max(*samples, count_anonymous_bytes()) - samples[0]
    finally:
        done.set()


def measure(way: str, folders: list[str], format: str, device: str) -> tuple[int, int, float]:
    """Return the peak bytes, the model's bytes and the seconds, for the last folder."""
    transformers.logging.disable_progress_bar()

    def load(folder: str) -> Any:
        if way == "qgemm":
            return qt.from_pretrained(folder, format, device=device, progress=False)
        return transformers.AutoModelForCausalLM.from_pretrained(
            folder, quantization_config=qt.QGemmConfig(format), device_map=device
        )

    load(folders[0])
    start = time.perf_counter()
    model, peak = watch(lambda: load(folders[1]), device)
    size = sum(each.nbytes for each in (*model.parameters(), *model.buffers()))
    return peak, size, time.perf_counter() - start


def save_model(folder: str, width: int, layers: int) -> int:
    """Write a model, and return the bytes of one decoder layer."""
    config = transformers.LlamaConfig(
        hidden_size=width, intermediate_size=4 * width, num_hidden_layers=layers, vocab_size=4096
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    return sum(each.nbytes for each in model.model.layers[0].parameters())


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", default="int4_g128")
    parser.add_argument("--width", type=int, default=2048)
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--device", default="cpu")
    flags, is_over = parser.parse_args(), False
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        save_model(small, 128, 1)
        layer = save_model(large, flags.width, flags.layers)
        print(f"{flags.layers} layers of {layer / 1e6:.0f} MB, to {flags.format} on {flags.device}")
        print(f"{'':14} {'model MB':>9} {'peak MB':>9} {'bound MB':>9} {'seconds':>8}")
        for way in ("transformers", "qgemm"):
            context = multiprocessing.get_context("spawn")
            with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
                job = pool.submit(measure, way, [small, large], flags.format, flags.device)
                peak, size, seconds = job.result()
            megabytes = [each / 1e6 for each in (size, peak, size + 2 * layer)]
            print(f"{way:14}", *(f"{each:9.0f}" for each in megabytes), f"{seconds:8.1f}")
            is_over |= peak > size + 2 * layer
    return int(is_over)


if __name__ == "__main__":
    sys.exit(main())
