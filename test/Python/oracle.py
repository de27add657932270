"""The formats and the accuracy bounds, stated in NumPy with no help from qgemm."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

F32 = np.float32
BF16 = ml_dtypes.bfloat16
E4M3 = ml_dtypes.float8_e4m3fn
E8M0 = ml_dtypes.float8_e8m0fnu

FLOATS = {
    "e4m3": E4M3,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
}
#: Bits, least and greatest.
INTEGERS = {"int8": (8, -128, 127), "int4": (4, -8, 7), "ternary": (2, -1, 1)}
SCALES = {"f32": F32, "bf16": BF16, "f16": np.float16, "e4m3": E4M3, "e8m0": E8M0}


class Recipe(NamedTuple):
    element: str
    block: tuple
    scale: str
    rule: str


PRESETS = {
    "fp8_1x128": Recipe("e4m3", (1, 128), "f32", "fp8"),
    "fp8_128x128": Recipe("e4m3", (128, 128), "f32", "fp8"),
    "fp8_row": Recipe("e4m3", (1, None), "f32", "fp8"),
    "fp8_tensor": Recipe("e4m3", (None, None), "f32", "fp8"),
    "mxfp8": Recipe("e4m3", (1, 32), "e8m0", "floor"),
    "mxfp6_e2m3": Recipe("e2m3", (1, 32), "e8m0", "floor"),
    "mxfp6_e3m2": Recipe("e3m2", (1, 32), "e8m0", "floor"),
    "mxfp4": Recipe("e2m1", (1, 32), "e8m0", "floor"),
    "nvfp4": Recipe("e2m1", (1, 16), "e4m3", "nvfp4"),
    "int8_row": Recipe("int8", (1, None), "f32", "bitnet"),
    "int4_g128": Recipe("int4", (1, 128), "f32", "absmax"),
    "ternary": Recipe("ternary", (None, None), "f32", "mean"),
}


def bits_of(element):
    return INTEGERS[element][0] if element in INTEGERS else ml_dtypes.finfo(FLOATS[element]).bits


def largest_of(element):
    return F32(
        INTEGERS[element][2] if element in INTEGERS else ml_dtypes.finfo(FLOATS[element]).max
    )


def decode(codes, element):
    """The values of codes that take a byte each."""
    if element in FLOATS:
        return codes.view(FLOATS[element]).astype(F32)
    if element == "ternary":
        return F32([-1, -1, 0, 1])[codes]
    half = 1 << (bits_of(element) - 1)
    return ((codes.astype(np.int32) ^ half) - half).astype(F32)


def magnitudes(element):
    """Every finite value that is not negative, in order."""
    values = decode(np.arange(1 << bits_of(element), dtype=np.uint8), element)
    return np.unique(np.abs(values[np.isfinite(values)]))


def encode(values, element, rounding="nearest_even"):
    """The nearest codes, a byte each, saturating."""
    if rounding == "nearest_toward_zero":
        steps = magnitudes(element)
        is_tie = np.isin(np.abs(values), (steps[:-1] + steps[1:]) / 2)
        values = np.where(is_tie, np.nextafter(values, F32(0)), values)
    if element in FLOATS:
        largest = largest_of(element)
        return np.clip(values, -largest, largest).astype(FLOATS[element]).view(np.uint8)
    bits, least, greatest = INTEGERS[element]
    integers = np.clip(np.rint(values), least, greatest).astype(np.int32)
    return ((integers + 2 if element == "ternary" else integers) % (1 << bits)).astype(np.uint8)


def pack(codes, bits, packing="dense"):
    """Rows of bytes, lowest bits first."""
    if packing == "byte":
        return codes
    rows, columns = codes.shape
    if packing == "word":
        padded = np.pad(codes, ((0, 0), (0, -columns % 3))).astype("<u4")
        return (padded[:, 0::3] | padded[:, 1::3] << 6 | padded[:, 2::3] << 12).view(np.uint8)
    spread = (codes[:, :, None] >> np.arange(bits, dtype=np.uint8)) & 1
    return np.packbits(spread.reshape(rows, columns * bits), axis=1, bitorder="little")


def swizzle(scale, padding=0):
    """The bytes of a grid of 8-bit scales in the 128x4 layout."""
    tiles_down, tiles_across = -(-scale.shape[0] // 128), -(-scale.shape[1] // 4)
    r, c = np.indices(scale.shape)
    offset = (r // 128 * tiles_across + c // 4) * 512 + r % 32 * 16 + r % 128 // 32 * 4 + c % 4
    result = np.full(tiles_down * tiles_across * 512, padding, np.uint8)
    result[offset] = scale.view(np.uint8)
    return result


def count_blocks(shape, block):
    return tuple(1 if b is None else -(-n // b) for n, b in zip(shape, block, strict=True))


def expand(grid, block, shape):
    """Each element's entry of a grid."""
    r, c = (np.arange(n) // (b or max(n, 1)) for n, b in zip(shape, block, strict=True))
    return grid[r[:, None], c]


def _find_amax(x, block):
    down, across = count_blocks(x.shape, block)
    height, width = (b or n for n, b in zip(x.shape, block, strict=True))
    padded = np.zeros((down * height, across * width), F32)
    padded[: x.shape[0], : x.shape[1]] = np.abs(x)
    return padded.reshape(down, height, across, width).max(axis=(1, 3), initial=0)


def _power_of_two(values, direction):
    return np.exp2(direction(np.log2(values.astype(np.float64))))


def _find_scale(x, amax, recipe, global_scale):
    largest = largest_of(recipe.element)
    top = _power_of_two(largest, np.floor)
    match recipe.rule:
        case "absmax":
            return amax / largest
        case "plain":
            return np.where(amax == 0, 1, amax / largest)
        case "fp8":
            return np.maximum(amax / largest, F32(1e-12))
        case "deepseek" | "deepgemm":
            return np.maximum(amax, F32(1e-4)) / largest
        case "deepseek_pow2":
            return _power_of_two(np.maximum(amax, F32(1e-4)) / largest, np.ceil)
        case "floor":
            return _power_of_two(amax, np.floor) / top
        case "ceil":
            return _power_of_two(amax, np.ceil) / top
        case "even":
            half_step = (
                _power_of_two(amax, np.floor) * ml_dtypes.finfo(FLOATS[recipe.element]).eps / 2
            )
            return _power_of_two(amax + half_step, np.floor) / top
        case "rceil":
            return _power_of_two(amax / largest, np.ceil)
        case "nvfp4":
            return amax / largest / global_scale
        case "bitnet":
            return np.maximum(amax, F32(1e-5)) / largest
    assert recipe.rule == "mean"
    return np.full((1, 1), max(F32(np.abs(x).sum(dtype=np.float64) / max(x.size, 1)), F32(1e-5)))


class Quantized(NamedTuple):
    recipe: Recipe
    #: A byte each.
    codes: np.ndarray
    scale: np.ndarray
    global_scale: np.float32 | None = None

    @property
    def data(self):
        return pack(self.codes, bits_of(self.recipe.element))

    @property
    def total_scale(self):
        scale = expand(self.scale.astype(F32), self.recipe.block, self.codes.shape)
        return scale if self.global_scale is None else scale * self.global_scale

    def values(self, dtype=np.float64):
        with np.errstate(all="ignore"):
            return decode(self.codes, self.recipe.element).astype(dtype) * self.total_scale

    def on(self, machine, format):
        options = {"shape": self.codes.shape, "global_scale": self.global_scale}
        return machine.wrap(self.data, self.scale, format, **options)


@np.errstate(all="ignore")
def quantize(x, recipe, rounding="nearest_even", global_scale=None):
    recipe, x = PRESETS.get(recipe, recipe), x.astype(F32)
    amax = _find_amax(x, recipe.block)
    if recipe.rule == "nvfp4" and global_scale is None:
        whole = amax.max(initial=0, where=np.isfinite(amax))
        global_scale = max(whole / F32(2688), F32(2**-100))
    global_scale = None if global_scale is None else F32(global_scale)

    limits = ml_dtypes.finfo(SCALES[recipe.scale])
    scale = _find_scale(x, amax, recipe, global_scale)
    if recipe.rule in ("floor", "ceil", "even", "rceil"):
        scale = np.maximum(scale, 2.0**-127)
    scale = np.clip(scale, float(limits.smallest_subnormal), float(limits.max))
    scale = np.where(np.isfinite(amax), scale, np.nan).astype(SCALES[recipe.scale])
    result = Quantized(recipe, np.empty(x.shape, np.uint8), scale, global_scale)

    total = result.total_scale
    if recipe.rule == "bitnet" and recipe.scale in ("f32", "bf16"):
        scaled = x * expand(F32(127) / np.maximum(amax, F32(1e-5)), recipe.block, x.shape)
    elif recipe.rule in ("fp8", "deepgemm", "nvfp4"):
        scaled = x * (1 / total)
    else:
        scaled = x / total
    result.codes[...] = np.where(np.isnan(total), 0, encode(scaled, recipe.element, rounding))
    return result


def assert_same_floats(found, wanted):
    """Equal bits, but that any NaN will do for a NaN."""
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    found, wanted = found.astype(F32), wanted.astype(F32)
    np.testing.assert_array_equal(found, wanted)
    numbers = ~np.isnan(wanted)
    np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(wanted[numbers]))


