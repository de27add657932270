"""`qgemm.tune`. The tests of qgemm-run cover what is done with the file."""

import codecs
import json
import sys

import numpy as np
import pytest

import oracle
import qgemm as qg
from qgemm import _native


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    path = tmp_path / "tuning.json"
    monkeypatch.setenv("QGEMM_TUNING_FILE", str(path))
    return path


def test_winners_join_the_file_and_results_stay_right(compiling_machine, file, capsys):
    machine = compiling_machine
    a = machine.quantize(oracle.gaussian(7, 256), "fp8_1x128")
    w = machine.quantize(oracle.gaussian(48, 256), "fp8_128x128")
    other = {"target": "sm_89", "product": "", "n": 1, "k": 1, "min_m": 1, "max_m": 1}
    other["schedule"] = "v1:"
    # As an editor on Windows saves it.
    text = json.dumps({"qgemm_tuning": 1, "schedules": [other]}, indent=1).replace("\n", "\r\n")
    file.write_bytes(codecs.BOM_UTF8 + text.encode())

    assert qg.tune(lambda: [machine.matmul(a, w) for _ in range(2)]) == file
    entries = json.loads(file.read_text())["schedules"]
    entries.remove(other)
    [entry] = entries
    assert [entry[key] for key in ("n", "k", "min_m", "max_m")] == [48, 256, 5, 7]
    assert entry["target"] == machine.target
    [best] = [line for line in capsys.readouterr().err.splitlines() if "best:" in line]
    assert best.endswith(entry["schedule"])
    left, right = (machine.dequantize(each).astype(np.float64) for each in (a, w))
    error = abs(machine.matmul(a, w) - left @ right.T)
    assert (error <= 2**-10 * (abs(left) @ abs(right).T)).all()


def test_groups_are_tuned_by_their_mean_rows(file):
    x, experts = np.ones((7, 16), np.float32), np.ones((4, 8, 16), np.float32)

    def work():
        return qg.grouped_matmul(x, experts, offsets=np.int32([0, 5, 5, 7]), target="generic")

    qg.tune(work, progress=False)
    [entry] = json.loads(file.read_text())["schedules"]
    assert (entry["product"], entry["max_m"]) == ("f32 times f32 to f32, grouped", 2)
    assert (work() == 16).all()


def test_earlier_launchers_call_the_new_function():
    def make(op):
        text = f"""func.func @f(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {{
          %y = arith.{op} %x, %x : tensor<1x1xf32>
          return %y : tensor<1x1xf32> }}"""
        return qg.compile(text, "reference")

    x, kernels = np.full((1, 1), 3, np.float32), [make(op) for op in ("addf", "mulf", "subf")]
    (first, shapes), *later = _native.record_calls(lambda: [kernel(x) for kernel in kernels])
    assert shapes == ((1, 1),)
    for (program, _), wanted in zip(later, [9, 0], strict=True):
        _native.replace(first.function, program.function)
        assert kernels[0](x) == wanted


def test_an_interrupt_stops_it_and_stores_nothing(file, monkeypatch):
    class Terminal:
        def write(self, _):
            raise KeyboardInterrupt

    x = np.ones((2, 16), np.float32)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", Terminal())
        with pytest.raises(KeyboardInterrupt):
            qg.tune(lambda: qg.matmul(x, x))
    assert not file.exists()


def test_work_without_a_product_is_refused():
    x = np.ones((2, 16), np.float32)
    for work in (
        list,
        lambda: qg.quantize(x, "mxfp8"),
        lambda: qg.matmul(x, x, target="reference"),
    ):
        with pytest.raises(qg.Error, match="no product that can be tuned"):
            qg.tune(work)
    with pytest.raises(qg.Error, match="work is of type ndarray"):
        qg.tune(x)
