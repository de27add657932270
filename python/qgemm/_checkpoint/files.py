"""Finds a checkpoint's files, on disk or on the Hugging Face hub."""

import glob
import os
import re
from pathlib import Path, PurePosixPath

from .._native import Error
from .json_file import read_json

_HUB_NAME = re.compile(r"hf://(?P<repository>[^/@]+/[^/@]+)(@(?P<revision>[^/]+))?(/(?P<path>.*))?")
_SHARD = re.compile(r"(?P<stem>.*)-\d{5}-of-(?P<count>\d{5})(?P<suffix>\.\w+)")
_SUFFIXES = (".safetensors", ".gguf")
_INDEX = ".safetensors.index.json"


def as_path(what: str, value: object) -> Path:
    """Return a user's path."""
    if not isinstance(value, str | os.PathLike):
        raise Error(f"{what} is of type {type(value).__name__}, but must be a path")
    if not os.fspath(value) or "\0" in os.fsdecode(value):
        raise Error(f"{what} is {value!r}, which is not a path")
    return Path(os.path.expanduser(os.fsdecode(value)))


def fetch(source: object) -> Path:
    """Return the file or the folder that `source` names, downloading it if it is on the hub."""
    if isinstance(source, str) and source.startswith("hf://"):
        return _download(source)
    path = as_path("the checkpoint", source)
    if not path.exists():
        raise Error(f"{path} does not exist. A model on the hub is named hf://owner/name")
    return path


def _download(source: str) -> Path:
    import huggingface_hub

    name = _HUB_NAME.fullmatch(source)
    path = PurePosixPath(name["path"] or "") if name else None
    if not name or path is None or ".." in path.parts or path.is_absolute():
        raise Error(f"{source} must be hf://owner/name, and then perhaps @revision and /path")
    is_file = path.suffix in _SUFFIXES
    folder = PurePosixPath(glob.escape(str(path.parent if is_file else path)))
    weights = glob.escape(path.name) if is_file else "*.safetensors"
    if is_file and (shard := _SHARD.fullmatch(path.name)) and path.suffix == ".gguf":
        weights = f"{glob.escape(shard['stem'])}-*-of-{shard['count']}.gguf"
    try:
        root = huggingface_hub.snapshot_download(
            name["repository"],
            revision=name["revision"],
            allow_patterns=[str(folder / weights), str(folder / "*.json")],
            # Many repositories hold their weights a second time, in another program's form.
            ignore_patterns=[str(folder / "*/*"), *([] if is_file else ["consolidated*"])],
        )
    except (OSError, ValueError) as error:
        raise Error(f"{source} cannot be fetched: {error}") from error
    if not Path(root, path).exists():
        raise Error(f"{source} does not exist: the repository has no {path}")
    return Path(root, path)


def list_files(path: Path) -> tuple[list[Path], dict[str, str]]:
    """Return the files that hold tensors, and each tensor's file if an index lists them."""
    if not path.is_dir():
        if path.name.endswith(_INDEX):
            return _read_index(path)
        # llama.cpp names a split model by its first file.
        return (_list_shards(path) if path.suffix == ".gguf" else [path]), {}
    # macOS leaves a hidden file beside each that it copies.
    names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    if "model.safetensors" in names:
        return [path / "model.safetensors"], {}
    if indices := [name for name in names if name.endswith(_INDEX)]:
        return _read_index(path / (f"model{_INDEX}" if f"model{_INDEX}" in names else indices[0]))
    for suffix in _SUFFIXES:
        if found := [path / name for name in names if name.endswith(suffix)]:
            return sorted({shard for file in found for shard in _list_shards(file)}), {}
    raise Error(f"{path} holds no .safetensors or .gguf file")


def _list_shards(path: Path) -> list[Path]:
    shard = _SHARD.fullmatch(path.name)
    if not shard:
        return [path]
    stem, count, suffix = shard.groups()
    # gpt-oss counts from 0, up to and including the count.
    first = 0 if path.with_name(f"{stem}-00000-of-{count}{suffix}").exists() else 1
    numbers = range(first, int(count) + 1)
    return [path.with_name(f"{stem}-{number:05}-of-{count}{suffix}") for number in numbers]


def _read_index(index: Path) -> tuple[list[Path], dict[str, str]]:
    places = read_json(index).get("weight_map")
    if not isinstance(places, dict):
        raise Error(f"{index} has no weight_map")
    for tensor, file in places.items():
        if not isinstance(file, str) or Path(file).name != file or "\0" in file:
            raise Error(f"{index} puts {tensor} in {file!r}, which is not a file beside it")
    for file, tensor in {file: tensor for tensor, file in places.items()}.items():
        if not (index.parent / file).exists():
            raise Error(f"{index} puts {tensor} in {file}, which is missing")
    return [index.parent / file for file in sorted(set(places.values()))], places
