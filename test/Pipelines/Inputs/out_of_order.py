"""Runs every internal pass on IR from the wrong point of the pipeline, and fails on a crash.

Usage: out_of_order.py FILE TARGET SCHEDULE PASS... The inputs are the file, and the IR after each
of the named passes. The schedule goes on each product whose `into` is followed by its type.
"""

import re
import subprocess
import sys
from pathlib import Path


def optimize(text: str, *flags: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["qgemm-opt", *flags], input=text, capture_output=True, text=True)


def main() -> None:
    path, target, schedule, *points = sys.argv[1:]
    text = Path(path).read_text()
    text = re.sub(r"(into %\w+) :", rf'\1 {{qgemm.schedule = "{schedule}"}} :', text)
    inputs = [optimize(text, f"--qtile-set-target=target={target}").stdout]
    for point in points:
        result = optimize(
            text, f"--qtile-to-llvm=target={target}", f"--mlir-print-ir-after={point}"
        )
        inputs.append(result.stderr.split("\n", 1)[1])
    for each in inputs:
        assert each
        assert optimize(each).returncode == 0, each

    passes = re.findall(r"--(q[\w-]+) +- +\(internal\)", optimize("", "--help").stdout)
    for name in passes:
        result = optimize("\n// -----\n".join(inputs), f"--{name}", "--split-input-file")
        if result.returncode != 0 and (result.returncode != 2 or "error:" not in result.stderr):
            sys.exit(f"{name} ended with status {result.returncode}:\n{result.stderr[-2000:]}")
    print(f"ran {len(passes)} passes on {len(inputs)} inputs")


if __name__ == "__main__":
    main()
