"""`reference:sm_90a` and the simulator give an H100's bits."""

import numpy as np
import pytest

import hopper
import oracle
import qgemm as qg
from machine import Machine

MODEL = Machine("reference:sm_90a")


@pytest.fixture
def card():
    if "sm_90a" not in qg.targets():
        pytest.skip("there is no Hopper GPU")
    return Machine("sm_90a")


@pytest.mark.parametrize("target", [MODEL.target, "simulate:sm_90a"])
@pytest.mark.parametrize("name", hopper.CASES)
def test_the_models_give_the_recorded_bits(name, target):
    with np.load(hopper.RECORDING) as recorded:
        np.testing.assert_array_equal(hopper.compute(Machine(target), name), recorded[name])


@pytest.mark.parametrize("name", hopper.CASES)
def test_the_card_gives_the_models_bits(card, name):
    found, wanted = (hopper.compute(each, name, m=150, n=272, seed=1) for each in (card, MODEL))
    np.testing.assert_array_equal(found, wanted)


def multiply(machine, rows, **options):
    w = machine.quantize(oracle.gaussian(96, 2048), "fp8_128x128")
    return machine.matmul(oracle.gaussian(rows, 2048), w, quantize="fp8_1x128", **options)


def test_no_schedule_sums_in_order():
    in_order = multiply(MODEL, 5)
    assert np.array_equal(in_order, multiply(MODEL, 5, schedule=hopper.SWAPPED))
    assert not np.array_equal(in_order, multiply(MODEL, 5, schedule=hopper.SWAPPED + ",split=2"))


@pytest.mark.parametrize("rows", [1, 200])
def test_batch_invariant_products_need_no_schedule(card, rows):
    np.testing.assert_array_equal(multiply(card, rows, batch_invariant=True), multiply(MODEL, rows))


def test_other_products_are_not_claimed():
    x, w = oracle.gaussian(3, 64), MODEL.quantize(oracle.gaussian(8, 64), "mxfp4")
    with pytest.warns(UserWarning, match="outside the model of Hopper's rounding"):
        found = MODEL.matmul(x, w)
    np.testing.assert_array_equal(found, Machine("reference").matmul(x, w))
