"""What an epilogue may refer to, when it compiles, and what it cannot do."""

import functools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oracle
import qgemm as qg
from fusion import exact_fp8
from machine import Machine, from_torch, to_torch
from oracle import BF16, F32

M, N = 6, 40
A, W = exact_fp8(Machine("reference"), M, N)
PRODUCT = A.times(W)
BIAS = oracle.gaussian(1, N)[0]
offset = 1.0


def matmul(epilogue, w=W.tensor, **options):
    return qg.matmul(A.tensor, w, epilogue=epilogue, **{"target": "reference", **options})


def test_numbers_are_read_in_every_call(main_machine, compiled, monkeypatch):
    (a, w), factor = exact_fp8(main_machine, M, N), None

    def epilogue(acc):
        return acc * factor + offset

    for factor in [2, 0.1, -0.0, 0.0, np.float64(0.3), BF16(3), math.inf, math.nan, 2]:
        with np.errstate(invalid="ignore"):
            wanted = PRODUCT * F32(factor) + 1
        np.testing.assert_array_equal(
            main_machine.matmul(a.tensor, w.tensor, epilogue=epilogue), wanted
        )
    for value in [5.0, 6.0, 7.0]:
        monkeypatch.setitem(globals(), "offset", value)
        found = main_machine.matmul(a.tensor, w.tensor, epilogue=epilogue)
        np.testing.assert_array_equal(found, PRODUCT * 2 + F32(value))
    assert len(compiled) == 1


def test_many_numbers_that_change(main_machine, compiled):
    (a, w), terms = exact_fp8(main_machine, M, N), None

    def epilogue(acc):
        for term in terms:
            acc = acc + term
        return acc * 0.5

    for terms in np.arange(120.0).reshape(3, 40).tolist():
        found = main_machine.matmul(a.tensor, w.tensor, epilogue=epilogue)
        np.testing.assert_array_equal(found, (PRODUCT + sum(terms)) * 0.5)
    assert len(compiled) == 1
    assert "arith.constant 0x3f000000" in compiled[0].source


def test_numbers_that_change_in_groups(main_machine, compiled):
    x, ends = main_machine.put(np.ones((3, 16), F32)), main_machine.put(np.int32([3]))
    for k, c in [(2.0, 3.0), (5.0, 7.0)]:
        options = {"epilogue": lambda d, k=k, c=c: d * k + c, "target": main_machine.target}
        found = qg.grouped_matmul(x, x[None], offsets=ends, **options)
        assert (main_machine.get(found) == 16 * k + c).all()
    assert len(compiled) == 1


def test_a_variable_that_starts_as_a_literal():
    for factor in [2, 3, 4]:
        np.testing.assert_array_equal(matmul(lambda d, k=factor: d * k + 2), PRODUCT * factor + 2)


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_graph_keeps_its_numbers(gpu_torch, is_warm):
    x, graph = gpu_torch.ones(2, 16, device="cuda"), gpu_torch.cuda.CUDAGraph()

    def run(k, c):
        return qg.matmul(x, x, epilogue=lambda acc: acc * k + c)

    run(3.0 if is_warm else 4.0, 0.5 + is_warm)
    with gpu_torch.cuda.graph(graph):
        found = run(3.0, 0.5 + is_warm)
    later = [run(float(k), 0.0) for k in range(300)]
    graph.replay()
    assert (found == 48.5 + is_warm).all()
    assert [each[0, 0].item() for each in later] == [16 * k for k in range(300)]


def test_the_zeros_are_different_numbers():
    for zero in [0.0, -0.0]:
        oracle.assert_same_floats(matmul(lambda acc, z=zero: acc * z), PRODUCT * F32(zero))


def test_arrays_are_read_in_every_call(compiled):
    bias = BIAS.copy()

    def epilogue(acc):
        return acc + bias

    matmul(epilogue)
    bias *= 2
    np.testing.assert_array_equal(matmul(epilogue), PRODUCT + 2 * BIAS)
    bias = BIAS[::-1]
    np.testing.assert_array_equal(matmul(epilogue), PRODUCT + BIAS[::-1])
    assert len(compiled) == 1


@pytest.mark.parametrize("row_counts", [[1, 7, 0, N, 1], [7, 1, N, 0]])
def test_a_new_row_count_does_not_compile(main_machine, compiled, row_counts):
    """With one row, a residual cannot be told from a bias, nor a column from a scalar."""
    for rows in row_counts:
        a, w = exact_fp8(main_machine, rows, N)
        arrays = [oracle.gaussian(*shape) for shape in [(rows, N), (1, N), (rows, 1), (1, 1)]]

        def epilogue(acc, residual, bias, column, scalar):
            return (acc + residual - bias) * column / scalar

        given = [main_machine.put(array) for array in arrays]
        found = main_machine.matmul(a.tensor, w.tensor, epilogue=lambda d, x=given: epilogue(d, *x))
        np.testing.assert_array_equal(found, epilogue(a.times(w), *arrays))
    assert len(compiled) == 1


