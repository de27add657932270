"""Reads a checkpoint's JSON files."""

import json
from pathlib import Path
from typing import Any

from .._native import MAX_HEADER_BYTES, Error


def read_json(path: Path) -> dict[str, Any]:
    """Return a file's object, in whichever of JSON's encodings it is."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_HEADER_BYTES + 1)
        if len(text) > MAX_HEADER_BYTES:
            raise Error(f"it is larger than the limit of {MAX_HEADER_BYTES >> 20} MiB")
        content = json.loads(text, object_hook=_decode_float)
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise Error(f"{path} cannot be read as JSON: {error}") from None
    if not isinstance(content, dict):
        raise Error(f"{path} does not hold a JSON object")
    return content


def _decode_float(value: dict[str, Any]) -> Any:
    """`transformers` writes infinity as ``{"__float__": "Infinity"}``, since JSON has none."""
    return float(value["__float__"]) if value.keys() == {"__float__"} else value
