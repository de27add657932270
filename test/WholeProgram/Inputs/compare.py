"""Fails unless two files of f32 tensors agree.

    compare.py FOUND WANTED TOLERANCE

An element may be off by TOLERANCE times the sum of its own magnitude and its tensor's median one.
"""

import math
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "Inputs"))
from tensors import load


def measure(found: list[float], wanted: list[float]) -> float:
    """Return the least tolerance that passes."""
    usual = statistics.median([abs(x) for x in wanted if math.isfinite(x)] or [0])
    worst = 0.0
    for ours, theirs in zip(found, wanted, strict=True):
        if ours == theirs or (math.isnan(ours) and math.isnan(theirs)):
            continue
        error = abs(ours - theirs) / (abs(theirs) + usual + sys.float_info.min)
        worst = max(worst, math.inf if math.isnan(error) else error)
    return worst


def main() -> None:
    """Print each tensor's error."""
    found, wanted = load(sys.argv[1]), load(sys.argv[2])
    assert wanted
    assert {n: t.shape for n, t in found.items()} == {n: t.shape for n, t in wanted.items()}
    errors = {name: measure(found[name].values(), wanted[name].values()) for name in wanted}
    print(*(f"{name} {error:.1e}" for name, error in errors.items()))
    sys.exit(max(errors.values()) > float(sys.argv[3]))


if __name__ == "__main__":
    main()