def test_an_array_that_changes_its_kind():
    for shape in [(1, N), (M, N), (1, N), (M, 1), (N,), ()]:
        term = np.random.default_rng(0).standard_normal(shape, F32)
        np.testing.assert_array_equal(matmul(lambda acc, x=term: acc + x), PRODUCT + term)


def test_any_callable_and_python_control_flow():
    def epilogue(acc, is_gated):
        assert acc.shape == (M, N)
        half = acc.shape[1] // 2
        return sum([acc[:, :half], acc[:, half:]]) if is_gated else acc**3

    found = matmul(functools.partial(epilogue, is_gated=True))
    np.testing.assert_array_equal(found, PRODUCT[:, :20] + PRODUCT[:, 20:])
    found = matmul(functools.partial(epilogue, is_gated=False))
    np.testing.assert_array_equal(found, PRODUCT * PRODUCT * PRODUCT)


def test_functions_of_arrays_alone():
    np.testing.assert_array_equal(matmul(lambda d: d * qg.relu(BIAS)), PRODUCT * BIAS.clip(0))


def test_threads_trace_apart():
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: matmul(lambda acc: acc * i + BIAS), range(40))
    for i, found in enumerate(results):
        np.testing.assert_array_equal(found, PRODUCT * i + BIAS)


def test_numpy_functions():
    def epilogue(acc):
        chosen = np.where(BIAS < acc, np.square(acc), np.maximum(BIAS, np.abs(acc)))  # noqa: SIM300
        return F32(2) * np.clip(chosen, 0.5, 3) - BIAS / np.sqrt(chosen + 1)

    np.testing.assert_array_equal(matmul(epilogue), epilogue(PRODUCT))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_torch_tensors_and_functions(device, request):
    torch = pytest.importorskip("torch")
    if device == "cuda":
        request.getfixturevalue("gpu_torch")
    a, w = exact_fp8(Machine(qg.targets()[-1] if device == "cuda" else "cpu"), M, N)
    bias = torch.nn.Parameter(to_torch(BIAS.astype(BF16), device))

    def epilogue(acc):
        x = torch.where(bias < acc, bias - acc, torch.nn.functional.relu(bias * acc))
        return (bias + torch.clamp(x, max=2.0)).to(torch.bfloat16) + bias / (abs(acc) + 1)

    found = qg.matmul(a.tensor, w.tensor, epilogue=epilogue)
    wanted = epilogue(to_torch(PRODUCT, device)).detach()
    np.testing.assert_array_equal(from_torch(found) if device == "cuda" else found, wanted.cpu())
    with pytest.raises(qg.Error, match="softmax"):
        qg.matmul(a.tensor, w.tensor, epilogue=lambda acc: torch.softmax(acc, 1))


def test_jax_arrays():
    jax = pytest.importorskip("jax")
    x, w, bias = (
        jax.device_put(array.astype(F32), jax.devices("cpu")[0])
        for array in (A.values, W.values, BIAS[None])
    )
    for rows, factor in [(1, 2.0), (M, 3.0)]:
        found = qg.matmul(x[:rows], w, epilogue=lambda acc, k=factor: bias - acc * k)
        assert isinstance(found, jax.Array)
        np.testing.assert_array_equal(found, BIAS - PRODUCT[:rows] * factor)
    with pytest.raises(qg.Error, match="cumsum"):
        matmul(lambda acc: jax.numpy.cumsum(acc))


def test_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    a, w = (
        qg.QTensor(cupy.asarray(t.data.view(np.uint8)), cupy.asarray(t.scale), t.format)
        for t in (A.tensor, W.tensor)
    )
    bias = cupy.asarray(BIAS)
    for factor in [2.0, 3.0]:
        found = qg.matmul(a, w, epilogue=lambda acc, k=factor: bias - acc * k)
        np.testing.assert_array_equal(found.get(), BIAS - PRODUCT * factor)


def assign(acc):
    acc[:, :1] = 0


