"""What the benchmarks share: shapes, the check of a result, and the table."""

import argparse
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Shape(NamedTuple):
    """The sizes of ``D[M,N] = A[M,K] x W[N,K]^T``."""

    m: int
    n: int
    k: int

    @property
    def operations(self) -> int:
        """Multiplications and additions."""
        return 2 * self.m * self.n * self.k

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class WrongResultError(Exception):
    """A contender's result is out of bounds, so its time means nothing."""


def parse_shape(text: str) -> Shape:
    """Read ``MxNxK``."""
    sizes = text.split("x")
    if len(sizes) != 3 or not all(size.isdecimal() and int(size) > 0 for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not MxNxK with positive sizes")
    return Shape(*map(int, sizes))


def add_shape_flags(parser: argparse.ArgumentParser, rows: Sequence[int]) -> None:
    """Add ``--shape`` and ``--rows``."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--shape",
        type=parse_shape,
        nargs="+",
        metavar="MxNxK",
        help="not the standard ones",
    )
    group.add_argument(
        "--rows",
        type=int,
        nargs="+",
        default=rows,
        metavar="M",
        help="for the standard weights (default: %(default)s)",
    )


def list_shapes(flags: argparse.Namespace, weights: Iterable[tuple[int, int]]) -> list[Shape]:
    """Return the shapes that the flags ask for, given the standard (N, K)."""
    return list(flags.shape or (Shape(m, n, k) for n, k in weights for m in flags.rows))


def check_product(found: Any, exact: Any, bound: Any, frobenius: float) -> None:
    """Judge each element, and then the whole. It takes f64 arrays of NumPy or PyTorch."""
    error = abs(found - exact)
    # A NaN fails every comparison.
    if wrong := int((~(error <= bound)).sum()):
        raise WrongResultError(f"{wrong} elements are out of bounds")
    overall = float((error**2).sum() / (exact**2).sum()) ** 0.5
    if overall > frobenius:
        raise WrongResultError(f"the Frobenius error is {overall:.1e}")


class Table:
    """Prints each contender's time and rate, and our speed as a multiple of each peer's."""

    def __init__(self, ours: Sequence[str], peers: Sequence[str], unit: str, per: float) -> None:
        self._ours, self._peers, self._per = ours, peers, per
        self._width = max(map(len, [*ours, *peers]))
        self._ratios: dict[tuple[str, str], list[float]] = {}
        self.has_failures = False
        self._print("case", "", ["us", unit, *(f"/{peer}" for peer in peers)])

    def add(self, case: str, operations: int, seconds: dict[str, float | str]) -> None:
        """Print one case. A string in place of a time says why that contender failed."""
        for name, time in seconds.items():
            if isinstance(time, str):
                self.has_failures = True
                self._print(case, name, [f"FAILED: {time}"])
                continue
            cells = [f"{time * 1e6:.1f}", f"{operations / time / self._per:.1f}"]
            for peer in self._peers if name in self._ours else []:
                peer_time = seconds.get(peer)
                if isinstance(peer_time, float):
                    self._ratios.setdefault((name, peer), []).append(peer_time / time)
                cells.append(f"{peer_time / time:.3f}x" if isinstance(peer_time, float) else "-")
            self._print(case, name, cells)

    def finish(self) -> int:
        """Print the geometric means, and return the exit status."""
        for (name, peer), ratios in self._ratios.items():
            mean = statistics.geometric_mean(ratios)
            print(f"{name} / {peer}: {mean:.3f}x, {len(ratios)} cases, least {min(ratios):.3f}x")
        return int(self.has_failures)

    def _print(self, case: str, name: str, cells: Sequence[str]) -> None:
        print(f"{case:22} {name:{self._width}}", *(f"{cell:>9}" for cell in cells), flush=True)
