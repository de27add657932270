"""Rotary embedding and norms over many heads, and the routers' ops, in a traced function."""

import numpy as np
import pytest

import qgemm as qg
from oracle import BF16, F32
from test_jit import gaussian, measure_error
from test_jit_library import on

HEADS, WIDTH, K = 3, 64, 128


def turn(q, cos, sin):
    first, second = q[..., : WIDTH // 2], q[..., WIDTH // 2 :]
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def rotate(x, w, cos, sin):
    q = qg.matmul(x, w).reshape(*x.shape[:-1], HEADS, WIDTH)
    return turn(q, cos[..., None, :], sin[..., None, :]).astype(BF16).reshape(*x.shape[:-1], -1)


def normalize_and_rotate(x, w, cos, sin, gain):
    q = qg.matmul(x, w).reshape(*x.shape[:-1], HEADS, WIDTH)
    q = q / np.sqrt((q * q).mean(-1, keepdims=True)) * gain
    turned = np.concatenate([-q[..., WIDTH // 2 :], q[..., : WIDTH // 2]], axis=-1)
    return q * cos[..., None, :] + turned * sin[..., None, :]


@pytest.mark.parametrize(
    ("function", "columns", "rest"),
    [(rotate, WIDTH // 2, ()), (normalize_and_rotate, WIDTH, (gaussian(WIDTH),))],
)
def test_all_heads_take_one_kernel_after_the_product(compiling_machine, function, columns, rest):
    machine, w = compiling_machine, gaussian(HEADS * WIDTH, K)
    for tokens in (1, HEADS, 70):
        angles = gaussian(tokens, columns) * 50
        arrays = gaussian(tokens, K), w, np.cos(angles), np.sin(angles), *rest
        found, wanted = on(machine, function)(*arrays), function(*arrays)
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        assert measure_error(found, wanted) < 2**-8
    report = qg.jit(function, target=machine.target).explain(*map(machine.put, arrays))
    assert report.count("computes:") - report.count("computes: matmul") == 1


def test_a_product_reads_heads_that_are_joined_again(compiling_machine):
    def function(x, w):
        heads = x.reshape(5, -1, WIDTH)
        return qg.matmul((heads - heads.mean(-1, keepdims=True)).reshape(5, -1), w)

    arrays = gaussian(5, HEADS * WIDTH), gaussian(8, HEADS * WIDTH)
    assert measure_error(on(compiling_machine, function)(*arrays), function(*arrays)) < 1e-5


@pytest.mark.parametrize("target", ["cpu", "simulate:sm_90a"])
@pytest.mark.parametrize("columns", [5, 40, 128, 300, 1000])
def test_top_k_orders_equal_keys_and_special_values(target, columns):
    def function(keys, values):
        index = qg.top_k(keys, 5)[1]
        return index, np.take_along_axis(values, index, axis=-1)

    choices = np.array([np.nan, np.inf, 1, 0.0, -0.0, -1, -np.inf], F32)
    random = np.random.default_rng(0)
    keys = np.stack([random.choice(choices[first:], columns) for first in range(len(choices))])
    values = gaussian(*keys.shape)
    wanted = np.lexsort((-np.nan_to_num(keys, nan=0), ~np.isnan(keys)))[:, :5]
    index, taken = qg.jit(function, target=target)(keys, values)
    assert np.array_equal(index, wanted)
    assert np.array_equal(taken, np.take_along_axis(values, wanted, axis=-1))
