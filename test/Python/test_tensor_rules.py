"""PyTorch's rules for tensors: their memory can move, writes are counted, and gradients flow."""

import copy
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import oracle
import qgemm as qg
from machine import from_torch

M, N, K = 3, 64, 256
X, WEIGHT = oracle.gaussian(M, K), oracle.gaussian(N, K, seed=1)


@pytest.fixture
def x(torch, device):
    return torch.tensor(X, device=device)


@pytest.fixture
def weight(torch, device):
    return torch.tensor(WEIGHT, device=device)


def rewrap(w, **options):
    return qg.QTensor(w.data.clone(), w.scale.clone(), w.format, **options)


WEIGHTS = {
    "plain": lambda w: rewrap(qg.quantize(w, "int4_g128")),
    "prepacked": lambda w: qg.prepack(qg.quantize(w, "int4_g128")),
    "m_major": lambda w: qg.quantize(w, "int4_g128", scale_layout="m_major"),
    "128x4": lambda w: qg.quantize(w, "nvfp4", scale_layout="128x4"),
    "of a stack": lambda w: qg.quantize(w[None], "int4_g128")[0],
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_memory_that_is_shared_after_a_call(torch, name):
    x, w = torch.tensor(X), WEIGHTS[name](torch.tensor(WEIGHT))
    wanted, address = qg.matmul(x, w), w.data.data_ptr()
    # What a multiprocessing queue does to whatever is put on it.
    ForkingPickler.dumps(w)
    assert w.data.is_shared()
    assert w.data.data_ptr() != address
    assert qg.matmul(x, w).equal(wanted)
    w.data.zero_()
    assert not qg.matmul(x, w).equal(wanted)


def move_storage(tensor, values):
    storage = tensor.untyped_storage()
    storage.resize_(storage.nbytes() + 2**20)
    tensor.copy_(values)


MOVES = {
    "data": lambda tensor, values: setattr(tensor, "data", values),
    "set_": lambda tensor, values: tensor.set_(values),
    "resize": move_storage,
    "share_memory_": lambda tensor, values: tensor.share_memory_().copy_(values),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("name", ["plain", "m_major"])
def test_a_qtensor_follows_its_tensors(x, weight, name, move):
    w = WEIGHTS[name](weight)
    wanted = qg.matmul(x, w)
    MOVES[move](w.data, w.data.clone())
    MOVES[move](w.scale, w.scale * 2)
    assert qg.matmul(x, w).equal(2 * wanted)


def test_a_stack_follows_a_global_scale_that_all_share(torch, weight):
    w, factor = qg.quantize(weight.reshape(2, -1, K), "int4_g128"), weight.new_ones(())
    shared = qg.QTensor(w.data, w.scale, w.format, global_scale=factor)
    factor.data = factor * 4
    assert qg.dequantize(shared).equal(4 * qg.dequantize(w))


@pytest.mark.parametrize(
    ("match", "change"),
    [
        ("now holds torch.float16", lambda t: setattr(t, "data", t.half())),
        ("now holds torch.int32", lambda t: setattr(t, "data", t.view(t.int().dtype))),
        (r"has shape \(1, 2\)", lambda t: t.resize_(1, 2)),
        ("storage freed", lambda t: t.untyped_storage().resize_(0)),
        ("storage freed or shrunk", lambda t: t.untyped_storage().resize_(8)),
    ],
)
def test_a_tensor_that_no_longer_fits_is_refused(x, weight, match, change):
    w = WEIGHTS["plain"](weight)
    qg.matmul(x, w)
    change(w.scale)
    with pytest.raises(qg.Error, match=match):
        qg.matmul(x, w)


def test_a_tensor_that_has_left_the_gpu_is_refused(gpu_torch):
    w = qg.quantize(gpu_torch.tensor(WEIGHT, device="cuda"), "int8_row")
    w.scale.data = w.scale.cpu()
    with pytest.raises(qg.Error, match="on the host"):
        qg.dequantize(w)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda w: pickle.loads(pickle.dumps(w))])
def test_a_copy_sees_writes_to_its_own_scales(weight, duplicate):
    for values in (WEIGHT, weight.requires_grad_()):
        w = duplicate(WEIGHTS["m_major"](values))
        wanted = 2 * qg.dequantize(w)
        w.scale[...] *= 2
        assert (qg.dequantize(w) == wanted).all()


