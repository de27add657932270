"""The limits of docs/limits.md on IR and on calls. Each holds exactly, and for every caller."""

import ctypes
import itertools
from pathlib import Path

import numpy as np
import pytest

import qgemm as qg
from capped import IS_SANITIZED, cap, get_refusal, run_tool
from machine import find_tool

T = "tensor<?x?xf32>"


def function(body, arguments=1, type=T):
    """Line i of `body` defines %v{i + 1}, and %v0 is the first argument."""
    names = ["%v0", *(f"%a{i}" for i in range(1, arguments))]
    head = ", ".join(f"{name}: {type}" for name in names)
    lines = [f"%v{i + 1} = {line}" for i, line in enumerate(body)]
    return "\n".join(
        [f"func.func @f({head}) -> {type} {{", *lines, f"return %v{len(body)} : {type} }}"]
    )


def shared(ops):
    """Each value is used twice, so there are exponentially many paths."""
    body = [f"arith.maximumf %v{i}, %v{i - 1} : {T}" for i in range(1, ops)]
    return function([f"qgemm.dequantize(%v0 : {T}) -> {T}", *body])


def square(i):
    return f"qgemm.matmul lhs(%v{i} : {T}) rhs(%v{i} : {T}) into %v{i} : {T}"


def summed(tensors):
    return function([f"arith.addf %v{i}, %a{i + 1} : {T}" for i in range(tensors - 2)], tensors - 1)


def scalars(parameters):
    return function([], parameters - 1, "tensor<f32>")


def dead(ops):
    return function([f"qgemm.dequantize(%v0 : {T}) -> {T}"] * (ops - 1))


def nested(depth):
    return f"#deep = {'[' * depth}{']' * depth}\n{shared(1)}"


def aliased(depth):
    """Each link adds a bracket and an alias."""
    links = "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(depth // 2))
    return f"#a0 = {'[]' if depth % 2 else 'unit'}\n{links}{shared(1)}"


