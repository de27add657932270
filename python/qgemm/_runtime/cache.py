"""The kernels that recent calls have used. Those that fall out are freed."""

from typing import Any, TypeVar

from .. import _native

_Value = TypeVar("_Value")

#: The cache holds at least this many of the latest kernels, and at most twice as many.
GENERATION = 256


class KernelCache(dict[Any, Any]):
    """Evicts about as LRU does, but a hit is a plain dictionary lookup.

    When the dictionary is full, its entries become the older generation, and the one before that
    is dropped. A lookup that finds an older entry brings it back. The launchers that
    `_native.remember_call` holds are all of the newer generation.
    """

    def __init__(self) -> None:
        self._older: dict[Any, Any] = {}

    def __missing__(self, key: Any) -> Any:
        return self.add(key, self._older[key])

    def add(self, key: Any, value: _Value) -> _Value:
        """Store a value, and return it."""
        if len(self) >= GENERATION:
            self._older = self.copy()
            super().clear()
            _native.forget_calls()
        self[key] = value
        return value

    def clear(self) -> None:
        """Drop both generations."""
        self._older = {}
        super().clear()
        _native.forget_calls()


#: Launchers, and what holds them. A key starts with the name of the function that uses it.
kernels = KernelCache()
