"""`jit` gives what the same function gives without it, in one module."""

import types

import numpy as np
import pytest

import qgemm as qg
from oracle import BF16, F32
from qgemm._runtime import programs

F16 = np.float16
K, HIDDEN = 256, 384
SCALE = 2.0
OFFSET = np.ones(8, F32)
SETTINGS = types.SimpleNamespace(scale=2.0)


def gaussian(*shape, dtype=F32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, F32).astype(dtype)


def measure_error(found, wanted):
    found, wanted = np.float64(found), np.float64(wanted)
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.fixture
def requests(monkeypatch):
    """The source of each module that is asked of the compiler."""
    sources, compile = [], programs.compiler.compile
    monkeypatch.setattr(
        programs.compiler, "compile", lambda each: sources.append(each.source) or compile(each)
    )
    return sources


def ffn(x, residual, gain, gate, up, down):
    h = x + residual
    a = qg.quantize(qg.rms_norm(h, gain, eps=1e-6), "fp8_1x128")
    g, u = qg.matmul(a, gate), qg.matmul(a, up)
    return qg.matmul(qg.quantize(qg.silu(g) * u, "fp8_1x128"), down, out_dtype="bf16"), h


def make_ffn(put, rows=5):
    shapes = [(HIDDEN, K), (HIDDEN, K), (K, HIDDEN)]
    weights = [gaussian(*shape, seed=seed) / 16 for seed, shape in enumerate(shapes)]
    arrays = [gaussian(rows, K, dtype=BF16, seed=seed) for seed in (0, 1)]
    arrays.append(gaussian(K, dtype=BF16))
    return [*map(put, arrays), *(qg.quantize(put(each), "fp8_128x128") for each in weights)]


def test_a_feed_forward_block_is_one_module_of_three_kernels(compiling_machine, requests):
    machine = compiling_machine
    fused, arguments = qg.jit(ffn, target=machine.target), make_ffn(machine.put)
    requests.clear()
    y, h = map(machine.get, fused(*arguments))
    other_rows = [machine.put(gaussian(2, 35, K, dtype=BF16))] * 2
    assert fused(*other_rows, *arguments[2:])[0].shape == (2, 35, K)
    assert len(requests) == 1

    wanted_y, wanted_h = map(machine.get, ffn(*arguments))
    assert np.array_equal(h, wanted_h)
    assert y.dtype == BF16
    assert measure_error(y, wanted_y) < 1e-2
    report = fused.explain(*arguments)
    # A product has a kernel for each range of rows.
    products = {line for line in report.splitlines() if line.startswith("  source:")}
    assert (len(products), report.count("computes:") - report.count("computes: matmul")) == (2, 1)


def run(code, **names):
    """Run statements, and return the value of the last, which is an expression."""
    *statements, result = code.split("; ")
    names |= {"np": np, "qg": qg, "F16": F16, "BF16": BF16, "F32": F32}
    exec("\n".join(statements), names)
    return eval(result, names)


def make_arrays():
    return {
        "x": gaussian(2, 3, 8),
        "y": gaussian(2, 3, 8, seed=1),
        "h": gaussian(2, 3, 8, dtype=F16),
        "table": gaussian(3, 8),
        "batch": gaussian(2, 1, 8),
        "column": gaussian(2, 3, 1),
        "v": gaussian(8),
        "s": gaussian(),
        "rows": np.int64([[2, 0], [0, 1]]),
    }


