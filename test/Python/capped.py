"""Runs work under a cap of 4 GB of memory."""

import contextlib
import os
import resource
import subprocess
from pathlib import Path

from machine import find_tool

CAP = 4 * 10**9
#: ASan reserves terabytes of addresses, and has an allocator of its own.
IS_SANITIZED = "libclang_rt.asan" in os.environ.get("LD_PRELOAD", "")


@contextlib.contextmanager
def cap():
    """In this process, on top of what earlier tests have mapped."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    if not IS_SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (mapped + CAP, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def run_tool(name, *arguments, **options):
    limit = [] if IS_SANITIZED else ["prlimit", f"--as={CAP}"]
    command = [*limit, find_tool(name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def get_refusal(name, *arguments, **options):
    result = run_tool(name, *arguments, **options)
    assert result.returncode == 2, result.stderr[:1000]
    return result.stderr
