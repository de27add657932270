"""Adds up JUnit reports, and fails if any test did."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcomes(report: Path) -> list[str]:
    """Return the outcome of each test. A suite that crashed or ran nothing is one failure."""
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else []
    return [outcome(case) for case in cases] or ["failed"]


def outcome(case: ElementTree.Element) -> str:
    """Return `passed`, `failed` or `skipped`."""
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


if __name__ == "__main__":
    counts = Counter(result for name in sys.argv[1:] for result in outcomes(Path(name)))
    print(", ".join(f"{counts[kind]} {kind}" for kind in ("passed", "failed", "skipped")))
    sys.exit(1 if counts["failed"] else 0)