@pytest.mark.parametrize(
    "code",
    [
        # Broadcasting.
        "x * table + batch",
        "(table * 2 + v) * (batch - s) / column",
        "v * s, s + 1, v[None] * 2",
        "x[..., 2:6] + v[:4] + table[:, ::2]",
        "table[:, None] * batch[None].reshape(2, 8)",
        "x.reshape(-1, 8) + y.reshape(6, -1)",
        "x / x.shape[0] + x.ndim",
        # Dtypes.
        "h * h + 0.1, h * x, x.astype(h.dtype)",
        "np.where(x > y, h, 0)",
        # Results that are arguments, or equal.
        "x, x.copy(), x * y, x * y, {'y': [y[..., :3], None, 3]}",
        # In place.
        "x += y; x * 2",
        "h *= x; x -= h; x",
        "old = x.copy(); x[...] = y * 2; x[:] += old; old",
        "flat = x.reshape(6, 8); flat *= 3; x + 1",
        "z = x + 1; view = z[..., :4]; z *= 2; view",
        # Heads.
        "x.reshape(2, 24), x.reshape(4, 12) * 2, (h + 1).reshape(2, 3, 2, 4).reshape(6, 8) * v",
        "x.reshape(2, 3, 2, 4) * table[:, None, 2:6] + column[..., None, :] * v[4:]",
        "z = x.reshape(-1, 4); y[...] = (z / z.max(axis=1, keepdims=True)).reshape(y.shape); y",
        # Rows.
        "x.sum(axis=-1, keepdims=True), np.max(x, axis=2, keepdims=True)",
        "c = x - x.mean(-1, keepdims=True); c / np.sqrt((c * c).mean(-1, keepdims=True))",
        "x * table.sum(axis=-1, keepdims=True), v / v.max(axis=0, keepdims=True)",
        "np.concatenate([x, h[..., :2], column], axis=-1)",
        "x * np.cos(table) + np.concatenate([-x[..., 4:], x[..., :4]], -1) * np.sin(table)",
        "np.concatenate([h, h], -1)[..., 3:11] > 0 * x; np.concatenate([x, y], 2).astype(F16)",
        "table[rows] * 2, (table + 1)[rows, :]",
    ],
)
def test_it_does_what_numpy_does(code):
    own, theirs = make_arrays(), make_arrays()
    found = qg.jit(lambda **names: run(code, **names), target="reference")(**own)

    def compare(found, wanted):
        if isinstance(wanted, np.ndarray | np.generic):
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)
        elif isinstance(wanted, tuple | list | dict):
            assert (type(found), len(found)) == (type(wanted), len(wanted))
            for key in wanted if isinstance(wanted, dict) else range(len(wanted)):
                compare(found[key], wanted[key])
        else:
            assert found == wanted

    compare(found, run(code, **theirs))
    compare(own, theirs)


@pytest.mark.parametrize(
    ("match", "code"),
    [
        (r"bool\(\)", "x if s > 0 else y"),
        ("cannot be broadcast", "x + table[None].reshape(3, 1, 8)"),
        ("only the last axis", "x.sum(axis=0, keepdims=True)"),
        ("only the last axis", "x.mean()"),
        ("keepdims", "x.sum(axis=-1)"),
        ("only the last axis", "np.concatenate([x, y])"),
        ("cannot be joined", "np.concatenate([x, table], -1)"),
        ("reshaping", "x.reshape(2, 25)"),
        ("reshaping", "x.reshape(-2, -24)"),
        ("last axis of a vector", "v.reshape(2, 4)"),
        ("changed in place", "z = x.reshape(2, 24); z += 1; x"),
        ("changed in place", "z = x.reshape(2, 24); x += 1; z"),
        ("indexing with", "x[0]"),
        ("indexing with", "x[:, 1:]"),
        ("indexing with", "x[..., None]"),
        ("gives shape", "table += x; table"),
        ("only some of its columns", "x[..., :2] += 1; y"),
        ("returns a condition", "x > 0"),
        (r"\.T", "x.T"),
        ("returns SimpleNamespace", "__import__('types').SimpleNamespace(y=x + 1)"),
        ("cannot be traced", "rows + 1"),
        ("weights that the function computes", "qg.matmul(x, table * 2)"),
        ("quantizing weights", "qg.matmul(x, qg.quantize(table, 'int8_row'))"),
        (r"\(M, K\) and \(N, K\)", "qg.matmul(x[..., :4], table)"),
        ("result of matmul cannot be broadcast", "qg.matmul(batch, table) + column"),
        ("scales that span rows", "qg.quantize(x, 'fp8_128x128')"),
        ("holds float64", "x + np.ones(8)"),
    ],
)
def test_what_it_refuses(match, code):
    with pytest.raises(qg.Error, match=match):
        qg.jit(lambda **names: run(code, **names), target="reference")(**make_arrays())


