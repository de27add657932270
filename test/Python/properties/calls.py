"""One call of a case: its inputs, and what it must give."""

import itertools

import numpy as np

import oracle
import qgemm as qg
from oracle import F32

from .arrays import poisoned
from .judges import assert_near, assert_requantized
from .operands import WIDE, Operand, recipe_of


def _draw_counts(random, case, rows):
    """Some groups are empty, and some rows are often in none."""
    if case.form == "masked":
        return [
            random.choice([0, rows, *[random.randint(0, rows)] * 3]) for _ in range(case.groups)
        ]
    cuts = [random.randint(0, rows) for _ in range(case.groups)] + [0, rows, rows]
    return np.diff([0, *sorted(random.choices(cuts, k=case.groups))]).tolist()


class Call:
    def __init__(self, case, random, shape, rows, is_exact):
        (n, k), numbers = shape, np.random.default_rng(random.getrandbits(32))
        self.case, self.is_exact = case, is_exact
        is_small = is_exact or "accumulate" in case.options
        self._rows = (case.groups, rows) if case.form == "masked" else (rows,)
        self.a = case.a.fill(numbers, (*self._rows, k), is_small)
        has_two = case.epilogue and case.epilogue.gating == "two"
        shape = (case.groups, n, k) if case.is_grouped else (n, k)
        self.weights = [case.w.fill(numbers, shape, is_small) for _ in range(2 if has_two else 1)]
        self.arrays = case.epilogue and case.epilogue.fill(numbers, self._rows, n, case.groups)

        #: Each group's rows, and its expert.
        self._spans = [(np.s_[:], ...)]
        if case.is_grouped:
            self.counts = _draw_counts(random, case, rows)
            ends = itertools.pairwise(itertools.accumulate(self.counts, initial=0))
            self._spans = [
                (np.s_[g, : end - start] if case.form == "masked" else np.s_[start:end], g)
                for g, (start, end) in enumerate(ends)
            ]
        self.is_used = np.zeros(self._rows, bool)
        for span, _ in self._spans:
            self.is_used[span] = True
        for part in self.a.parts.values():
            if part.shape[:-1] == self._rows and part.shape[:-1] != (1,) * len(self._rows):
                has_own_row = part is self.a.parts["data"] or case.a.format.block[0] == 1
                part[~self.is_used & has_own_row] = poisoned((), part.dtype)
        self._predict(n)

    def _predict(self, n):
        a = self.a.values
        if format := self.case.options.get("quantize"):
            matrix = a.reshape(self.is_used.size, a.shape[-1])
            a = oracle.quantize(matrix, recipe_of(format)).values().reshape(a.shape)
        products = np.zeros((len(self.weights), *self._rows, n))
        self.magnitude = np.zeros((*self._rows, n))
        for span, group in self._spans:
            for product, w in zip(products, self.weights, strict=True):
                product[span] += a[span] @ w.values[group].T
            if not self.is_exact:
                self.magnitude[span] = abs(a[span]) @ abs(self.weights[0].values[group]).T
        self.wanted = products[0]
        if epilogue := self.case.epilogue:
            assert np.array_equal(products, products.astype(F32))
            steps = zip(epilogue.before + epilogue.after, self.arrays, strict=True)
            arrays = [step.array and self._spread(step, array) for step, array in steps]
            self.wanted = epilogue.apply(np, arrays, *products.astype(F32))

    def _spread(self, step, array):
        """Give each row its expert's entry."""
        if not step.array.startswith("expert") or self.case.form == "masked":
            return array.astype(F32)
        rows = np.zeros((*self._rows, array.shape[-1]), F32)
        for span, group in self._spans:
            rows[span] = array[group]
        return rows

    def drop_rows(self, count):
        """Leave out the first rows of a dense product."""
        parts = {name: part[count:] if part.ndim else part for name, part in self.a.parts.items()}
        self.a = Operand(parts, self.a.values[count:])
        self.wanted, self.magnitude, self.is_used = (
            each[count:] for each in (self.wanted, self.magnitude, self.is_used)
        )

    def place(self, placer):
        """Return the two operands, and the options that hold arrays."""
        case, options, self.out = self.case, {}, None
        weights = tuple(case.w.wrap(w, placer) for w in self.weights)
        if case.epilogue:
            arrays = [placer.put(array) for array in self.arrays]

            def epilogue(*products):
                value = case.epilogue.apply(qg, arrays, *products)
                return qg.quantize(value, **case.requantize) if case.requantize else value

            options["epilogue"] = epilogue
        if case.form == "masked":
            options["counts"] = placer.put(np.int32(self.counts))
        elif case.form == "ragged":
            options["offsets"] = placer.put(np.cumsum(self.counts, dtype=np.int32))
        if case.has_out:
            values = poisoned(self.wanted.shape, WIDE[case.options["out_dtype"]])
            # Column-major groups have kernels of their own.
            orders = ["transposed"] if case.is_grouped and case.groups % 3 == 0 else None
            self.out = placer.place(values, orders)
            options["out"] = self.out.array
        return case.a.wrap(self.a, placer), weights if len(weights) > 1 else weights[0], options

    def judge(self, machine, result):
        case = self.case
        if case.requantize:
            assert_requantized(machine, result, self.wanted, self.is_used, case.requantize)
            return
        self.found = found = self.out.read() if self.out else machine.get(result)
        assert (found.shape, found.dtype) == (self.wanted.shape, WIDE[case.options["out_dtype"]])
        rest = found[~self.is_used].view(np.uint8)
        assert (rest == (0xFF if self.out else 0)).all(), "a row in no group is wrong"
        bound = 0 if self.is_exact else _find_tolerance(case, machine) * self.magnitude
        assert_near(found, self.wanted, bound, self.is_used)


def _find_tolerance(case, machine):
    """The documented bounds, over the sum of the terms' magnitudes."""
    formats = [case.options.get("quantize", case.a.format), case.w.format]
    has_fp8 = any(getattr(format, "element", "") in ("e4m3", "e5m2") for format in formats)
    is_narrow = has_fp8 and not set(formats) & set(WIDE)
    tolerance = 2**-18 + 2**-9 * (machine.runs_gpu_code and is_narrow)
    if machine.runs_gpu_code:
        tolerance += 2**-8 * (("exact_decode" in case.options) + ("accumulate" in case.options))
    return tolerance