def affine(operators):
    terms = " + j floordiv 2" * (operators // 2) + " + 1" * (operators % 2)
    return f"#map = affine_map<(i, j) -> (i{terms})>\n{shared(1)}"


def padded(size):
    return shared(1).ljust(size)


def ranked(rank):
    return f"func.func @f(%a: tensor<{'2x' * rank}f32>) {{ return }}"


def wide(columns):
    type = f"tensor<1x{columns}xf32>"
    return function([f"qgemm.dequantize(%v0 : {type}) -> {type}"], type=type)


def grouped(groups):
    bounds = f"tensor<{groups}xi32>"
    region = f"rows(%x = %v0 : {T}) -> rows({T}) {{ qgemm.yield %x : {T} }}"
    source = function([f"qgemm.grouped offsets(%ends : {bounds}) {region}"])
    return source.replace("@f(", f"@f(%ends: {bounds}, ")


LIMITS = {
    "size": (wide, 2**30, "its sizes must be at most 2^30"),
    "rank": (ranked, 3, "its rank must be at most 3"),
    "groups": (grouped, 4096, "has 4097 groups, but must have 1 to 4096"),
    "parameters": (scalars, 512, "has 513 arguments and results, but the limit is 512"),
    "function": (dead, 2048, "the function has 2049 ops, but the limit is 2048"),
    "epilogue": (shared, 512, "an epilogue has more than the limit of 512 ops"),
    "tensors": (summed, 32, "a kernel reads and writes 33 tensors, but the limit is 32"),
    "nesting": (nested, 256, "its brackets nest deeper than the limit of 256, on line 1"),
    "aliases": (aliased, 2048, "its aliases nest deeper than the limit of 2048"),
    "affine": (affine, 1024, "an expression has more operators than the limit of 1024"),
    "bytes": (padded, 16 << 20, "it is larger than the limit of 16 MiB"),
}


def refuse_in_c(source):
    library = ctypes.CDLL(Path(find_tool("qgemm-run")).resolve().parents[1] / "lib/libQGemm.so")
    library.qgemmGetLastError.restype = ctypes.c_char_p
    size, result = ctypes.c_size_t(len(source)), (ctypes.c_size_t * 2)()
    assert library.qgemmCompile(source.encode(), size, None, b"cpu", result) == 1
    return library.qgemmGetLastError().decode()


def assert_refused_by_tools(source, message):
    assert message in get_refusal("qgemm-run", "-", "--target=cpu", input=source)
    assert message in get_refusal("qgemm-compile", "-", "--target=sm_90a", input=source)


def assert_refused(source, message, *, by_tools=True):
    if by_tools:
        assert_refused_by_tools(source, message)
    with cap():
        assert message in refuse_in_c(source)
        with pytest.raises(qg.Error) as error:
            qg.compile(source, "cpu")
    assert message in str(error.value)


@pytest.mark.parametrize("name", LIMITS)
def test_ir_is_refused_just_past_a_limit(name):
    write, limit, message = LIMITS[name]
    # The tools also take whole programs, which are larger.
    assert_refused(write(limit + 1), message, by_tools=name not in ("rank", "bytes"))


def test_the_tools_take_four_axes():
    assert_refused_by_tools(ranked(5), "its rank must be at most 4")


def test_the_last_alias_may_have_many_uses():
    uses = ", ".join(["[[[#last]]]"] * 1000)
    source = f"#last = 1\nfunc.func @f() attributes {{uses = [{uses}]}} {{ return }}"
    assert run_tool("qgemm-opt", "-", input=source).returncode == 0


@pytest.mark.parametrize("name", LIMITS)
def test_ir_is_lowered_at_a_limit(name):
    write, limit, _ = LIMITS[name]
    result = run_tool("qgemm-compile", "-", "--target=avx2", "--emit=llvm", input=write(limit))
    assert result.returncode == 0, result.stderr[:1000]


def test_brackets_in_strings_and_comments_do_not_nest():
    text = "(" * 300
    qg.compile(f'// {text}\n#text = "\\"{text}"\n#set = affine_set<(i) : (i <= 1)>\n{shared(1)}')


@pytest.mark.parametrize("opening", ["[", "{a = ", "tuple<", "(", "loc(fused["])
def test_nesting_that_would_overflow_the_stack(opening):
    source = f"#deep = {opening * 200_000}"
    assert "nest deeper" in get_refusal("qgemm-opt", input=source)
    assert_refused(source, "nest deeper")


@pytest.mark.parametrize(
    ("first", "link"),
    [
        ('#a0 = loc("f":1:1)', "#a{1} = loc(callsite(#a{0} at #a0))"),
        ('#a0 = loc("f":1:1)', '#a{1} // a name\n = loc("g"(#a{0}))'),
        ("!a0 = i32", "!a{1} = () -> !a{0}"),
    ],
)
def test_chains_of_aliases_that_would_overflow_the_stack(first, link):
    source = "\n".join([first, *(link.format(i, i + 1) for i in range(50_000))])
    assert "its aliases nest deeper" in get_refusal("qgemm-opt", input=source)
    assert_refused(source, "its aliases nest deeper")


@pytest.mark.parametrize("term", [" + j", " * 2", " mod 7", " ceildiv 3", " - - j"])
def test_affine_expressions_that_would_overflow_the_stack(term):
    assert_refused(f"#map = affine_map<(i, j) -> (i{term * 200_000})>", "more operators than")


def test_the_pipelines_have_the_limits_too():
    for name in ("function", "epilogue"):
        write, limit, message = LIMITS[name]
        assert message in get_refusal("qgemm-opt", "--qgemm-to-x86", input=write(limit + 1))


def test_sizes_are_found_once_in_a_chain_of_products():
    body = list(map(square, range(64)))
    assert run_tool("qgemm-opt", "--qtile-check-shapes", input=function(body)).returncode == 0


def test_an_epilogue_that_slices_double_at_each_step():
    def add_halves(acc):
        while (half := acc.shape[1] // 2) > 0:
            acc = acc[:, :half] + acc[:, half:]
        return acc

    x = np.ones((1, 1), np.float32)
    assert qg.matmul(x, np.ones((8, 1), np.float32), epilogue=add_halves) == 8
    with cap(), pytest.raises(qg.Error, match="more than the limit of 512 ops"):
        qg.matmul(x, np.ones((2**22, 1), np.float32), epilogue=add_halves)


def test_an_epilogue_without_end():
    def epilogue(acc):
        for _ in itertools.count():
            acc = acc + 1

    x = np.ones((2, 2), np.float32)
    with cap(), pytest.raises(qg.Error, match="more than the limit of 2048 steps"):
        qg.matmul(x, x, epilogue=epilogue)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_sizes_of_a_call(target):
    kernel, one = qg.compile(shared(1), target), np.float32(1)
    with cap(), pytest.raises(qg.Error, match=r"is 1073741825, but must be"):
        kernel(np.broadcast_to(one, (2**30 + 1, 1)))
    with cap(), pytest.raises(MemoryError):
        kernel(np.broadcast_to(one, (2**30, 16)))


def test_a_workspace_whose_size_would_overflow():
    body = [f"tensor.empty(%n, %n) : {T}", square(1)]
    source = function([*body, f"qgemm.find_scale ratio %v2 per *x* largest 1.0 : {T} -> {T}"])
    source = source.replace(
        "%v1 =", f"%c0 = arith.constant 0 : index %n = tensor.dim %v0, %c0 : {T} %v1 ="
    )
    with cap(), pytest.raises(qg.Error, match="size in bytes of an intermediate tensor"):
        qg.compile(source, "cpu")(np.broadcast_to(np.float32(1), (2**30, 1)))


@pytest.mark.parametrize("bounds", ["offsets", "counts"])
def test_the_most_groups(main_machine, bounds):
    machine, sizes = main_machine, np.int32(np.arange(4097) % 7 < 3) * 2
    w = np.arange(4097, dtype=np.float32).reshape(-1, 1, 1)

    def run(groups):
        found = sizes[:groups].cumsum(dtype=np.int32) if bounds == "offsets" else sizes[:groups]
        a = np.ones(
            (sizes[:groups].sum(), 1) if bounds == "offsets" else (groups, 2, 1), np.float32
        )
        a, experts = machine.quantize(a, "fp8_row"), machine.quantize(w[:groups], "fp8_row")
        options = {bounds: machine.put(found), "target": machine.target}
        return machine.get(qg.grouped_matmul(a, experts, **options)).ravel()

    wanted = (
        np.repeat(w.ravel(), sizes)
        if bounds == "offsets"
        else np.repeat(w.ravel() * (sizes > 0), 2)
    )
    found = run(4096)
    np.testing.assert_allclose(found, wanted[: len(found)], rtol=1e-5, atol=1e-6)
    with pytest.raises(qg.Error, match=r"4097.*4096"):
        run(4097)


@pytest.mark.skipif(IS_SANITIZED, reason="ASan cannot run under a cap")
def test_a_run_that_does_not_fit_the_cap():
    example = Path(__file__).parents[2] / "docs/examples/fp8_swiglu_quant.mlir"
    refusal = get_refusal("qgemm-run", example, "--dim=M=800000", "--target=reference")
    assert "GB of memory, but this process can have 4.0" in refusal
