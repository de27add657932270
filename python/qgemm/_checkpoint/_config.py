"""What a checkpoint's JSON files say about its quantization."""

import functools
import json
import warnings
from pathlib import Path
from typing import Any

from .._checks import check_choice, check_integer, check_pair
from .._formats.format import NAMED_BLOCKS, Block
from .._formats.storage import ceil_divide
from .._native import MAX_HEADER_BYTES, Error
from ._tensors import naming

#: GPTQ's and AWQ's own files, from before `transformers` had a place for their settings.
_SIDE_FILES = ("quant_config.json", "quantize_config.json")
_POWERS_OF_TWO = [1 << exponent for exponent in range(4, 11)]


def read_json(path: Path) -> dict[str, Any]:
    """Return a file's object, in whichever of JSON's encodings it is."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_HEADER_BYTES + 1)
        if len(text) > MAX_HEADER_BYTES:
            raise Error(f"it is larger than the limit of {MAX_HEADER_BYTES >> 20} MiB")
        content = json.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise Error(f"{path} cannot be read as JSON: {error}") from None
    if not isinstance(content, dict):
        raise Error(f"{path} does not hold a JSON object")
    return content


def _section(parent: dict[str, Any], key: str) -> dict[str, Any]:
    section = parent.get(key) or {}
    if not isinstance(section, dict):
        raise Error(f"the config's {key} is {section!r}, but must be an object")
    return section


def _read_block(scheme: dict[str, Any]) -> Block | None:
    for key in ("weight_block_size", "block_structure"):
        if scheme.get(key) is not None:
            rows, columns = check_pair(key, scheme[key])
            return check_integer(key, rows, 1), check_integer(key, columns, 1)
    for key in ("group_size", "q_group_size"):
        if scheme.get(key) not in (None, -1):
            return 1, check_integer(key, scheme[key], 1)
    return None


def _count_blocks(shape: tuple[int, int], block: Block) -> tuple[int, ...]:
    pairs = zip(shape, block, strict=True)
    return tuple(1 if step is None else ceil_divide(size, step) for size, step in pairs)


class Config:
    """The files of one folder. They are not read until a tensor needs them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """The ``quantization_config``, which is empty if there is none."""
        settings: dict[str, Any] = {}
        for name in _SIDE_FILES:
            if (self._folder / name).is_file():
                settings |= read_json(self._folder / name)
        if (self._folder / "config.json").is_file():
            model = read_json(self._folder / "config.json")
            settings |= _section(_section(model, "text_config"), "quantization_config")
            settings |= _section(model, "compression_config")
            settings |= _section(model, "quantization_config")
        return settings

    def choose(self, key: str, default: str, *others: str) -> str:
        """Return a setting whose value must be one of those given."""
        value = self.settings.get(key) or default
        value = value.lower() if isinstance(value, str) else value
        return check_choice(f"the config's {key}", value, (default, *others))

    def warn_if_absent(self, assumption: str) -> None:
        """Say what is assumed of tensors that have two meanings, if nothing tells which."""
        if not self.settings:
            text = f"qgemm: {self._folder} has no quantization_config, so {assumption}"
            warnings.warn(text, stacklevel=1)

    @functools.cached_property
    def schemes(self) -> list[dict[str, Any]]:
        """How weights are quantized: compressed-tensors may have several ways in one model."""
        groups = _section(self.settings, "config_groups")
        named = [_section(groups, name) for name in groups]
        return [_section(group, "weights") for group in named if group.get("weights")] or [
            self.settings
        ]

    def demands(self, key: str, value: object) -> bool:
        """Whether every layer has a setting."""
        return all(scheme.get(key) == value for scheme in self.schemes)

    @functools.cached_property
    def _blocks(self) -> set[Block]:
        """Those that the config allows, or none if it does not speak of blocks."""
        with naming("the config"):
            blocks = [_read_block(scheme) for scheme in self.schemes]
        is_silent = self.schemes == [self.settings] and self.settings.get("group_size") != -1
        whole = NAMED_BLOCKS.values() if None in blocks and not is_silent else ()
        return {*filter(None, blocks), *whole}

    def find_block(
        self, shape: tuple[int, int], name: str, grid: tuple[int, ...], usual: Block | None = None
    ) -> Block:
        """Return the blocks that give a matrix the grid which the tensor `name` has.

        Edge blocks are partial, so several sizes give one grid, and the config must choose. Without
        one, the size is the `usual` one, or else the only likely one.
        """

        def keep_fitting(blocks: Any) -> list[Block]:
            return [block for block in blocks if block and _count_blocks(shape, block) == grid]

        if self._blocks:
            found = keep_fitting(self._blocks)
        else:
            found = keep_fitting([usual]) or keep_fitting(NAMED_BLOCKS.values())
            whole = [shape[1] // grid[1]] if grid[1] and shape[1] % grid[1] == 0 else []
            likely = {(1, size) for size in (*_POWERS_OF_TWO, *whole)} | {(128, 128)}
            found = found or keep_fitting(likely)
        if not found:
            stated = f" under the config's blocks, {list(self._blocks)}" if self._blocks else ""
            raise Error(f"{name} has a grid of {grid}, which does not fit a {shape} matrix{stated}")
        # Along an axis with one block or with one for each element, all that fit mean the same.
        for axis in (0, 1):
            if 1 < grid[axis] < shape[axis] and len({block[axis] for block in found}) > 1:
                raise Error(f"{name} fits blocks of any of {found}, and no config says which")
        return min(found, key=str)
