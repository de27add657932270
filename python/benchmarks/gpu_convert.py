"""Times `qt.convert` of a model on a GPU, and the first step after it.

Each runs in a new process: first with qgemm's cache and the driver's empty, and then with what that
left in them. The model has random weights. It has taken a step in bf16, so that PyTorch's own start
is not counted.
"""

import argparse
import importlib
import os
import sys
import tempfile

import torch

from gpu_models import add_model_flags, convert, make_model, time_on_host
from gpu_workers import start_worker


def measure(name: str, format: str, layers: int | None) -> list[float]:
    """Return the seconds of the conversion and of the step."""
    importlib.import_module("qgemm.torch")
    model = make_model(name, layers)
    tokens = torch.arange(8, device=model.device)[None]
    model(tokens)
    return [time_on_host(lambda: convert(model, format)), time_on_host(lambda: model(tokens))]


def main() -> int:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_flags(parser, ["Qwen3-8B"], [])
    parser.add_argument("--layers", type=int, help="decoder layers, in place of all")
    flags, worker = start_worker(parser, timeout=300)
    print(f"{worker.hardware}; {len(os.sched_getaffinity(0))} cores; seconds")
    print(" " * 34, *(f"{each:>10}" for each in ("convert", "first step", "both")))
    status = 0
    for name, format in ((name, format) for name in flags.models for format in flags.formats):
        with tempfile.TemporaryDirectory() as folder:
            os.environ |= {"QGEMM_CACHE_DIR": folder, "CUDA_CACHE_PATH": f"{folder}/driver"}
            for state in ("empty", "warm"):
                worker.stop()
                found = worker.run(measure, name, format, flags.layers)
                if isinstance(found, str):
                    cells, status = [f"FAILED: {found}"], 1
                else:
                    cells = [f"{each:10.2f}" for each in (*found, sum(found))]
                print(f"{name:15}{format:13}{state:6}", *cells, flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
