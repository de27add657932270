"""`tune`."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from .. import _native
from .._checks import check_flag
from .._native import Error
from .programs import forget_location


def tune(work: Callable[[], object], *, progress: bool = True) -> Path:
    """Find the fastest schedule for each product that `work` makes, and return the file of them.

    `work` is called once, and may be one call of `matmul` or a whole model. Each product is then
    timed on seeded values of the same shapes, and each candidate's result is checked. The calls
    that `work` made use the winners from now on, and so does whatever is compiled later, in any
    process that has the same file: ``$QGEMM_TUNING_FILE``, or ``tuning.json`` in the cache.

    Args:
        work: A function of no arguments, such as ``lambda: qg.matmul(a, w)``.
        progress: Whether to print each candidate's time on standard error.
    """
    if not callable(work):
        raise Error(f"work is of type {type(work).__name__}, but must be a function")
    is_shown = check_flag("progress", progress)

    def show(line: str) -> None:
        if is_shown:
            print(forget_location(line), file=sys.stderr, flush=True)

    with warnings.catch_warnings():
        # A missing file is about to be made, and any other fault in it is an error below.
        warnings.filterwarnings("ignore", "qgemm: ignoring the tuning file")
        calls = _native.record_calls(work)
    path, tuned = "", set()
    for program, shapes in dict.fromkeys(calls):
        if stored_in := _native.tune(*program.request, shapes, show):
            path = stored_in
            tuned.add(program)
    if not tuned:
        raise Error("work makes no product that can be tuned")
    for program in tuned:
        _native.replace(program.function, _native.compile(*program.request)[0])
    return Path(path)