def assert_quantized(machine, found, wanted, packing="dense"):
    """Compare a QTensor's bytes with those of a `Quantized`."""
    assert found.shape == wanted.codes.shape
    scale = machine.get(found.scale)
    if found.layout == "128x4":
        np.testing.assert_array_equal(scale.view(np.uint8), swizzle(wanted.scale), strict=True)
    else:
        assert_same_floats(scale, wanted.scale)
    data = pack(wanted.codes, bits_of(wanted.recipe.element), packing)
    np.testing.assert_array_equal(machine.get(found.data).view(np.uint8), data, strict=True)
    if wanted.global_scale is None:
        assert found.global_scale is None
    else:
        np.testing.assert_array_equal(machine.get(found.global_scale), wanted.global_scale)


def assert_product(found, a, w, on_tensor_cores=False):
    """Judge each element of a product, and then its Frobenius error."""
    a, w = a.astype(np.float64), w.astype(np.float64)
    exact, magnitude = a @ w.T, np.abs(a) @ np.abs(w).T
    assert found.shape == exact.shape
    # FP8 tensor cores keep 13 fraction bits.
    per_element, overall = (2**-10, 5e-4) if on_tensor_cores else (2**-18, 2**-18)
    limits = ml_dtypes.finfo(found.dtype)
    rounding = np.maximum(np.abs(exact) * float(limits.eps), float(limits.smallest_subnormal)) / 2
    error = np.abs(found.astype(np.float64) - exact)
    wrong = np.argwhere(~(error <= per_element * magnitude + rounding))
    assert not len(wrong), f"{len(wrong)} elements are wrong, the first at {wrong[0]}"
    # A few elements may all be near zero by chance.
    if exact.size >= 100:
        assert np.linalg.norm(error) <= overall * np.linalg.norm(exact) + np.linalg.norm(rounding)


def gaussian(rows, columns, seed=0, dtype=F32):
    """Random values whose size varies over the matrix, so that a misplaced scale shows."""
    random = np.random.default_rng([seed, rows, columns])
    sizes = np.exp2(random.uniform(-2, 2, count_blocks((rows, columns), (16, 16))))
    values = random.standard_normal((rows, columns)) * expand(sizes, (16, 16), (rows, columns))
    return values.astype(F32).astype(dtype)
