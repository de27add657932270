"""`qgemm.compile`."""

import numpy as np
import pytest

import oracle
import qgemm as qg
from oracle import F32

SOURCE = """
func.func @requantize(%x: tensor<?x?xf32> {qgemm.name = "x"},
                      %s: tensor<?x1xf32> {qgemm.name = "scale"})
    -> (tensor<?x?xi8>, tensor<?x?xf32>) {
  %q = qgemm.quantize %x : tensor<?x?xf32> to(tensor<?x?xi8> scale %s : tensor<?x1xf32> per 1x*)
  %y = qgemm.dequantize(%q : tensor<?x?xi8> scale %s : tensor<?x1xf32> per 1x*) -> tensor<?x?xf32>
  return %q, %y : tensor<?x?xi8>, tensor<?x?xf32>
}
"""
X, SCALE = oracle.gaussian(3, 21), F32([[0.25], [0.5], [0.125]])
CODES = np.rint(X / SCALE).astype(np.int8)


def test_arguments_by_position_or_by_name(machine):
    kernel = qg.compile(SOURCE, machine.target)
    x, scale = machine.put(X), machine.put(SCALE)
    for codes, values in [kernel(x, scale), kernel(x, scale=scale), kernel(scale=scale, x=x)]:
        np.testing.assert_array_equal(machine.get(codes), CODES, strict=True)
        np.testing.assert_array_equal(machine.get(values), CODES * SCALE, strict=True)


def test_the_default_target_is_where_the_arrays_are():
    np.testing.assert_array_equal(qg.compile(SOURCE)(np.asfortranarray(X), SCALE)[0], CODES)


def test_sizes_are_checked_on_every_call(machine):
    with pytest.raises(qg.Error, match=r"2.*3"):
        machine.run(SOURCE, X, SCALE[:2])


def test_entry():
    source = SOURCE + SOURCE.replace("@requantize", "@other")
    np.testing.assert_array_equal(
        qg.compile(source, "reference", entry="other")(X, SCALE)[0], CODES
    )
    with pytest.raises(qg.Error, match="requantize, other"):
        qg.compile(source)


@pytest.mark.parametrize(
    ("match", "positional", "named"),
    [
        ("no array is given for scale", [X], {}),
        ("3 arguments are given", [X, SCALE, X], {}),
        ("x is given twice", [X, SCALE], {"x": X}),
        ("'y', but must be one of x, scale", [X, SCALE], {"y": X}),
        ("dtype of x is 'int32'", [X.view(np.int32), SCALE], {}),
        ("x has shape .21.", [X[0], SCALE], {}),
        ("scale is of type list", [X, [1.0]], {}),
    ],
)
def test_bad_calls(match, positional, named):
    with pytest.raises(qg.Error, match=match):
        qg.compile(SOURCE, "reference")(*positional, **named)


@pytest.mark.parametrize(
    ("match", "source"),
    [
        (":1:1: ", "nonsense"),
        ("no func.func", ""),
        ("of type NoneType", None),
        ("Q5", SOURCE.replace("?x1x", "?x2x")),
    ],
)
def test_bad_source(match, source):
    with pytest.raises(qg.Error, match=match):
        qg.compile(source)
