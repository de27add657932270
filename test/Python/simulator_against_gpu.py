"""Runs random products on a GPU and in the simulator, and lists those whose bits differ."""

import argparse
import collections
import json
import sys
import tempfile
from pathlib import Path

from properties.programs import ProgramTrial


def compare(target, seed, folder):
    """Return the trial, the instructions that it used, and whether the two agree."""
    trial = ProgramTrial(target, seed)
    trial.run(note=lambda text: None)
    report = trial.call(f"--output={folder / 'gpu'}", "--explain", "--json")
    trial.call(f"--output={folder / 'simulator'}", "--simulate")
    kinds = {
        f"{kernel['instruction']} on {kernel['schedule'].split('operands=')[1].split(',')[0]}"
        for kernel in json.loads(report)["kernels"]
        if kernel.get("launched") and "instruction" in kernel
    }
    is_equal = (folder / "gpu").read_bytes() == (folder / "simulator").read_bytes()
    return trial, ", ".join(sorted(kinds)) or "no product", is_equal


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", help="one that this GPU runs, such as sm_90a")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    outcomes = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.seed, options.seed + options.count):
            trial, kind, is_equal = compare(options.target, seed, Path(folder))
            outcomes[kind].append(is_equal)
            if not is_equal:
                print(f"DIFFERENT --seed {seed} --count 1: {kind}\n  {trial}", flush=True)
    for kind, each in sorted(outcomes.items()):
        print(f"{kind}: {sum(each)} of {len(each)} have equal bits")
    sys.exit(not all(map(all, outcomes.values())))


if __name__ == "__main__":
    main()
