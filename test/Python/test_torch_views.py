"""What the native launcher reads of a tensor, and allocates, without PyTorch's Python methods."""

import pytest

import qgemm as qg

torch = pytest.importorskip("torch")


class Subclass(torch.Tensor):
    """It is read through its methods."""


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_plain_tensors_are_read_as_subclasses_are(device, dtype):
    w = qg.quantize(torch.randn(16, 64, device=device), "fp8_row")
    x = torch.randn(9, 96, device=device).to(getattr(torch, dtype))[1::2, 16:80]
    wanted = qg.matmul(x.clone(), w)
    for each in (x, torch.nn.Parameter(x, requires_grad=False), x.as_subclass(Subclass)):
        assert torch.equal(qg.matmul(each, w), wanted)


def test_a_result_is_an_ordinary_tensor(device):
    w = qg.quantize(torch.randn(16, 64, device=device), "fp8_row")
    x = torch.randn(3, 64, device=device)
    y = qg.matmul(x, w)
    assert (y.device, y.stride(), y.is_inference()) == (x.device, (16, 1), False)
    assert y.resize_(4, 16).shape == (4, 16)
    with torch.inference_mode():
        assert qg.matmul(x, w).is_inference()


def test_a_transposed_weight_follows_its_tensor():
    values, x = torch.ones(64, 16), torch.ones(1, 64)
    w = qg.QTensor(values.to(torch.int8).T, torch.ones(16, 1), "int8_row")
    assert (qg.matmul(x, w) == 64).all()
    w.data.data = (2 * values).to(torch.int8).T
    assert (qg.matmul(x, w) == 128).all()
    w.data.data = (3 * values).to(torch.int8).T.contiguous()
    assert (qg.matmul(x, w) == 192).all()
