"""What this machine offers."""

from .. import _native
from .._checks import check_integer


def targets() -> list[str]:
    """Return the targets that this host can run: ``reference``, its CPU's, and its GPU's.

    The host can also run ``reference:sm_90a``, which rounds FP8 products as an H100 does.
    """
    return list(_native.list_targets())


def set_num_threads(count: int) -> None:
    """Limit the threads of CPU kernels. 0, the default, means one for each available core.

    Results do not depend on it.
    """
    _native.set_num_threads(check_integer("the thread count", count))
