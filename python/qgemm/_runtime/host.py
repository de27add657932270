"""What this machine offers."""

import subprocess
import sys
from pathlib import Path

from .. import _native
from .._checks import check_integer

#: It loads the extension alone, which is several times quicker than the package.
_LIST_TARGETS = """
import sys
sys.path.insert(0, sys.argv[1])
import _native
print(*_native.list_targets())
"""


def targets() -> list[str]:
    """Return the targets that this host can run: ``reference``, its CPU's, and its GPU's.

    The host can also run ``reference:sm_90a``, which rounds FP8 products as an H100 does.
    """
    if not _native.is_cuda_uninitialized():
        return list(_native.list_targets())
    # Asking the driver initializes it, and then no forked child of this process could use CUDA.
    command = [sys.executable, "-I", "-S", "-c", _LIST_TARGETS, str(Path(_native.__file__).parent)]
    return subprocess.check_output(command, text=True).split()


def set_num_threads(count: int) -> None:
    """Limit the threads of CPU kernels. Results do not depend on it.

    0, the default, means one for each core that the process may use, within its cgroup's quota.
    """
    _native.set_num_threads(check_integer("the thread count", count))
