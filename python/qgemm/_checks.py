"""Checks on users' arguments."""

import numbers
from collections.abc import Collection, Hashable

from ._native import MAX_SIZE, Error


def check_choice(what: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise Error(f"{what} is {value!r}, but must be one of {', '.join(choices)}")
    return value


def check_flag(what: str, value: object) -> bool:
    """Return `value` as a bool, if it equals one."""
    if not isinstance(value, Hashable) or value not in (False, True):
        raise Error(f"{what} is {value!r}, but must be True or False")
    return bool(value)


def check_integer(what: str, value: object, least: int = 0, most: int = MAX_SIZE) -> int:
    """Return `value` as an int, if it is an integer within the limits."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not least <= int(value) <= most
    ):
        raise Error(f"{what} is {value!r}, but must be an integer from {least} to {most}")
    return int(value)


def check_pair(what: str, value: object) -> tuple[int, int]:
    """Return `value` as a row and a column."""
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise Error(f"{what} is {value!r}, but must be a pair of integers")
    return check_integer(f"{what}[0]", value[0]), check_integer(f"{what}[1]", value[1])


def check_matrix(what: str, shape: tuple[int, ...]) -> tuple[int, int]:
    """Return an array's shape, if it is that of a matrix."""
    if len(shape) != 2:
        raise Error(f"{what} has shape {tuple(shape)}, but must have 2 axes")
    return check_pair(f"{what}.shape", tuple(shape))


def check_text(what: str, value: object) -> str:
    """Return `value` if it is a string that the compiler can be given."""
    if not isinstance(value, str) or not value.isprintable():
        raise Error(f"{what} is {value!r}, but must be a string of printable characters")
    return value
