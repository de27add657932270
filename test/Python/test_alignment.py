"""On a GPU, operands get rows that start on 16-byte boundaries, which the fast kernels need."""

import numpy as np
import pytest

import qgemm as qg
from qgemm._arrays.devices import Device
from qgemm._runtime.cache import kernels

torch = pytest.importorskip("torch")


@pytest.fixture
def copies(monkeypatch, device):
    """The shape of each array that is copied into padded rows. A CPU is made to pad too."""
    shapes, pad_rows = [], Device.pad_rows
    monkeypatch.setattr(Device, "pads_rows", True)
    monkeypatch.setattr(
        Device, "pad_rows", lambda *pair: shapes.append(pair[1].shape) or pad_rows(*pair)
    )
    kernels.clear()
    yield shapes
    kernels.clear()


def assert_product(found, a, w):
    a, w = (qg.dequantize(x) if isinstance(x, qg.QTensor) else x for x in (a, w))
    a, w = a.double(), w.double()
    assert ((found - a @ w.T).abs() <= 2**-9 * (a.abs() @ w.abs().T)).all()


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("format", ["fp8_row", "mxfp4"])
def test_what_qgemm_made_is_never_copied(device, copies, format, rows):
    a, w = (qg.quantize(torch.randn(size, 203, device=device), format) for size in (rows, 37))
    assert w.data.stride(0) % 64 == 0
    assert not copies
    packed = qg.prepack(w)
    copies.clear()
    for weight in (w, packed):
        assert_product(qg.matmul(a, weight), a, w)
    h = qg.matmul(a, w, out_format="fp8_1x128")
    assert_product(qg.matmul(h, h), h, h)
    assert not copies


def test_other_rows_are_copied_once(device, copies):
    w = qg.quantize(torch.randn(2, 37, 203, device=device), "fp8_row")
    dense = qg.QTensor(w.data.contiguous(), w.scale, w.format)
    x = torch.randn(5, 204, device=device).bfloat16()
    packed = qg.prepack(dense)
    assert packed.data.stride(1) % 64 == 0
    for a in (x[:, 1:], x[0, :203].expand(5, 203), x.as_strided((5, 203), (8, 1))):
        copies.clear()
        assert_product(qg.matmul(a, packed[1]), a, w[1])
        assert copies == [(5, 203)]
    copies.clear()
    assert_product(qg.matmul(w[0], dense[1]), w[0], w[1])
    assert copies == [(37, 203)]


def test_prepack_pads_aligned_rows_to_cache_lines(device, copies):
    w = qg.quantize(torch.randn(37, 208, device=device), "fp8_row")
    target = "auto" if device == "cuda" else "emulate:sm_90a"
    packed = qg.prepack(w, target=target)
    assert (w.data.stride(0), packed.data.stride(0)) == (208, 256)
    assert qg.prepack(packed, target=target) is packed


def test_the_host_keeps_dense_rows():
    assert qg.quantize(np.ones((3, 203), np.float32), "fp8_row").data.flags.c_contiguous
