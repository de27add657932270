"""Times llama.cpp's ``llama-bench`` with and without qgemm's back end.

Build it with ``tools/llama.sh build llama-bench``. The two take turns, and each one's best run
counts. It is an error if the back end runs no product.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

_BUILD = Path(__file__).parents[2] / "build"


def measure(flags: argparse.Namespace, model: Path, threads: int, is_ours: bool) -> list[float]:
    """Return the tokens a second of processing a prompt, and of generating."""
    environment = {name: each for name, each in os.environ.items() if name != "GGML_BACKEND_PATH"}
    if is_ours:
        environment |= {"GGML_BACKEND_PATH": str(flags.backend), "GGML_QGEMM_REPORT": "1"}
    options = {"-m": model, "-t": threads, "-p": flags.prompt, "-n": flags.tokens, "-r": 1}
    command = [flags.program, "-o", "json", *(str(x) for pair in options.items() for x in pair)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    if is_ours and not re.search("qgemm ran [1-9]", result.stderr):
        sys.exit(f"qgemm's back end did not run:\n{result.stderr}")
    return [test["avg_ts"] for test in json.loads(result.stdout)]


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path, nargs="+", help="GGUF files")
    add("--threads", type=int, nargs="+", default=sorted({1, len(os.sched_getaffinity(0))}))
    add("--prompt", type=int, default=512, help="its tokens")
    add("--tokens", type=int, default=32, help="how many to generate")
    add("--runs", type=int, default=2)
    add("--program", type=Path, default=_BUILD / "llama.cpp/bin/llama-bench")
    add("--backend", type=Path, default=_BUILD / "lib/libggml-qgemm.so")
    flags = parser.parse_args()
    print("Tokens a second: llama.cpp, and with qgemm")
    for model in flags.model:
        for threads in flags.threads:
            runs = [
                [measure(flags, model, threads, is_ours) for is_ours in (False, True)]
                for _ in range(flags.runs)
            ]
            line = f"{model.name}, threads={threads}"
            for test, name in enumerate(("prompt", "generation")):
                stock, ours = (max(run[side][test] for run in runs) for side in (0, 1))
                line += f"; {name} {stock:.1f}, {ours:.1f} ({ours / stock:.2f}x)"
            print(line, flush=True)


if __name__ == "__main__":
    main()
