"""Declares the keys of a quantization config. A key that is not declared is refused."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from .._checks import check_integer, check_pair
from .._native import Error

Settings = dict[str, Any]
#: Takes a key's path and its value, and returns the value in its canonical spelling.
Rule = Callable[[str, Any], Any]
Schema = Mapping[str, Rule]


def validate(schema: Schema, settings: Any, path: str = "") -> Settings:
    """Return the settings that can change a model's numbers. A null is the same as no key."""
    if not isinstance(settings, dict):
        raise Error(f"{path.rstrip('.') or 'it'} is {settings!r}, but must be an object")
    valid = {}
    for key, value in settings.items():
        rule = schema.get(key, _unknown)
        if value not in (None, {}) and (checked := rule(path + key, value)) is not None:
            valid[key] = checked
    return valid


def _unknown(key: str, value: Any) -> None:
    if value != []:
        raise Error(f"{key} is {value!r}, but qgemm does not know that key, or what it changes")


def ignored(*keys: str) -> dict[str, Rule]:
    """Declare keys that record calibration, choose a kernel, or repeat what the tensors show."""
    return dict.fromkeys(keys, lambda key, value: None)


def unsupported(feature: str) -> Rule:
    """Declare a key that must be off."""

    def check(key: str, value: Any) -> None:
        if value:
            raise Error(f"{key} is {value!r}, but qgemm does not implement {feature}")

    return check


def one_of(*choices: object) -> Rule:
    """Declare the values that are implemented. Case does not matter."""

    def check(key: str, value: Any) -> Any:
        lowered = value.lower() if isinstance(value, str) else value
        if not any(type(lowered) is type(each) and lowered == each for each in choices):
            raise Error(f"{key} is {value!r}, but must be one of {', '.join(map(str, choices))}")
        return lowered

    return check


flag = one_of(True, False)


def positive(key: str, value: Any) -> float:
    """Check a number above zero."""
    if type(value) not in (int, float) or not value > 0:
        raise Error(f"{key} is {value!r}, but must be a positive number")
    return float(value)


def group_size(key: str, value: Any) -> tuple[int, int | None]:
    """Return a group size as a block. A size of -1 is a whole row."""
    return 1, None if value == -1 else check_integer(key, value, 1)


def block_size(key: str, value: Any) -> tuple[int, int]:
    """Check rows and columns, which may be written as ``"128x128"``."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}x[0-9]{1,9}", value):
        value = [int(size) for size in value.split("x")]
    rows, columns = check_pair(key, value)
    return check_integer(key, rows, 1), check_integer(key, columns, 1)


def nested(schema: Schema) -> Rule:
    """Declare an object."""
    return lambda key, value: validate(schema, value, f"{key}.")


def each_value(rule: Rule) -> Rule:
    """Declare an object whose keys are the writer's choice."""

    def check(key: str, value: Any) -> Settings:
        if not isinstance(value, dict):
            raise Error(f"{key} is {value!r}, but must be an object")
        return {name: rule(f"{key}.{name}", each) for name, each in value.items()}

    return check


def each_item(rule: Rule) -> Rule:
    """Declare a list."""

    def check(key: str, value: Any) -> list[Any]:
        if not isinstance(value, list):
            raise Error(f"{key} is {value!r}, but must be a list")
        return [rule(f"{key}[{index}]", each) for index, each in enumerate(value)]

    return check


def text(key: str, value: Any) -> str:
    """Check a string."""
    if not isinstance(value, str):
        raise Error(f"{key} is {value!r}, but must be a string")
    return value


def matches(pattern: str, name: str) -> bool:
    """Whether a config's regular expression matches at the start of a layer's name."""
    try:
        return re.match(pattern, name) is not None
    except re.error as error:
        raise Error(f"the config's pattern {pattern!r} is invalid: {error}") from None