def test_a_residual_is_updated_in_place(compiling_machine):
    machine = compiling_machine

    @qg.jit(target=machine.target)
    def add_and_project(x, residual, w):
        residual += x
        return qg.matmul(residual, w), residual

    x, before, w = gaussian(2, 3, 64), gaussian(2, 3, 64, seed=1), np.eye(64, dtype=F32)
    residual = machine.put(before)
    y, same = add_and_project(machine.put(x), residual, machine.put(w))
    assert same is residual
    assert np.array_equal(machine.get(residual), before + x)
    np.testing.assert_allclose(machine.get(y), before + x, rtol=1e-5)
    with pytest.raises(qg.Error, match="overlaps"):
        add_and_project(residual, residual, machine.put(w))


def test_strided_leading_axes_and_unusual_results(compiling_machine):
    machine = compiling_machine
    function = qg.jit(lambda x, y: (x * y, x * y, x.copy()), target=machine.target)
    whole = gaussian(4, 3, 10)
    placed = machine.put(whole)
    for cut in [np.s_[::2], np.s_[:, 1:], np.s_[..., 1:9], np.s_[:0], np.s_[:1, :1]]:
        if cut == np.s_[..., 1:9] or whole[cut].shape[-1] == 10:
            found = function(placed[cut], placed[cut])
            for each, wanted in zip(found, [*[whole[cut] ** 2] * 2, whole[cut]], strict=True):
                assert np.array_equal(machine.get(each), wanted)


def scale_by_global(x):
    return x * SCALE


def test_no_value_is_stale(monkeypatch):
    factor, x = 2.0, gaussian(2, 8)
    module = __import__(__name__)

    def set_factor(value):
        nonlocal factor
        factor = value

    cases = [
        (lambda x: x * factor, set_factor),
        (scale_by_global, lambda value: monkeypatch.setattr(module, "SCALE", value)),
        (lambda x: scale_by_global(x), lambda value: monkeypatch.setattr(module, "SCALE", value)),
        (lambda x: x * module.SCALE, lambda value: monkeypatch.setattr(module, "SCALE", value)),
        (lambda x: x * OFFSET, OFFSET.fill),
        (lambda x: x * float(OFFSET[0]), OFFSET.fill),
        (lambda x: x * SETTINGS.scale, lambda value: setattr(SETTINGS, "scale", value)),
    ]
    for function, change in cases:
        traced = qg.jit(function, target="reference")
        for value in (2.0, 3.0, -0.5, 3.0):
            change(value)
            assert np.array_equal(traced(x), x * F32(value))
    random = qg.jit(lambda x: x * np.random.rand(), target="reference")
    assert not np.array_equal(random(x), random(x))


def test_a_closed_function_is_traced_once_and_numbers_compile_once_more(monkeypatch, requests):
    from qgemm._jit import function as module

    traces, record = [], module.record
    monkeypatch.setattr(module, "record", lambda *given: traces.append(1) or record(*given))
    function = qg.jit(lambda x, n: np.tanh(scale_by_global(x)).astype(F16) * qg.silu(x) / n)
    x = gaussian(2, 8)
    function(x, 1.0), function(x + 1, 1.0)
    assert (len(traces), len(requests)) == (1, 1)
    for n in (2.0, 4.0, 8.0):
        assert np.array_equal(function(x, n) * n, function(x, 1.0))
    assert len(requests) == 2


def test_options_of_products_and_quantized_results(main_machine):
    machine = main_machine
    x, bias = machine.put(gaussian(5, K)), machine.put(gaussian(64))
    w = machine.prepack(machine.quantize(gaussian(64, K), "int4_g128"))

    def function(x, w, bias, target="auto"):
        h = qg.matmul(x, w, quantize="int8_row", epilogue=lambda acc: acc + bias, target=target)
        q = qg.quantize(h, "nvfp4", global_scale=0.5, scale_layout="128x4", target=target)
        return q, qg.dequantize(q, target=target)

    q, values = qg.jit(function)(x, w, bias, machine.target)
    wanted_q, wanted = function(x, w, bias, machine.target)
    assert (q.format, q.layout, q.shape) == (wanted_q.format, wanted_q.layout, wanted_q.shape)
    assert np.array_equal(machine.dequantize(q), machine.get(values))
    assert measure_error(machine.get(values), machine.get(wanted)) < 1e-2


