"""The limits of docs/limits.md on files, for `qgemm-run` and for Python."""

import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest

import qgemm as qg
from capped import cap, get_refusal, run_tool

EXAMPLE = Path(__file__).parents[2] / "docs/examples/ternary_gemm.mlir"
MIB = 1 << 20


def write_sparse(path, head, size):
    path.write_bytes(head)
    os.truncate(path, size)
    return path


def assert_not_loaded(path, message):
    with cap(), pytest.raises(qg.Error, match=message):
        qg.load(path)


def entry(shape):
    return json.dumps({"dtype": "U8", "shape": shape, "data_offsets": [0, 0]})


@pytest.mark.parametrize("tool", ["run", "compile", "opt"])
def test_ir_without_end(tool):
    flags = ["--target=generic"] * (tool == "compile")
    assert "the limit of 512 MiB" in get_refusal(f"qgemm-{tool}", "/dev/zero", *flags)


@pytest.mark.parametrize(
    ("write_header", "message"),
    [
        (
            lambda: "{}".ljust(64 * MIB + 1),
            "its header has 67108865 bytes, but the limit is 64 MiB",
        ),
        (lambda: f'{{"w": {entry([0] * 33)}}}', "has 33 numbers, but the limit is 32"),
        (
            lambda: "{" + ",".join(f'"{i}":{{"a":0}}' for i in range(2**17 + 1)) + "}",
            "more than the limit of 131072 entries",
        ),
    ],
    ids=["bytes", "rank", "entries"],
)
def test_a_safetensors_header(tmp_path, write_header, message):
    header, path = write_header().encode(), tmp_path / "model.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    assert message in get_refusal("qgemm-run", EXAMPLE, "--target=reference", "--input", path)
    assert_not_loaded(path, message)


def test_an_index(tmp_path):
    write_sparse(tmp_path / "model.safetensors.index.json", b"{", 5000 * MIB)
    assert_not_loaded(tmp_path, "larger than the limit of 64 MiB")


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (struct.pack("<QQ", 2**17 + 1, 0), "more than the limit of 131072 entries"),
        (struct.pack("<QQ", 0, 2**17 + 1), "more than the limit of 131072 entries"),
        *(
            (struct.pack("<QQQcIIQ", 0, 1, 1, b"k", 9, kind, 64 * MIB), "the limit of 64 MiB")
            for kind in (0, 8)
        ),
        (struct.pack("<QQQcIIQ", 0, 1, 1, b"k", 9, 8, 2**21 + 1), "the limit of 2097152 items"),
    ],
    ids=["tensors", "keys", "bytes", "strings", "items"],
)
def test_a_gguf_header(tmp_path, head, message):
    pytest.importorskip("gguf")
    path = write_sparse(tmp_path / "model.gguf", b"GGUF\3\0\0\0" + head, 1000 * MIB)
    assert_not_loaded(path, message)


@pytest.mark.parametrize("kind", ["safetensors", "gguf"])
def test_a_file_larger_than_memory(tmp_path, kind):
    rows, columns = 2**18, 2**18
    if kind == "gguf":
        head = struct.pack("<4sIQQQcIQQIQ", b"GGUF", 3, 1, 0, 1, b"w", 2, columns, rows, 0, 0)
        head = head.ljust(96, b"\0")
    else:
        tensor = {"dtype": "F32", "shape": [rows, columns], "data_offsets": [0, 4 * rows * columns]}
        head = struct.pack("<Q", 120) + json.dumps({"w": tensor}).ljust(120).encode()
    path = write_sparse(tmp_path / f"model.{kind}", head, len(head) + 4 * rows * columns)
    weight = qg.load(path)["w"]
    assert (weight.shape, weight[-1, -1]) == ((rows, columns), 0)


def test_a_gguf_file_with_a_vocabulary_and_data_past_the_header_limit(tmp_path):
    writer = pytest.importorskip("gguf").GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_token_list([str(i) for i in range(1000)])
    writer.add_token_scores([0.5] * 1000)
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_tensor("w", weight := np.arange(17 * MIB, dtype=np.int32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert np.array_equal(qg.load(tmp_path / "model.gguf")["w"], weight)


@pytest.mark.parametrize(
    ("text", "message"),
    [(" " * 17, "larger than the limit of 16 MiB"), ('{"":0},', "limit of 131072 entries")],
)
def test_a_tuning_file_is_ignored(tmp_path, text, message):
    (path := tmp_path / "tuning.json").write_text(f"[{text * MIB}0]")
    environment = {**os.environ, "QGEMM_TUNING_FILE": str(path)}
    result = run_tool("qgemm-compile", EXAMPLE, "--target=generic", "--emit=llvm", env=environment)
    assert result.returncode == 0
    assert message in result.stderr


def test_a_huge_cache_entry_is_a_miss(tmp_path):
    def run():
        environment = {**os.environ, "QGEMM_CACHE_DIR": str(tmp_path)}
        return run_tool("qgemm-run", EXAMPLE, "--target=cpu", "--dim=M=1", env=environment)

    assert run().returncode == 0
    (path,) = tmp_path.glob("llvmcache-*")
    size = path.stat().st_size
    os.truncate(path, 5000 * MIB)
    assert run().returncode == 0
    assert path.stat().st_size == size
