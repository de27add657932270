"""Random formats, and random matrices in them."""

from typing import NamedTuple

import numpy as np

import oracle
import qgemm as qg
from oracle import BF16, F32

WIDE = {"f32": F32, "bf16": BF16, "f16": np.float16}
_ELEMENTS = [*oracle.FLOATS, *oracle.INTEGERS, "e4m3", "e4m3", "e2m1", "int4", "int8"]
_WIDTHS = [16, 32, 32, 64, 128, 128, 128, 256, None, None, 8, 24, 48, 100]


def draw_format(random, heights=(1, 1, 1, 1, 128, None, 16, 48), element=None):
    """One that has the rule `floor`, unless it is a preset."""
    presets = [name for name, each in oracle.PRESETS.items() if each.block[0] in heights]
    if random.random() < 0.5 and not element:
        return qg.Format.preset(random.choice(presets))
    element = element or random.choice(_ELEMENTS)
    packings = {8: [], 6: ["byte", "word"]}.get(oracle.bits_of(element), ["byte"])
    return qg.Format(
        element,
        (random.choice(heights), random.choice(_WIDTHS)),
        random.choice([*oracle.SCALES, "f32"]),
        rule="floor",
        packing=random.choice(["dense", "dense", "dense", *packings]),
    )


def recipe_of(format):
    return oracle.Recipe(format.element, format.block, format.scale, format.rule)


def _draw_numbers(numbers, shape, is_exact, spread):
    """Exact ones are so small that sums of their products are the same in any order."""
    if is_exact:
        return numbers.integers(-3, 4, shape).astype(F32)
    return (numbers.standard_normal(shape) * spread).astype(F32)


class Operand(NamedTuple):
    """The arguments of a `QTensor` on the host, and the values that they stand for."""

    parts: dict
    values: np.ndarray


class Kind(NamedTuple):
    """What a kernel knows of an operand."""

    #: A `Format`, or the name of a wide type.
    format: object
    layout: str = "row_major"
    #: A number, `bytes`, `packed`, or None.
    zero: object = None
    has_global_scale: bool = False
    origin: tuple = (0, 0)
    #: The target that it is prepacked for.
    prepacked: str | None = None

    @staticmethod
    def draw(random, format, may_shard_rows=True):
        if format in WIDE:
            return Kind(format)
        layouts = ["row_major", "row_major", "m_major"]
        layouts += ["128x4"] * 2 * (format.scale in ("e4m3", "e8m0") and format.block[0] == 1)
        zeros = {"int4": [8, 3, "bytes", "packed"], "int8": [-5, "bytes"]}.get(format.element, [])
        origin = [
            random.choice([size // 2, 16 % size, random.randrange(size)])
            if size and random.random() < 0.12
            else 0
            for size in format.block
        ]
        return Kind(
            format,
            random.choice(layouts),
            random.choice([None] * (len(zeros) + 1) + zeros),
            format == "nvfp4" or random.random() < 0.15,
            (origin[0] * may_shard_rows, origin[1]),
        )

    def __repr__(self):
        defaults = self._field_defaults
        rest = [f"{name}={v}" for name, v in self._asdict().items() if v != defaults.get(name, v)]
        return " ".join([str(self.format), *rest])

    def fill(self, numbers, shape, is_exact):
        """Return a random matrix, or a stack of them."""
        if len(shape) == 3:
            each = [self.fill(numbers, shape[1:], is_exact) for _ in range(shape[0])]
            parts = {name: np.stack([e.parts[name] for e in each]) for name in each[0].parts}
            return Operand(parts, np.stack([e.values for e in each]))
        if self.format in WIDE:
            data = _draw_numbers(numbers, shape, is_exact, 1).astype(WIDE[self.format])
            return Operand({"data": data}, data.astype(np.float64))
        return self._fill_quantized(numbers, shape, is_exact)

    def _fill_quantized(self, numbers, shape, is_exact):
        format, (top, left) = self.format, self.origin
        element, whole = format.element, (shape[0] + top, shape[1] + left)
        grid = oracle.count_blocks(whole, format.block)

        def expand(entries):
            return oracle.expand(entries.astype(np.float64), format.block, whole)[top:, left:]

        def draw_scales(shape, dtype):
            powers = numbers.integers(-2, 1, shape) if is_exact else numbers.uniform(-5, 0, shape)
            return np.array(np.exp2(powers), F32).astype(dtype)

        parts, zeros = {}, self.zero or 0
        if isinstance(self.zero, str):
            entries = numbers.integers(*((0, 16) if element == "int4" else (-128, 128)), grid)
            parts["zero"] = entries.astype(np.uint8 if element == "int4" else np.int8)
            if self.zero == "packed":
                parts["zero"] = oracle.pack(parts["zero"], 4)
            zeros = expand(entries)
        wanted = _draw_numbers(numbers, shape, is_exact, oracle.largest_of(element) / 3) + zeros
        if element == "int4" and self.zero is not None:
            decoded = codes = np.clip(np.rint(wanted), 0, 15).astype(np.uint8)
        else:
            codes = oracle.encode(wanted.astype(F32), element)
            decoded = oracle.decode(codes, element)
        parts["data"] = oracle.pack(codes, oracle.bits_of(element), format.packing)

        scale = draw_scales(grid, oracle.SCALES[format.scale])
        values = (decoded.astype(np.float64) - zeros) * expand(scale)
        parts["scale"] = oracle.swizzle(scale, 0xFF) if self.layout == "128x4" else scale
        if self.has_global_scale:
            parts["global_scale"] = draw_scales((), F32)
            values = values * parts["global_scale"]
        return Operand(parts, values)

    def wrap(self, operand, placer):
        """Return what qgemm takes."""
        parts = dict(operand.parts)
        if self.format in WIDE:
            return placer.put(parts["data"])
        if self.format.element == "int8" and parts.get("zero", self.zero) is not None:
            parts["data"] = parts["data"].view(np.int8)
        is_m_major = self.layout == "m_major"
        scale = parts.pop("scale")
        scale = placer.put(scale.swapaxes(-1, -2) if is_m_major else scale)
        tensor = qg.QTensor(
            **{"zero": self.zero} | {name: placer.put(part) for name, part in parts.items()},
            scale=scale.swapaxes(-1, -2) if is_m_major else scale,
            format=self.format,
            shape=operand.values.shape,
            layout=self.layout,
            origin=self.origin,
        )
        return qg.prepack(tensor, target=self.prepacked) if self.prepacked else tensor
