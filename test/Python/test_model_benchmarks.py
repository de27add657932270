"""The benchmarks of experts and of whole models run, on small problems."""

import re

import pytest

from test_manual import run_benchmark

_MODEL = ["--layers", "1", "--formats", "int4_g128"]
_EXPERTS = ["--sizes", "16", "4", "512", "256", "--tokens", "3", "--formats", "int4_g128"]


@pytest.mark.usefixtures("gpu_torch", "transformers")
@pytest.mark.parametrize(
    ("name", "flags", "row"),
    [
        ("experts", _EXPERTS, r"int4_g128 +qgemm +[\d.]+"),
        ("convert", _MODEL, r"int4_g128 +warm( +[\d.]+){3}"),
        ("generate", _MODEL, r"int4_g128( +[\d.]+){3}"),
    ],
    ids=["experts", "convert", "generate"],
)
def test_it_prints_its_figures(name, flags, row):
    result = run_benchmark(f"gpu_{name}.py", *flags)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(f"{row}$", result.stdout, re.M)
