"""The disk cache, seen from new processes. A hit leaves its file alone, and a miss replaces it."""

import ctypes
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from machine import find_tool

SOURCE = """
func.func @f(%a: tensor<?x32xf32> {qgemm.dims = ["M", ""]}, %w: tensor<8x32xf32>,
             %c: tensor<?x8xf32> {qgemm.dims = ["M", ""]}) -> tensor<?x8xf32> {
  %d = qgemm.matmul lhs(%a : tensor<?x32xf32>) rhs(%w : tensor<8x32xf32>) into %c : tensor<?x8xf32>
  return %d : tensor<?x8xf32>
}
"""
SMALL = "v1:tile=4x16x32,registers=2x1,vector=1x4"


class Cache:
    def __init__(self, root):
        self.folder, self.source = root / "100% a 'cache'", root / "f.mlir"
        self.source.write_text(SOURCE)
        self.environment = os.environ | {"QGEMM_CACHE_DIR": str(self.folder)}

    def start(self, *flags, schedule=SMALL, target="generic", **options):
        command = [find_tool("qgemm-run"), self.source, "--dim=M=5", "--check", "--explain", *flags]
        command += [f"--target={target}", f"--schedule={schedule}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=self.environment, **pipes, **options)

    def run(self, *flags, **options):
        return finish(self.start(*flags, **options))

    def entries(self):
        return {path: path.stat().st_ino for path in self.folder.glob("llvmcache-*")}


def finish(process):
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert "check result0: passed" in output
    return output


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


def test_a_hit_gives_the_same_results_report_and_warnings(cache):
    first, entries = cache.run(schedule="v0:old"), cache.entries()
    assert len(entries) == 1
    assert "ignoring the schedule" in first
    assert cache.run(schedule="v0:old") == first
    assert cache.entries() == entries
    assert cache.folder.stat().st_mode & 0o777 == 0o700


def test_whatever_shapes_the_code_is_in_the_key(cache):
    cache.run()
    assert "tile=2x16x32" in cache.run(schedule=SMALL + ",tile=2x16x32")
    cache.run("--emulate")
    cache.source.write_text(SOURCE.replace("32x", "48x"))
    cache.run()
    assert len(cache.entries()) == 4


def test_another_build_has_its_own_entries(cache, tmp_path):
    cache.run()
    tool, copy = Path(find_tool("qgemm-run")).resolve(), tmp_path / "copy"
    code = (tool.parents[1] / "lib/libQGemm.so").read_bytes()
    build_id = code.index(b"\x03\0\0\0GNU\0") + 8
    for folder in ("bin", "lib"):
        (copy / folder).mkdir(parents=True)
    (copy / "lib/libQGemm.so").write_bytes(code[:build_id] + bytes(8) + code[build_id + 8 :])
    finish(cache.start(executable=shutil.copy(tool, copy / "bin")))
    assert len(cache.entries()) == 2


def test_eight_processes_share_an_empty_cache(cache):
    outputs = list(map(finish, [cache.start() for _ in range(8)]))
    entries = cache.entries()
    assert len(entries) == 1
    assert set(outputs) == {cache.run()}
    assert cache.entries() == entries


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:20], lambda data: data[:-1], flip_a_bit],
    ids=["empty", "short", "truncated", "flipped"],
)
def test_a_damaged_entry_is_a_miss_and_is_mended(cache, damage):
    first = cache.run()
    [entry] = cache.entries()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert cache.run() == first
    assert entry.read_bytes() == whole


def test_an_entry_under_another_name_is_a_miss(cache):
    cache.run(schedule=SMALL + ",tile=2x16x32")
    [other] = cache.entries()
    first = cache.run()
    [entry] = cache.entries().keys() - {other}
    shutil.copy(other, entry)
    assert cache.run() == first


def test_a_read_only_cache_is_read(cache):
    def forget_being_root():
        # Root writes anywhere, unless it gives up that capability.
        drop_capability, override_permissions = 24, 1
        ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0)

    first, entries = cache.run(), cache.entries()
    cache.folder.chmod(0o500)
    assert cache.run(preexec_fn=forget_being_root) == first
    cache.run("--emulate", preexec_fn=forget_being_root)
    assert cache.entries() == entries


def test_a_full_disk_leaves_no_entry(cache):
    cache.run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert cache.entries() == {}


def test_a_folder_that_cannot_be_made_is_no_cache(cache):
    cache.folder.write_text("a file")
    cache.run()
    assert cache.folder.read_text() == "a file"


@pytest.mark.parametrize(
    ("xdg", "folder"), [("{}/xdg", "xdg"), ("", "home/.cache"), ("relative", "home/.cache")]
)
def test_the_default_folder_follows_xdg(cache, tmp_path, xdg, folder):
    cache.environment |= {
        "QGEMM_CACHE_DIR": "",
        "XDG_CACHE_HOME": xdg.format(tmp_path),
        "HOME": str(tmp_path / "home"),
    }
    cache.run(cwd=tmp_path)
    cache.folder = tmp_path / folder / "qgemm"
    assert len(cache.entries()) == 1


def test_the_oldest_entries_go_past_a_gibibyte(cache):
    cache.folder.mkdir()
    old, new, foreign = (cache.folder / name for name in ("llvmcache-0", "llvmcache-1", "notes"))
    for age, path in enumerate([foreign, old, new]):
        with path.open("wb") as file:
            file.truncate(600 << 20)
        os.utime(path, (age, age))
    cache.run()
    assert [path.exists() for path in (old, new, foreign)] == [False, True, True]


def test_python_uses_it_and_keeps_its_signal_handlers(cache):
    script = f"""
import numpy as np, qgemm as qg
def caught():
    # The C library takes higher signals for its threads.
    return int(open("/proc/self/status").read().split("SigCgt:")[1].split()[0], 16) % 2**31
before, ones = caught(), np.ones((3, 40), np.float32)
assert (qg.matmul(ones, ones, target="generic", schedule="{SMALL}") == 40).all()
assert caught() == before
"""
    subprocess.run([sys.executable, "-c", script], env=cache.environment, check=True)
    entries = cache.entries()
    subprocess.run([sys.executable, "-c", script], env=cache.environment, check=True)
    assert cache.entries() == entries != {}