def test_grouped_products_share_a_region(main_machine):
    machine = main_machine
    first, second = (machine.quantize(gaussian(3, 128, 128, seed=s), "fp8_128x128") for s in (0, 1))
    arrays = gaussian(9, 128), np.int32([2, 2, 7]), gaussian(3, 128), gaussian(9, 1)

    def function(x, ends, bias, factor, first, second, target=machine.target):
        options = {"offsets": ends, "target": target}
        h = qg.grouped_matmul(
            x,
            first,
            quantize="fp8_1x128",
            epilogue=lambda acc: qg.relu(acc + bias[:, None, :]),
            out_format="fp8_1x128",
            **options,
        )
        return qg.grouped_matmul(h, second, epilogue=lambda acc: acc * factor, **options) + 1

    arguments = *map(machine.put, arrays), first, second
    found = machine.get(qg.jit(function)(*arguments))
    assert measure_error(found, machine.get(function(*arguments))) < 1e-5
    assert (found[7:] == 1).all()
    assert qg.jit(function).mlir(*arguments).count("qgemm.grouped") == 1


def test_functions_work_on_arrays():
    x = gaussian(2, 3, 8)
    np.testing.assert_allclose(qg.silu(x), x / (1 + np.exp(-x)), rtol=1e-4)
    assert np.array_equal(qg.where(x > 0, x, 2), np.where(x > 0, x, 2))
    assert qg.clamp(x.astype(BF16), max=0.5).dtype == F32


def project(x, residual, w, factor):
    residual += x * SCALE
    return {"y": qg.matmul(residual * factor, w, quantize="int8_row", out_dtype=x.dtype)}


def test_under_torch_compile(torch, device, monkeypatch):
    w = qg.prepack(qg.quantize(torch.randn(48, 64, device=device), "int8_row"))
    fused = qg.jit(project)
    compiled = torch.compile(lambda x, r, n: fused(x + 1, r, w, factor=n)["y"] * 2, fullgraph=True)
    for rows, factor, scale in [(3, 1.0, 2.0), (5, 1.0, 2.0), (6, 0.5, 2.0), (6, 0.5, 4.0)]:
        monkeypatch.setattr(__import__(__name__), "SCALE", scale)
        x, residual = torch.randn(2, 2, rows, 64, device=device).unbind()
        own, theirs = residual.clone(), residual.clone()
        assert torch.equal(compiled(x, own, factor), fused(x + 1, theirs, w, factor)["y"] * 2)
        assert torch.equal(own, residual + (x + 1) * scale)


def test_torch_compile_holds_no_captured_value(torch):
    offset, x = torch.ones(8), torch.randn(2, 8)
    fused = qg.jit(lambda x: x + offset)
    compiled = torch.compile(lambda x: fused(x) * 2, backend="aot_eager")
    for _ in range(2):
        assert torch.equal(compiled(x), (x + offset) * 2)
        offset += 1
    with pytest.raises(Exception, match="pass each array and number"):
        torch.compile(lambda x: fused(x), backend="aot_eager", fullgraph=True)(x)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_no_gradient_is_dropped(torch, is_compiled):
    fused = qg.jit(lambda x: x * x)
    function = torch.compile(lambda x: fused(x), backend="aot_eager") if is_compiled else fused
    with pytest.raises(qg.Error, match="no gradient"):
        function(torch.randn(2, 3, 8, requires_grad=True)).sum().backward()


def test_in_a_cuda_graph(gpu_torch):
    torch, fused = gpu_torch, qg.jit(ffn)
    arguments = make_ffn(lambda array: torch.from_numpy(F32(array)).cuda().bfloat16())
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y, _ = fused(*arguments)
    arguments[0].normal_()
    graph.replay()
    assert torch.equal(y, fused(*arguments)[0])


def test_under_jax_jit():
    jax = pytest.importorskip("jax")
    x, residual, w = gaussian(2, 3, 64), gaussian(2, 3, 64, seed=1), gaussian(48, 64)
    fused, given = qg.jit(project), jax.numpy.asarray(residual)
    arguments = jax.numpy.asarray(x), given, qg.quantize(jax.numpy.asarray(w), "int8_row")
    traced = jax.jit(lambda *arguments: fused(*arguments, 0.5)["y"])
    wanted = fused(x, residual.copy(), qg.quantize(w, "int8_row"), 0.5)["y"]
    assert np.array_equal(traced(*arguments), wanted)
    assert np.array_equal(fused(*arguments, 0.5)["y"], wanted)
    assert np.array_equal(given, residual)
    assert "callback" not in traced.lower(*arguments).as_text()
