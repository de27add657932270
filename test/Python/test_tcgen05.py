"""Random products that `tcgen05` takes, in the simulator. The other random cases seldom are.

QGEMM_TEST_TCGEN05="100 400" runs that range of seeds in place of the few below.
"""

import os
from random import Random
from unittest import mock

import numpy as np
import pytest

import oracle
import qgemm as qg
from properties import cases, schedules
from properties.trial import Trial

TARGET = "simulate:sm_100a"
_MX = ["mxfp8", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp4", qg.Format("e5m2", (1, 32), "e8m0")]


def draw_formats(random, _heights):
    pair = random.choice(
        [
            *[("bf16", "bf16"), ("f16", "f16"), ("int8_row", "int8_row"), ("fp8_row", "fp8_row")],
            *[("fp8_1x128", "fp8_128x128"), ("fp8_1x128", "fp8_1x128")],
            (qg.Format("int8", (1, 64), "f32"), qg.Format("int8", (1, 32), "f16")),
            (qg.Format("e5m2", (1, 64), "e8m0"), "fp8_tensor"),
            *[("nvfp4", "nvfp4"), ("nvfp4", "nvfp4"), ("mxfp4", "mxfp4")],
            *[random.choices(_MX, k=2) for _ in range(4)],
        ]
    )
    is_preset = [isinstance(each, str) and each not in cases.WIDE for each in pair]
    return [qg.Format.preset(f) if named else f for f, named in zip(pair, is_preset, strict=True)]


def draw_tile(random):
    sides = [128, random.choice([16, 32, 48, 64, 80, 128, 160, 192, 256])]
    rows, columns = random.sample(sides, 2)
    return [f"tile={rows}x{columns}x{random.choice([32, 64, 128, 128, 128, 256, 256])}"]


CHOICES = {
    "copy": ["plain", "cp.async", "tma"],
    "stages": [1, 2, 3],
    "persistent": ["yes", "no"],
    "store": ["direct", "plain", "tma"],
    "copiers": [1, 2, 3, 4],
    "split": [2, 3],
    "early": ["yes", "no"],
    "step": [32, 64, 128],
    "warps": ["4x1", "4x2", "1x4", "2x4"],
}


def list_seeds():
    given = os.environ.get("QGEMM_TEST_TCGEN05")
    return range(*map(int, given.split())) if given else [0, 1]


@pytest.mark.usefixtures("stale_memory")
@pytest.mark.parametrize("seed", list_seeds())
def test_a_random_case(seed):
    with (
        mock.patch.object(cases, "_draw_formats", draw_formats),
        mock.patch.object(schedules, "_draw_for_gpu", draw_tile),
        mock.patch.object(schedules, "_list_choices", return_value=CHOICES),
    ):
        Trial(TARGET, seed).run(note=print)


@pytest.mark.parametrize("rows", [5, 130])
def test_a_negative_nvfp4_scale_gives_nan_and_not_the_wrong_sign(rows):
    """The instruction takes E4M3 scales to have no sign."""
    a = qg.quantize(oracle.gaussian(rows, 256, 0), "nvfp4")
    w = qg.quantize(oracle.gaussian(160, 256, 1), "nvfp4")
    wanted = qg.matmul(a, w, target="reference")
    row, column = rows - 1, Random(rows).randrange(160)
    a.scale.view(np.uint8)[row, 15] |= 0x80
    w.scale.view(np.uint8)[column, 2] |= 0x80
    wanted[row], wanted[:, column] = np.nan, np.nan
    np.testing.assert_allclose(qg.matmul(a, w, target=TARGET), wanted, atol=1e-4)
