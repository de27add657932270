"""Runs random products on a GPU and in the simulator, and lists those whose bits differ."""

import argparse
import collections
import functools
import json
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import safetensors
import torch

import qgemm as qg
from properties.programs import ProgramTrial

_DTYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}


class Comparison:
    """A product that has been simulated, and compiled for the GPU."""

    def __init__(self, target, seed):
        self._simulator = f"simulate:{target.rpartition(':')[2]}"
        self.trial = trial = ProgramTrial(self._simulator, seed)
        with tempfile.TemporaryDirectory() as folder:
            arguments, results = Path(folder, "arguments"), Path(folder, "results")
            flags = [f"--save-arguments={arguments}", f"--output={results}", "--explain", "--json"]
            report = json.loads(trial.choose_schedule(flags))
            self._arguments = dict(safetensors.deserialize(arguments.read_bytes()))
            [(_, self._wanted)] = safetensors.deserialize(results.read_bytes())
        kinds = {
            f"{kernel['instruction']} on {kernel['schedule'].split('operands=')[1].split(',')[0]}"
            for kernel in report["kernels"]
            if kernel.get("launched") and "instruction" in kernel
        }
        self.kind = ", ".join(sorted(kinds)) or "no product"
        self._kernel = self._compile(target)
        self._device = "cpu" if ":" in target else "cuda"

    def _run(self, kernel, device):
        def load(stored):
            data = torch.tensor(bytearray(stored["data"]), dtype=torch.uint8, device=device)
            dtype = _DTYPES.get(stored["dtype"], torch.uint8)
            if not len(data):
                return data.new_empty(stored["shape"], dtype=dtype)
            return data.view(dtype).reshape(stored["shape"])

        found = kernel(**{name: load(x) for name, x in self._arguments.items()}).cpu().flatten()
        return found.view(torch.uint8).numpy().tobytes() if len(found) else b""

    def has_equal_bits(self):
        found = self._run(self._kernel, self._device)
        # Python counts a lone row as aligned, so it may launch another kernel than `qgemm-run`.
        return found == self._wanted["data"] or found == self._run(
            self._compile(self._simulator), "cpu"
        )

    def _compile(self, target):
        return qg.compile(self.trial.source, target, schedule=self.trial.schedule or None)


def compare(target, seed):
    comparison = Comparison(target, seed)
    if not (is_equal := comparison.has_equal_bits()):
        print(f"DIFFERENT --seed {seed} --count 1\n  {comparison.trial}", flush=True)
    return comparison.kind, is_equal


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", help="one that this GPU runs, such as sm_90a")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    outcomes, seeds = collections.defaultdict(list), range(options.count)
    with multiprocessing.get_context("spawn").Pool(min(options.count, os.cpu_count())) as pool:
        work = functools.partial(compare, options.target)
        for kind, is_equal in pool.imap_unordered(work, [options.seed + i for i in seeds]):
            outcomes[kind].append(is_equal)
    for kind, each in sorted(outcomes.items()):
        print(f"{kind}: {sum(each)} of {len(each)} have equal bits")
    sys.exit(not all(map(all, outcomes.values())))


if __name__ == "__main__":
    main()
