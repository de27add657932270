"""An array that refuses writes, which CuPy itself does not offer."""

from typing import NoReturn

import cupy

from .._native import Error


def _refuse(*_: object) -> NoReturn:
    raise Error("the scales and zero points of a prepacked QTensor are read-only")


class ReadOnlyArray(cupy.ndarray):
    """It refuses assignment and in-place operators, and so do its views."""

    __setitem__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _refuse
    __ifloordiv__ = __imod__ = __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _refuse
    fill = put = sort = _refuse

    def copy(self, order: str = "C") -> cupy.ndarray:
        """Return a copy that can be written."""
        return self.view(type=cupy.ndarray).copy(order)
