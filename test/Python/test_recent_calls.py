"""Warm calls on NumPy's arrays, which find their launcher without the cache's dictionary."""

import gc

import numpy as np
import pytest

import oracle
import qgemm as qg
from qgemm._runtime.cache import kernels
from qgemm._runtime.programs import compiler


def make_weights(rows, seed=0):
    return qg.quantize(oracle.gaussian(rows, 64, seed), "int8_row", target="reference")


def test_calls_that_differ_in_one_thing_keep_their_own_kernels():
    x, w, other, taller = (
        oracle.gaussian(2, 64),
        make_weights(3),
        make_weights(3, 1),
        make_weights(4),
    )
    calls = [
        lambda: qg.matmul(x, w, target="reference"),
        lambda: qg.matmul(x, other, target="reference"),
        lambda: qg.matmul(x, taller, target="reference"),
        lambda: qg.matmul(x[:1], w, target="reference"),
        lambda: qg.matmul(x.astype(np.float16), w, target="reference"),
        lambda: qg.matmul(x, w, target="reference", quantize="int8_row"),
        lambda: qg.matmul(x, w, target="reference", out_dtype="f16"),
        lambda: qg.matmul(x, w, target="reference", out=np.empty((2, 3), np.float16)),
        lambda: qg.matmul(x, w, target="reference", out=np.empty((2, 3), np.float32)),
    ]
    wanted = []
    for call in calls:
        kernels.clear()
        wanted.append(call())
    for _ in range(3):
        for call, result in zip(calls, wanted, strict=True):
            np.testing.assert_array_equal(call(), result, strict=True)


def test_a_warm_call_names_a_wrong_shape():
    w = make_weights(3)
    for _ in range(3):
        qg.matmul(oracle.gaussian(2, 64), w, target="reference")
    with pytest.raises(qg.Error, match=r"a has shape \(2, 63\) and w has shape \(3, 64\)"):
        qg.matmul(oracle.gaussian(2, 63), w, target="reference")


def test_clearing_the_cache_frees_their_programs():
    w, before = make_weights(13), set(compiler.programs)
    for _ in range(3):
        qg.matmul(oracle.gaussian(2, 64), w, target="reference")
    (request,) = set(compiler.programs) - before
    kernels.clear()
    gc.collect()
    assert request not in compiler.programs
