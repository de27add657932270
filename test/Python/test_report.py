"""`python -m qgemm.report`."""

import subprocess
import sys

import pytest

import qgemm as qg
from machine import require_back_end
from qgemm import report

SMALL = ["--size=256", "--rows=5", "--only=fp8_1x128"]


@pytest.fixture(autouse=True)
def _restore_environment(monkeypatch):
    monkeypatch.setenv("QGEMM_SELF_CHECK", "")


def test_it_judges_both_paths(capsys):
    require_back_end("sm_100a")
    assert report.main(["--target=simulate:sm_100a", *SMALL]) == 0
    (line,) = [each for each in capsys.readouterr().out.splitlines() if "fp8_128x128" in each]
    assert line.split().count("right") == 2


def test_it_names_a_wrong_result(capsys, monkeypatch):
    require_back_end("sm_100a")
    matmul = qg.matmul

    def spoil(a, w, target, schedule):
        result = matmul(a, w, target="reference")
        result[-1, -1] += 0 if schedule else 1
        return result

    monkeypatch.setattr(qg, "matmul", spoil)
    assert report.main(["--target=simulate:sm_100a", *SMALL]) == 1
    (line,) = [each for each in capsys.readouterr().out.splitlines() if "fp8_128x128" in each]
    assert [word for word in line.split() if word.isalpha()] == ["x", "WRONG", "right"]


def test_it_runs_on_a_gpu_or_says_why_not():
    command = [sys.executable, "-m", "qgemm.report", *SMALL]
    run = subprocess.run(command, capture_output=True, text=True)
    if any(target.startswith("sm_") for target in qg.targets()):
        assert run.returncode == 0, run.stdout + run.stderr
        assert "self-checks: none failed" in run.stdout
    else:
        assert run.returncode == 2
        assert "PyTorch" in run.stderr
