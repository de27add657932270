"""The wheel's commands. Each hands its process over to the tool of the same name."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def _become(tool: str) -> NoReturn:
    os.execv(Path(__file__).parent / "bin" / tool, [tool, *sys.argv[1:]])


def compile_main() -> NoReturn:
    """Run ``qgemm-compile``."""
    _become("qgemm-compile")


def opt_main() -> NoReturn:
    """Run ``qgemm-opt``."""
    _become("qgemm-opt")


def run_main() -> NoReturn:
    """Run ``qgemm-run``."""
    _become("qgemm-run")
