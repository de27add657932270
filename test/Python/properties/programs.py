"""Random IR, for what Python never writes: any layout, several levels of scales, dynamic sizes.

`qgemm-run` seeds the arguments, and checks the results against the reference.
"""

import math
import subprocess
from random import Random
from typing import NamedTuple

import qgemm as qg
from machine import find_tool

from . import schedules
from .cases import draw_size
from .trial import assemble

_INTEGERS = {"i2": 2, "i4": 4, "i8": 8}
_NARROW = {"f4E2M1FN": 4, "f6E2M3FN": 6, "f6E3M2FN": 6, "f8E4M3FN": 8, "f8E5M2": 8, "f8E5M2FNUZ": 8}
_WIDE = {"f16": 16, "bf16": 16, "f32": 32}
_BITS = _INTEGERS | _NARROW | _WIDE | {"f8E8M0FNU": 8}
_SCALES = [*_WIDE, "f32", "f8E4M3FN", "f8E8M0FNU"]


class Size(NamedTuple):
    """`ceil(base / divisor) * factor`, where the base is a number or a dynamic size's name."""

    base: int | str
    divisor: int = 1
    factor: int = 1

    def scale(self, factor=1, divisor=1):
        """Return None if `qgemm.dims` could not say it."""
        if isinstance(self.base, int):
            return Size(-(-self.base * factor // divisor))
        common = math.gcd(self.factor * factor, divisor)
        factor, divisor = self.factor * factor // common, divisor // common
        return Size(self.base, self.divisor * divisor, factor) if 1 in (factor, divisor) else None


def _spell_type(shape, element):
    sizes = ["?" if isinstance(size.base, str) else size.base for size in shape]
    return f"tensor<{sizes[0]}x{sizes[1]}x{element}>"


def _draw_layout(random, shape, bits):
    """Return its text, and the shape of its storage."""
    leading, others = [], []
    for axis, size in zip("rc", shape, strict=True):
        step = 1
        for radix in random.choices([2, 3, 4, 8, 16, 32], k=random.choice([0, 0, 1, 1, 2])):
            others.append((f"{axis}/{step} mod {radix}", radix))
            step *= radix
        leading.append((f"{axis}/{step}", size.scale(divisor=step)))
    if random.random() < 0.3:
        leading.reverse()
    random.shuffle(others)
    digits = [text for text, _ in others]
    digits.insert(random.choice([0, 0, 0, len(digits)]), leading[1][0])
    text = f"[{', '.join([leading[0][0], *digits])}]"
    columns = leading[1][1].scale(math.prod(radix for _, radix in others))
    if bits < 8 and random.random() < 0.2:
        count, word = random.choice([(1, 8), (32 // bits, 32), (3, 32)])
        text += f", {count} per {word}"
        columns = columns.scale(divisor=count)
        columns = columns and columns.scale(word // 8)
    elif bits < 8:
        columns = columns.scale(bits, 8)
    if not columns:
        return _draw_layout(random, shape, bits)
    return f"#qgemm.layout<(r, c) -> {text}>", (leading[0][1], columns)


class Writer:
    def __init__(self, random):
        self._random, self.arguments, self.lines = random, [], []

    def emit(self, text):
        self.lines.append(f"%{len(self.lines)} = {text}")
        return f"%{len(self.lines) - 1}"

    def argument(self, shape, element):
        names = [f'"{b}/{d}*{f}"' if isinstance(b, str) else '""' for b, d, f in shape]
        value = f"%arg{len(self.arguments)} : {_spell_type(shape, element)}"
        self.arguments.append(f"{value} {{qgemm.dims = [{', '.join(names)}]}}")
        return value

    def _measure(self, size):
        value = self.argument((Size(size.base), Size(0)), "f32").partition(" : ")
        first = self.emit("arith.constant 0 : index")
        length = self.emit(f"tensor.dim {value[0]}, {first} : {value[2]}")
        extra, by = (self.emit(f"arith.constant {size.divisor - n} : index") for n in (1, 0))
        return self.emit(
            f"arith.divui {self.emit(f'arith.addi {length}, {extra} : index')}, {by} : index"
        )

    def matrix(self, shape, element):
        """An argument, in a random layout."""
        bits = _BITS[element]
        if bits >= 8 and self._random.random() < 0.55:
            return self.argument(shape, element)
        layout, stored = _draw_layout(self._random, shape, bits)
        sizes = ", ".join(self._measure(size) for size in shape if isinstance(size.base, str))
        source, result = (
            self.argument(stored, "i8" if bits < 8 else element),
            _spell_type(shape, element),
        )
        text = f"qgemm.unpack {source} as {layout} {sizes and f'sizes({sizes})'} -> {result}"
        return f"{self.emit(text)} : {result}"

    def clause(self, shape, element):
        random, parts = self._random, []
        origin = [
            random.choice([0] * 6 + [16, 64, 5]) if isinstance(size.base, int) else 0
            for size in shape
        ]

        def grid(element):
            block = (
                random.choice([1, 1, 1, 0, 16, 128]),
                random.choice([0, 0, 16, 32, 64, 128, 128, 20]),
            )
            sizes = [
                (Size(size.base + start) if start else size).scale(divisor=step)
                if step
                else Size(1)
                for size, start, step in zip(shape, origin, block, strict=True)
            ]
            return f"{self.matrix(sizes, element)} per {block[0] or '*'}x{block[1] or '*'}"

        if element in _INTEGERS:
            encoding = random.choice(["signed", "unsigned", *["ternary"] * (element == "i2")])
            parts.append(f"as {encoding}")
            if encoding != "ternary" and random.random() < 0.4:
                has_grid = random.random() < 0.6
                parts.append(f"zero {grid(element) if has_grid else random.randint(-9, 9)}")
        levels = random.choice([0, 0, 0, 1] if element in _WIDE else [0, 1, 1, 1, 2, 3])
        parts += [f"scale {grid(random.choice(_SCALES))}" for _ in range(levels)]
        return " ".join(parts + [f"origin {origin}"] * (any(origin) and " per " in " ".join(parts)))


def _write_function(random, m, n, k):
    writer = Writer(random)
    elements = [*_INTEGERS, *_NARROW, *_WIDE, "f8E4M3FN", "i8"]
    lhs = random.choice(elements)
    rhs = random.choice([lhs, *random.choices(elements, k=2)])
    a, w = (
        f"{writer.matrix(shape, element)} {writer.clause(shape, element)}"
        for shape, element in [((m, k), lhs), ((n, k), rhs)]
    )
    wide = random.choice(["f32", "f32", "bf16"])
    value = writer.emit(f"qgemm.matmul lhs({a}) rhs({w}) into {writer.argument((m, n), wide)}")
    result = _spell_type((m, n), wide)
    if random.random() < 0.3:
        layout, stored = _draw_layout(random, (m, n), _BITS[wide])
        packed = _spell_type(stored, wide)
        value, result = (
            writer.emit(f"qgemm.pack {value} : {result} as {layout} -> {packed}"),
            packed,
        )
    body = "\n  ".join([*writer.lines, f"return {value} : {result}"])
    return f"func.func @f({', '.join(writer.arguments)}) -> {result} {{\n  {body}\n}}\n"


class ProgramTrial:
    def __init__(self, target, seed):
        mode, _, machine = target.rpartition(":")
        random = self._random = Random(f"{machine} {seed}")
        sizes = {
            name: draw_size(random, most) for name, most in zip("MNK", (200, 200, 600), strict=True)
        }
        dynamic = [name for name in sizes if random.random() < (0.8 if name == "M" else 0.3)]
        shapes = [Size(name if name in dynamic else size) for name, size in sizes.items()]
        self._target, self.source = target, _write_function(random, *shapes)
        self._flags = [f"--dim={name}={sizes[name]}" for name in dynamic]
        self._flags += ["--check", "--threads=2", f"--target={machine}"]
        self._flags += [f"--{mode}"] * bool(mode)
        self.schedule = ""

    def __str__(self):
        command = f"qgemm-run - {' '.join(self._flags)} --schedule={self.schedule}"
        return f"{command} <<END\n{self.source}END".replace("\n", "\n  ")

    def call(self, *flags):
        """Return what `qgemm-run` prints, under the schedule that was chosen last."""
        command = [find_tool("qgemm-run"), "-", *self._flags, f"--schedule={self.schedule}"]
        result = subprocess.run(
            [*command, *flags], input=self.source, capture_output=True, text=True
        )
        if result.returncode == 2:
            raise qg.Error(result.stderr)
        assert result.returncode == 0, f"status {result.returncode}: {result.stdout}{result.stderr}"
        return result.stdout

    def choose_schedule(self, flags=(), note=lambda text: None):
        """Run and check the product under a random schedule or none, and return what is printed."""
        printed = []

        def check(schedule):
            self.schedule = schedule or ""
            note(str(self))
            printed.append(self.call(*flags))

        if self._target != "reference" and self._random.random() < 0.7:
            schedules.find_legal(self._random, self._target, check)
        else:
            check(None)
        return printed[-1]

    def run(self, note):
        self.choose_schedule(note=note)
        assemble(self.source, self._target, self.schedule)