@pytest.mark.parametrize(
    ("match", "epilogue"),
    [
        (r"bool\(\)", lambda acc: acc if acc > 0 else -acc),
        (r"max\(\)", lambda acc: max(acc, 0)),
        ("math module", math.exp),
        ("indexing with slice", lambda acc: acc[:2]),
        ("indexing with", lambda acc: acc[1:, :]),
        ("indexing with", lambda acc: acc[:, 0]),
        ("indexing with", lambda acc: acc[:, [0, 1]]),
        ("step must be positive", lambda acc: acc[:, ::-1]),
        ("indexing with.*integers", lambda acc: acc[:, : N / 2]),
        ("assignment", assign),
        (r"\.sum", lambda acc: acc.sum(axis=1)),
        (r"\.T", lambda acc: acc.T),
        ("iteration", sum),
        ("function mean", np.mean),
        ("function tan", np.tan),
        (r"add\.reduce", np.add.reduce),
        ("add with out", lambda acc: np.add(acc, 1, out=PRODUCT.copy())),
        ("conversion to an array", np.asarray),
        ("matmul", lambda acc: acc @ PRODUCT.T),
        ("matmul", lambda acc: PRODUCT.T @ acc),
        ("%", lambda acc: acc % 2),
        ("//", lambda acc: acc // 2),
        (r"\*\* 0.3", lambda acc: acc**0.3),
        ("traced exponent", lambda acc: 2**acc),
        ("cast is int8", lambda acc: acc.astype(np.int8)),
        (r"operands of \+ have 40 and 39 columns", lambda acc: acc + BIAS[1:]),
        (r"operands of \* have 40 and 6 columns", lambda acc: acc * PRODUCT[:, 0]),
        (r"operand of - has shape \(5, 40\)", lambda acc: acc - PRODUCT[1:]),
        (r"operand of / has shape \(1, 6, 40\)", lambda acc: acc / PRODUCT[None]),
        ("operand of maximum holds float64", lambda acc: qg.maximum(acc, np.zeros(N))),
        (r"operand of \+ is of type list", lambda acc: acc + [1.0]),  # noqa: RUF005
        ("too large for f32", lambda acc: acc * 1e39),
        ("where needs a comparison", lambda acc: qg.where(acc, 1, 0)),
        ("& needs a comparison", lambda acc: acc & acc),
        ("clamp needs min", qg.clamp),
        ("approximate is 'fast'", lambda acc: qg.gelu(acc, "fast")),
        ("last step", lambda acc: acc + qg.quantize(acc, "mxfp4")),
        ("format is 'fp3'", lambda acc: qg.quantize(acc, "fp3")),
        (r"rule is \[\]", lambda acc: qg.quantize(acc, "mxfp4", rule=[])),
        ("global_scale is 0", lambda acc: qg.quantize(acc, "nvfp4", global_scale=0)),
        ("returns tuple", lambda acc: (acc, acc)),
        ("returns NoneType", lambda acc: None),
        ("missing 1 required", lambda g, u: g),
        ("epilogue is of type str", "gelu"),
    ],
)
def test_what_cannot_be_traced(match, epilogue):
    with pytest.raises(qg.Error, match=match):
        matmul(epilogue)


@pytest.mark.parametrize(
    ("match", "epilogue", "options"),
    [
        ("with an epilogue", None, {"w": (W.tensor, W.tensor)}),
        (r"\(gate, up\)", qg.maximum, {"w": (W.tensor,) * 3}),
        ("takes 1 positional", lambda acc: acc, {"w": (W.tensor, W.tensor)}),
        (r"\(M, K\) and \(N, K\)", qg.maximum, {"w": (W.tensor, PRODUCT.T)}),
        ("w is of type str", qg.maximum, {"w": (W.tensor, "up")}),
        ("out_dtype is given", None, {"out_format": "mxfp4", "out_dtype": "bf16"}),
        ("out is given", None, {"out_format": "mxfp4", "out": PRODUCT.copy()}),
        ("already", lambda acc: qg.quantize(acc, "mxfp4"), {"out_format": "mxfp4"}),
        ("out has shape", lambda acc: acc[:, ::2], {"out": PRODUCT.copy()}),
        ("out overlaps", lambda acc: acc + PRODUCT, {"out": PRODUCT}),
    ],
)
def test_bad_options(match, epilogue, options):
    with pytest.raises(qg.Error, match=match):
        matmul(epilogue, **options)


def test_traced_values_stay_in_their_call():
    leaked = []
    matmul(lambda acc: leaked.append(acc) or acc)
    with pytest.raises(qg.Error, match="another call"):
        matmul(lambda acc: acc + leaked[0])
    for call in [lambda: leaked[0] + 1, lambda: qg.silu(leaked[0]), lambda: qg.silu(1.0)]:
        with pytest.raises(qg.Error, match="outside an epilogue"):
            call()
