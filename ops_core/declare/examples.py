"""Calls that a declaration carries, for its descriptor, its tests and `ndops warm`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ops_core.dtypes import Array


class Example:
    """A call and its outputs, as bare numbers, nested lists or arrays, right to 7 digits."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], /, **args: Any) -> None:
        self.inputs, self.outputs, self.args = inputs, outputs, args


class Sample:
    """A larger call with no stated outputs. A tuple is the shape of random values.

    Those lie between `low` and `high`; anything else is an input as it stands. Between them, an
    op's samples reach each of its kernels, since those are the ones that `ndops warm` compiles.
    """

    def __init__(
        self, inputs: Sequence[Any], /, *, low: float = -2.0, high: float = 2.0, **args: Any
    ) -> None:
        self.inputs, self.args = inputs, args
        self.low, self.high = low, high

    def drawn(self, random: np.random.Generator) -> list[Array | Any]:
        return [
            random.uniform(self.low, self.high, given) if isinstance(given, tuple) else given
            for given in self.inputs
        ]
