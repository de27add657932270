"""The manual's examples, and the benchmarks, run."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from machine import find_tool
from manual import read_examples

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/cpu.md",
        "docs/epilogues.md",
        "docs/groups.md",
        "docs/jit.md",
        "docs/checkpoints.md",
        "docs/tuning.md",
        "docs/simulator.md",
        "docs/internals/extending.md",
    ],
)
def test_the_examples_of_the_manual(page):
    exec(read_examples(page), {})


@pytest.mark.usefixtures("transformers")
def test_the_examples_of_the_page_on_pytorch():
    test_the_examples_of_the_manual("docs/pytorch.md")


@pytest.mark.parametrize(("page", "library"), [("training", "peft"), ("jax", "jax")])
def test_the_examples_that_need_another_library(page, library):
    pytest.importorskip(library)
    test_the_examples_of_the_manual(f"docs/{page}.md")


def find_commands():
    """The tools' commands that need only the examples."""
    for page in PAGES:
        for block in re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S):
            for command in block.replace("\\\n", "").splitlines():
                if re.match(r"qgemm-\w+ docs/examples/", command) and "--input" not in command:
                    yield command


@pytest.mark.parametrize("command", sorted(set(find_commands())))
def test_the_commands_of_the_manual(command, tmp_path, monkeypatch):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    tool, *flags = shlex.split(command)
    monkeypatch.setenv("QGEMM_TUNING_FILE", str(tmp_path / "tuning.json"))
    result = subprocess.run([find_tool(tool), *flags], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^ *```.*?^ *```|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / file if file else page
        assert path.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def run_benchmark(script, *flags):
    command = [sys.executable, ROOT / "python/benchmarks" / script, *flags]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("format", ["ternary", "fp8"])
def test_a_failing_contender_does_not_stop_the_cpu_benchmark(format):
    flags = ["--shape", "3x40x200", "--seconds", "0", "--target", "nonsense", "cpu"]
    result = run_benchmark("cpu.py", format, *flags)
    assert result.returncode == 1, result.stderr
    assert re.search(r"3x40x200 hot +cpu +[\d.]+ +[\d.]+\n", result.stdout)
    assert re.search(r"nonsense +FAILED: unknown target", result.stdout)


def test_the_cpu_benchmark_of_random_products():
    result = run_benchmark("cpu_formats.py", "--count", "2", "--seconds", "0")
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"\d of 2 are under 0.9x", result.stdout)


def test_the_cpu_benchmark_of_groups():
    result = run_benchmark("cpu_grouped.py", "--shape", "5x40x200", "--seconds", "0")
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"grouped / dense: [\d.]+x, 2 cases", result.stdout)


@pytest.mark.usefixtures("gpu_torch")
def test_the_gpu_benchmark():
    result = run_benchmark("gpu_fp8.py", "--shape", "33x1024x1024")
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"^33x1024x1024( +[\d.]+){3,}x$", result.stdout, re.M)


@pytest.mark.usefixtures("gpu_torch")
@pytest.mark.parametrize(
    ("script", "shape", "cases"),
    [("gpu_quantize.py", "2000x4096", 3), ("gpu_fusion.py", "33x2048x2048", 5)],
)
def test_the_gpu_benchmarks_of_ratios(script, shape, cases):
    result = run_benchmark(script, "--shape", shape)
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(re.findall(rf"^{shape} \w+ cuda +[\d.]+ +[\d.]+", result.stdout, re.M)) == cases


@pytest.mark.usefixtures("gpu_torch", "transformers")
def test_the_benchmark_of_an_mlp():
    result = run_benchmark("gpu_mlp.py", "--shape", "33x4096x4096")
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"33x4096x4096 +fp8_128x128 +[\d.]+ +[\d.]+", result.stdout)
