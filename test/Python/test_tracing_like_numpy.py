"""An epilogue gives what the same code gives on arrays, or is refused."""

import copy

import numpy as np
import pytest

import oracle
import qgemm as qg
from oracle import BF16, F32

#: The product of `X` and `IDENTITY` is `X`.
X, IDENTITY = oracle.gaussian(3, 8), np.eye(8, dtype=F32)
F16 = np.float16


def run(code, d, **names):
    """Run statements on `d`, and return the value of the last, which is an expression."""
    *statements, result = code.split("; ")
    names = {"d": d, "np": np, "copy": copy, "F16": F16, "BF16": BF16, "F32": F32, **names}
    exec("\n".join(statements), names)
    return eval(result, names)


def trace(code, x=X, w=IDENTITY, target="reference", **names):
    return qg.matmul(x, w, epilogue=lambda d: run(code, d, **names), target=target)


@pytest.mark.parametrize(
    "code",
    [
        # In-place operations, and what shares them.
        "e = d; e += 1; d",
        "e = d; e -= 1; e *= e; e /= 3; e **= 2; d",
        "e = d[:, :]; e *= 2; d",
        "g = d[:, 2:6]; d *= 2; g",
        "g = d[:, 1::2]; h = g[:, 1:]; g += 1; h",
        "g = d[:, :4]; u = d[:, 4:]; g *= u; g + u",
        "g = d[:, ::2]; u = d[:, 1::2]; g *= 2; u += g; d[:, 1::4] - d[:, ::4]",
        "g = d[:, :4]; g *= 2; d[:, 1:3]",
        "g = d[:, :4]; g += d[:, 2:6]; g",
        "y = d + 1; d *= 2; y + d",
        "c = d > 0; e = c; e &= d < 1; e |= d < -2; e ^= d > 0.5; c * d",
        "e = +d; e += 1; d",
        "e = d.copy(); e += 1; d",
        "e = copy.copy(d); f = copy.deepcopy(d); d += 1; e + f",
        "e = d.astype(F32); e += 1; d",
        "e = d**1; e += 1; d",
        # Arrays that change between their reads.
        "s = np.ones(8, F32); y = d + s; s *= 10; y + s",
        "s = np.ones(8, F32); v = s[2:]; y = d + s; v[:] = 5; y * s",
        "s = np.zeros((3, 8), F32); y = d / s; s *= -1; np.maximum(y, d / s)",
        "s = np.ones((), F32); y = d + s; s += 1; y",
        # Dtypes.
        "d.astype(F16) * d.astype(F16)",
        "d.astype(BF16) * BF16(0.1) + BF16(1)",
        "(d * 100).astype(F16) ** 2",
        "d.astype(F16) * d.astype(BF16)",
        "d.astype(F16) * F32(0.1)",
        "d.astype(F16) / np.full(8, 3, F16)",
        "h = d.astype(F16); h += d; h",
        "np.sqrt(abs(-d.astype(F16))) + d",
        "np.where(d > 0, d.astype(F16), 0.1)",
        "np.clip(np.maximum(d.astype(F16), 0.1), None, 0.7) * 3",
        "(d * 0 + 0.1).astype(F16) == 0.1",
        "sum([d > 0, d > 1]) + (d > 0) * (d < 1)",
    ],
)
def test_it_gives_what_numpy_gives(code):
    with np.errstate(all="ignore"):
        wanted = run(code, X.copy()).astype(F32)
    np.testing.assert_array_equal(trace(code), wanted)


def test_all_of_that_compiles(compiling_machine):
    code = "g = d[:, ::2]; u = d[:, 1::2]; g *= 2; u += g; u.astype(F16) * 0.1 + g"
    x, w = compiling_machine.put(X.round()), compiling_machine.put(IDENTITY)
    found = compiling_machine.get(trace(code, x, w, compiling_machine.target))
    np.testing.assert_array_equal(found, run(code, X.round()))


