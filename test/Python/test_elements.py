"""Every code of every narrow type, and every rounding boundary, against ml_dtypes."""

import numpy as np
import pytest

import oracle
import qgemm as qg
from oracle import F32

IR_TYPES = {
    "e4m3": "f8E4M3FN",
    "e5m2": "f8E5M2",
    "e4m3fnuz": "f8E4M3FNUZ",
    "e5m2fnuz": "f8E5M2FNUZ",
    "e3m2": "f6E3M2FN",
    "e2m3": "f6E2M3FN",
    "e2m1": "f4E2M1FN",
    "int8": "i8",
    "int4": "i4",
    "ternary": "i2",
}
ROW = 64


def all_codes(bits):
    """Each code at each position of a group of four, which covers every place in a byte."""
    codes = np.arange(1 << bits)
    return np.stack([np.resize(np.roll(codes, shift), 256) for shift in range(4)]).astype(np.uint8)


@pytest.mark.parametrize("element", IR_TYPES)
def test_every_code_decodes(machine, element):
    bits = oracle.bits_of(element)
    codes = all_codes(bits)
    tensor = machine.wrap(oracle.pack(codes, bits), 1.0, qg.Format(element, "tensor"))
    oracle.assert_same_floats(machine.dequantize(tensor), oracle.decode(codes, element))


@pytest.mark.parametrize("scale", ["e8m0", "e4m3"])
def test_every_scale_code_decodes(machine, scale):
    codes = all_codes(8)
    tensor = machine.wrap(np.ones(codes.shape, np.int8), codes, qg.Format("int8", (1, 1), scale))
    wanted = codes.view(oracle.SCALES[scale]).astype(F32)
    oracle.assert_same_floats(machine.dequantize(tensor), wanted)


@pytest.mark.parametrize("dtype", [oracle.BF16, np.float16])
def test_dequantize_rounds_to_nearest_even(machine, dtype):
    codes = all_codes(8)
    scale = F32([[1 + 2**-8], [1 + 2**-11], [777.7], [3e-7]])
    tensor = machine.wrap(codes, scale, "fp8_row")
    with np.errstate(over="ignore"):
        wanted = (oracle.decode(codes, "e4m3") * scale).astype(dtype)
    oracle.assert_same_floats(machine.dequantize(tensor, dtype), wanted)


def boundaries(element):
    """Each value, each midpoint and their neighbours in f32, and what lies past the ends."""
    steps = oracle.magnitudes(element)
    beyond = F32([steps[-1] * 1.5 - steps[-2] / 2, steps[-1] * 2, 3e38])
    points = np.concatenate([steps, (steps[:-1] + steps[1:]) / 2, beyond, F32([1e-38])])
    points = np.concatenate(
        [points, np.nextafter(points, F32(0)), np.nextafter(points, F32(np.inf))]
    )
    points = np.concatenate([points, -points, F32([np.inf, -np.inf])])
    return np.pad(points, (0, -len(points) % ROW)).reshape(-1, ROW)


@pytest.mark.parametrize("rounding", ["nearest_even", "nearest_toward_zero"])
@pytest.mark.parametrize("element", IR_TYPES)
def test_every_rounding_boundary(machine, element, rounding):
    bits = oracle.bits_of(element)
    codes, stored = f"tensor<?x{ROW}x{IR_TYPES[element]}>", f"tensor<?x{ROW * bits // 8}xi8>"
    clause = codes + (" as ternary" if element == "ternary" else "")
    source = f"""
        func.func @round(%x: tensor<?x{ROW}xf32>) -> {stored} {{
          %q = qgemm.quantize %x : tensor<?x{ROW}xf32> to({clause}) rounding {rounding}
          %bytes = qgemm.pack %q : {codes} -> {stored}
          return %bytes : {stored}
        }}"""
    x = boundaries(element)
    wanted = oracle.pack(oracle.encode(x, element, rounding), bits)
    np.testing.assert_array_equal(machine.run(source, x), wanted)


def test_the_oracle_sends_ties_down():
    codes = oracle.encode(F32([0.75, 1.75, 3.5]), "e2m1", "nearest_toward_zero")
    assert oracle.decode(codes, "e2m1").tolist() == [0.5, 1.5, 3]