def test_prepacked_scales_are_read_only(torch, weight):
    plain = qg.quantize(weight, "int4_g128")
    w = qg.prepack(plain)
    writes = [
        lambda scale: scale.mul_(2),
        lambda scale: scale.__setitem__(0, 1),
        lambda scale: scale[0].data.zero_(),
        lambda scale: torch.add(scale, 1, out=scale),
    ]
    for is_inference in (False, True):
        for write in writes:
            with torch.inference_mode(is_inference), pytest.raises(qg.Error, match="read-only"):
                write(w.scale)
    assert w.scale.equal(plain.scale)
    assert w.scale.shape.numel() == 2 * N
    assert type(w.scale * 2) is type(copy.deepcopy(w.scale)) is torch.Tensor
    if not weight.is_cuda:
        assert not w.scale.numpy().flags.writeable


def grouped(x, w, **options):
    ends = x.new_tensor([M]).int()
    return qg.grouped_matmul(x, w[None], offsets=ends, **options)


@pytest.mark.parametrize("multiply", [qg.matmul, grouped])
@pytest.mark.parametrize("shape", ["rows", "columns", "neither"])
def test_out_counts_as_a_write(torch, x, weight, multiply, shape):
    out = {
        "rows": x.new_ones(M, N),
        "columns": x.new_ones(N, M).T,
        "neither": x.new_ones(M, 2 * N)[:, ::2],
    }[shape]
    loss = (torch.ones_like(out, requires_grad=True) * out).sum()
    multiply(x, weight, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


ADD = """func.func @f(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = arith.addf %x, %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32> }"""

#: Each is a function of `x`, given weights that need no gradient.
CALLS = {
    "a": lambda x, w: qg.matmul(x, w),
    "w": lambda x, w: qg.matmul(w, x),
    "a copy": lambda x, w: qg.matmul(x.T.contiguous().T, w),
    "out": lambda x, w: qg.matmul(x, w, out=w.new_empty(M, N)),
    "old out": lambda x, w: qg.matmul(w[:M], w, out=x[:, :N] * 2),
    "strided out": lambda x, w: grouped(x, w, out=w.new_zeros(M, 2 * N)[:, ::2]),
    "bias": lambda x, w: qg.matmul(w[:M], w, epilogue=lambda acc: acc + x[0, :N]),
    "quantized": lambda x, w: qg.matmul(qg.quantize(x, "int8_row"), w),
    "scale": lambda x, w: qg.dequantize(qg.QTensor(w[:M].char(), x[:, 0], "int8_row")),
    "prepacked": lambda x, w: qg.matmul(w, qg.prepack(qg.quantize(x.repeat(32, 1), "mxfp4"))),
    "stack": lambda x, w: qg.dequantize(qg.quantize(x[None], "fp8_tensor")),
    "groups": grouped,
    "list": lambda x, w: qg.grouped_matmul([x, x], [w, w])[1],
    "own IR": lambda x, w: qg.compile(ADD)(x),
}


@pytest.mark.parametrize("name", CALLS)
def test_no_gradient_is_dropped(torch, x, weight, name):
    def loss(x):
        # The second term has a gradient, which must not pass for the whole.
        return CALLS[name](x, weight).sum() + x.sum()

    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(qg.Error, match="no derivative"):
        loss(forward_ad.make_dual(x, x.clone()))
    for transform in (torch.func.grad(loss), lambda x: torch.func.jvp(loss, (x,), (x,))):
        with pytest.raises(qg.Error, match=r"torch\.func|no derivative"):
            transform(x)

    x.requires_grad_()
    with torch.no_grad():
        wanted = loss(x)
    found = loss(x)
    np.testing.assert_array_equal(from_torch(found.detach()), from_torch(wanted))
    with pytest.raises(qg.Error, match="no gradient"):
        found.backward()


def test_results_have_no_history_unless_an_input_needs_it(torch, x, weight):
    assert not qg.matmul(x, weight).requires_grad
    x.requires_grad_()
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not qg.matmul(x, weight, out=weight.new_empty(M, N)).requires_grad
    with torch.autograd.forward_ad.dual_level():
        assert not qg.matmul(x.detach(), weight).requires_grad


def test_a_recorded_graph_cannot_leave_a_kernel_out(x, weight):
    from torch.fx.experimental.proxy_tensor import make_fx

    with pytest.raises(qg.Error, match="make_fx"):
        make_fx(lambda x: qg.matmul(x, weight))(x)