@pytest.mark.parametrize(
    ("match", "code"),
    [
        ("only some of its columns", "g = d[:, :1]; g *= 2; d"),
        ("only some of its columns", "g = d[:, ::2]; g *= 2; d[:, :4]"),
        ("assignment", "d[:, :1] *= 2; d"),
        (r"operands of \+= have 1 and 8", "g = d[:, :1]; g += d; g"),
        (r"\*= on a condition", "c = d > 0; c *= 2; c"),
        ("two conditions", "(d > 0) + (d > 1)"),
        ("two conditions", "(d > 0) * (d < 1) + np.maximum(d > 0, d > 2)"),
        ("add with out", "s = np.ones((3, 8), F32); s += d; s"),
        ("with out", "np.exp(d, out=d)"),
    ],
)
def test_or_is_refused(match, code):
    with pytest.raises(qg.Error, match=match):
        trace(code)


def test_the_product_comes_before_the_epilogue():
    x = X.copy()
    np.testing.assert_array_equal(trace("a *= 2; d + a", x, a=x), X + 2 * X)


def test_quantize_takes_its_operands_as_they_are_then():
    code = "g = np.ones((), F32); q = qg.quantize(d, 'nvfp4', global_scale=g); d *= 2; g *= 4; q"
    found, wanted = trace(code, qg=qg), qg.quantize(X, "nvfp4", global_scale=1.0)
    assert found.global_scale == 1
    np.testing.assert_array_equal(qg.dequantize(found), qg.dequantize(wanted))


def test_our_own_names_of_dtypes_only_round():
    np.testing.assert_array_equal(trace("d.to('f16') * 0.1"), X.astype(F16).astype(F32) * 0.1)


@pytest.fixture
def trace_tensors(torch, device):
    def trace_tensors(code):
        x, w = (torch.tensor(array, device=device) for array in (X.round(), IDENTITY))
        names = {"torch": torch, "s": x.new_ones(8), "a": x, "b": w}
        return trace(code, x, w, "reference" if device == "cpu" else "auto", **names).cpu()

    return trace_tensors


@pytest.mark.parametrize("is_inference", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        "s *= 10",
        "s[2:].zero_()",
        "s.data.mul_(10)",
        "s.data = s * 10",
        "torch.add(s, 1, out=s)",
        "torch._foreach_zero_([s])",
        "a *= 2",
        "b *= 2",
    ],
)
def test_a_write_to_a_tensor_that_was_read_is_refused(torch, trace_tensors, write, is_inference):
    with torch.inference_mode(is_inference):
        with pytest.raises(qg.Error, match="changes a tensor"):
            trace_tensors(f"y = d + s; {write}; y + s")
        # Any write before the read is seen, and other tensors are free.
        found = trace_tensors("s *= 10; y = d + s; t = s * 2; t += 1; y + t")
    np.testing.assert_array_equal(found, X.round() + 31)


def test_a_tensor_that_shares_memory_with_numpy(torch):
    code = "n = np.ones(8, F32); s = torch.from_numpy(n); y = d + s; n *= 10; y + s"
    np.testing.assert_array_equal(trace(code, torch=torch), X + 1 + 10)
    with pytest.raises(qg.Error, match="changes a tensor"):
        trace("s = torch.ones(8); y = d + s; s.numpy()[0] = 10; y", torch=torch)


def test_it_gives_what_pytorch_gives(torch, trace_tensors):
    for code in [
        "e = d.to(torch.float32); e += 1; d",
        "e = d.clone(); e += 1; d",
        "h = (d / 3).to(torch.bfloat16); torch.nn.functional.relu(h * h) + h",
    ]:
        assert trace_tensors(code).equal(run(code, torch.tensor(X.round()), torch=torch).float())
    for code in ["d * torch.equal(d, a)", "torch.nn.functional.relu(d, inplace=True)"]:
        with pytest.raises(qg.Error, match="cannot be traced"):
            trace_tensors(code)


@pytest.mark.usefixtures("gpu_torch")
def test_a_cupy_array_that_changes():
    cupy = pytest.importorskip("cupy")
    x, w, s = cupy.asarray(X.round()), cupy.asarray(IDENTITY), cupy.ones(8, F32)
    found = trace("y = d + s; s *= 10; y + s", x, w, "auto", s=s)
    np.testing.assert_array_equal(found.get(), X.round() + 11)
