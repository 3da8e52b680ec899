"""A rule on one slice, traced into the formulas that the slice loop runs."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import BOOL, FLOAT64, INT64, DType, widened
from ops_core.kernels.lanes.expr import Expr, cast, lane_numbers, select
from ops_core.kernels.lanes.formula import Formula, parameter
from ops_core.kernels.slices.merging import larger

LAST_ATTEMPT = 7


class Slice:
    """What a rule does with its slice. All totals are taken in one pass, and then comes the map.

    Where a total would need another one first, such as the greatest element to subtract, the rule
    starts from a `guess`, and asks to `revise` it only for a slice whose totals show the need.
    """

    def __init__(self, dtype: DType, is_short: bool) -> None:
        self.dtype = dtype
        self.is_short = is_short  # then another pass costs little
        self.first_guesses: list[float] = []
        self.guesses: list[Expr] = []
        self.revisions: dict[int, Expr] = {}
        self.peaks: dict[int, Expr] = {}
        self.doubt = cast(False, BOOL)
        # Each list pairs the parameter that a later stage sees with the value that it stands for.
        self.sums: list[tuple[Expr, Expr]] = []
        self.maxima: list[tuple[Expr, Expr]] = []
        self.kept: list[tuple[Expr, Expr]] = []
        self.held: list[tuple[Expr, Expr]] = []
        self.reported: list[tuple[Expr, Expr]] = []

    def guess(self, first: float) -> Expr:
        self.first_guesses.append(first)
        self.guesses.append(parameter(self.dtype))
        return self.guesses[-1]

    def revise(self, guess: Expr, condition: Expr, better: Expr) -> None:
        """Where the condition holds, take the totals again. The last such call wins."""
        self.doubt |= condition
        so_far = self.revisions.get(guess.serial, guess)
        self.revisions[guess.serial] = select(condition, better, so_far)

    def peak(self, term: Expr) -> Expr:
        """The greatest of a term, from a pass before the totals. Only for a short slice."""
        guess = self.guess(0)
        self.peaks[guess.serial] = term
        return guess

    def sum(self, term: Expr) -> Expr:
        return self._stand_in(self.sums, term)

    def max(self, term: Expr) -> Expr:
        """May miss a NaN, which a sum beside it does not."""
        return self._stand_in(self.maxima, term)

    def keep(self, term: Expr) -> Expr:
        """An element's value from the first pass, for the map, where it is dear to compute."""
        return self._stand_in(self.kept, term)

    def hold(self, value: Expr) -> Expr:
        """A value made of totals, guesses and numbers, for the map, which sees none of those."""
        return self._stand_in(self.held, value)

    def report(self, value: Expr) -> Expr:
        """Hold a value, and give it as a result of its own too, with one element a slice."""
        return self._stand_in(self.reported, value)

    def _stand_in(self, pairs: list[tuple[Expr, Expr]], value: Expr) -> Expr:
        pairs.append((parameter(self.dtype), cast(value, self.dtype)))
        return pairs[-1][0]


# (slice, *elements, *numbers as float64) -> the element of the result, or None if it only reports
SliceRule = Callable[..., Expr | None]


class Program(NamedTuple):
    first_guesses: tuple[float, ...]
    sum_count: int  # the sums come before the maxima
    peaks: Formula  # (guesses, elements) -> the terms whose maxima are the first guesses
    start: Formula  # (any vector) -> the totals of no elements
    add: Formula  # (totals, guesses, elements, count of lanes) -> totals
    merge: Formula  # (totals, totals) -> totals
    keep: Formula  # (guesses, elements) -> kept
    doubt: Formula  # (totals, guesses, numbers) -> whether to take the totals again
    revise: Formula  # (totals, guesses, numbers) -> guesses
    settle: Formula  # (totals, guesses, numbers) -> reported, then held
    report_count: int
    finish: Formula  # (reported and held, kept, elements) -> the result, if there is one

    @property
    def field_counts(self) -> tuple[int, ...]:
        """Of the guesses, the totals, the settled values and the kept ones."""
        return tuple(
            len(stage.results) for stage in (self.revise, self.add, self.settle, self.keep)
        )


@functools.cache
def program_of(
    rule: SliceRule, dtypes: tuple[DType, ...], number_count: int, is_short: bool = False
) -> Program:
    """The result has the first operand's dtype, and arithmetic is done in that, widened."""
    traced = Slice(widened(dtypes[0]), is_short)
    elements = [parameter(dtype) for dtype in dtypes]
    numbers = [parameter(FLOAT64) for _ in range(number_count)]
    result = rule(traced, *(cast(x, traced.dtype) for x in elements), *numbers)

    totals, terms = _unzipped(traced.sums + traced.maxima)
    kept, kept_values = _unzipped(traced.kept)
    held, held_values = _unzipped(traced.reported + traced.held)
    neutral = [0.0] * len(traced.sums) + [-float("inf")] * len(traced.maxima)

    def merged(others: list[Expr]) -> list[Expr]:
        return [
            total + other if place < len(traced.sums) else larger(total, other)
            for place, (total, other) in enumerate(zip(totals, others, strict=True))
        ]

    count = parameter(INT64)
    inside = lane_numbers() < cast(count, lane_numbers().dtype)
    masked = [select(inside, term, fill) for term, fill in zip(terms, neutral, strict=True)]
    others = [parameter(traced.dtype) for _ in totals]
    guesses, known = traced.guesses, [*totals, *traced.guesses, *numbers]
    return Program(
        first_guesses=tuple(map(float, traced.first_guesses)),
        sum_count=len(traced.sums),
        peaks=Formula.of([*guesses, *elements], [traced.peaks.get(g.serial, g) for g in guesses]),
        start=Formula.of([parameter(traced.dtype)], [cast(n, traced.dtype) for n in neutral]),
        add=Formula.of([*totals, *guesses, *elements, count], merged(masked)),
        merge=Formula.of([*totals, *others], merged(others)),
        keep=Formula.of([*guesses, *elements], kept_values),
        doubt=Formula.of(known, [traced.doubt]),
        revise=Formula.of(known, [traced.revisions.get(g.serial, g) for g in guesses]),
        settle=Formula.of(known, held_values),
        report_count=len(traced.reported),
        finish=Formula.of(
            [*held, *kept, *elements],
            [] if result is None else [cast(result, dtypes[0])],
        ),
    )


def _unzipped(pairs: list[tuple[Expr, Expr]]) -> tuple[list[Expr], list[Expr]]:
    return [first for first, _ in pairs], [second for _, second in pairs]
