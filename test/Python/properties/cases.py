"""What a random case compiles."""

from typing import NamedTuple

import qgemm as qg

from .epilogues import Epilogue
from .operands import WIDE, Kind, draw_format


def draw_size(random, most):
    """Tiles, blocks and their neighbours are likelier than other sizes."""
    if random.random() < 0.015:
        return 0
    unit = random.choice([1, 1, 1, 8, 16, 32, 64, 64, 128, 128])
    count = max(most // unit, 1)
    size = unit * random.randint(1, random.choice([count, count, count // 4 + 1, min(count, 3)]))
    return size + random.choice([0] * 8 + [-1, 1]) * (unit > 1)


def _draw_formats(random, heights):
    """Activations are often what a model would give these weights."""
    w = random.choice(list(WIDE)) if random.random() < 0.08 else draw_format(random)
    match random.choice(["wide", "wide", "wide", "alike", "alike", "int8", "e4m3", "any", "any"]):
        case "wide":
            return random.choice([*WIDE, "bf16", "bf16", "f16"]), w
        case "alike" if w not in WIDE and w.block[0] in heights:
            return w, w
        case "int8":
            w = draw_format(random, element=random.choice(["int8", "int4", "ternary", "e2m1"]))
            return draw_format(random, heights, "int8"), w
        case "e4m3":
            presets = random.choice([("fp8_1x128", "fp8_128x128")] * 3 + [("fp8_row", "fp8_row")])
            return tuple(map(qg.Format.preset, presets))
    return draw_format(random, heights), w


class Case(NamedTuple):
    #: `dense`, `ragged`, `masked` or `list`.
    form: str
    #: N and K, for each problem of a list.
    shapes: list
    a: Kind
    w: Kind
    #: The options of the call that hold no array.
    options: dict
    groups: int = 1
    epilogue: Epilogue | None = None
    #: The arguments of `qg.quantize`, if the epilogue ends in it.
    requantize: dict | None = None
    has_out: bool = False

    @property
    def is_grouped(self):
        return self.form in ("ragged", "masked")

    @property
    def can_be_exact(self):
        """Whether small integers give the same sums in any order."""
        rule = getattr(self.options.get("quantize"), "rule", "floor")
        return rule == "floor" and "accumulate" not in self.options

    @property
    def has_invariant_rows(self):
        """Whether a row must have the same bytes alone, and its operands can be cut out."""
        format = self.options.get("quantize", self.a.format)
        is_local = format in WIDE or (format.block[0] == 1 and format != "nvfp4")
        can_be_cut = self.form == "dense" and self.a.layout != "128x4" and not self.epilogue
        return "batch_invariant" in self.options and is_local and can_be_cut

    @staticmethod
    def draw(random, target):
        form = random.choice(["dense"] * 7 + ["ragged"] * 2 + ["masked"] * 2 + ["list"])
        is_grouped = form in ("ragged", "masked")
        heights = (1,) * 6 + ((None,) if is_grouped else (None, 128, 16))
        a_format, w_format = _draw_formats(random, heights)

        options = {}
        for name, value, odds in [("batch_invariant", True, 0.15), ("exact_decode", False, 0.15)]:
            if random.random() < odds:
                options[name] = value
        if "f16" in (a_format, w_format) and random.random() < 0.2:
            options["accumulate"] = "f16"
        # A group's scales cannot depend on the other groups' rows.
        is_local = a_format not in WIDE and a_format.block[0] == 1 and a_format != "nvfp4"
        if a_format not in WIDE and (is_local or not is_grouped) and random.random() < 0.15:
            options["quantize"], a_format = a_format, random.choice(list(WIDE))

        a, w = Kind.draw(random, a_format, not is_grouped), Kind.draw(random, w_format)
        if form == "masked" and a.layout == "128x4":
            a = a._replace(layout="m_major")
        if form == "list":
            # With one block in a row they read as bytes, which would make two formats of one.
            a, w = (k._replace(zero="bytes") if k.zero == "packed" else k for k in (a, w))
        if w_format not in WIDE and random.random() < 0.5:
            # Weights that are packed for one target work on any.
            others = [] if target.startswith("sm_") else ["generic", "simulate:sm_90a"]
            w = w._replace(prepacked=random.choice([target] * 12 + others))

        largest = (300, 400) if target == "reference" else (520, 1400)
        count = random.randint(1, 3) if form == "list" else 1
        shapes = [tuple(draw_size(random, most) for most in largest) for _ in range(count)]
        groups = random.choice([1, 2, 3, 4, 5, 37]) if is_grouped else 1
        if groups > 5:
            shapes = [(draw_size(random, 128), draw_size(random, 256))]
        return Case(form, shapes, a, w, options, groups)._draw_ending(random)

    def _draw_ending(self, random):
        case = self
        odds = 0.2 if "batch_invariant" in self.options else 0.6
        if self.form != "list" and self.can_be_exact and random.random() < odds:
            case = case._replace(epilogue=Epilogue.draw(random, self.is_grouped))
            if case.epilogue.gating in ("halves", "interleaved"):
                ((n, k),) = self.shapes
                case = case._replace(shapes=[(n + n % 2, k)])
            if random.random() < 0.45:
                return case._replace(requantize=_draw_requantize(random, self.form))
        options = self.options | {"out_dtype": random.choice([*WIDE, "f32", "bf16"])}
        return case._replace(options=options, has_out=self.form != "list" and random.random() < 0.7)


def _draw_requantize(random, form):
    is_grouped = form != "dense"
    format = draw_format(random, (1,) if is_grouped else (1,) * 8 + (128, None))
    layouts = ["row_major", "m_major"]
    if format.scale in ("e4m3", "e8m0") and format.block[0] == 1 and form != "masked":
        layouts.append("128x4")
    is_given = format == "nvfp4" and (is_grouped or random.random() < 0.7)
    return {
        "format": format,
        "scale_layout": random.choice(layouts),
        "rounding": random.choice(["nearest_even"] * 4 + ["nearest_toward_zero"]),
        "global_scale": 3.0 if is_given else None,
    }
