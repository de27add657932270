"""Gating schedules on Hopper for operands whose stages hold no scales."""

import numpy as np
import pytest

import fusion
import qgemm as qg
from machine import Machine


@pytest.mark.parametrize("target", ["simulate:sm_90a", *{"sm_90a"}.intersection(qg.targets())])
@pytest.mark.parametrize("gating", ["shared", "shared,cluster=2", "two_pass", "together,copiers=4"])
def test_int8(target, gating):
    machine = Machine(target)
    a, w = fusion.exact(machine, 130, 1536, "int8_row"), fusion.exact(machine, 32, 1536, "int8_row")
    found = qg.matmul(
        a.tensor,
        w.tensor,
        epilogue=lambda d: d[:, :16] - d[:, 16:],
        target=target,
        schedule=f"v1:tile=64x16x128,stages=4,gating={gating}",
    )
    gate, up = np.split(a.times(w), 2, axis=1)
    np.testing.assert_array_equal(machine.get(found), gate - up)
