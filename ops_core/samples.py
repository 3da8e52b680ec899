"""An op's declared calls as arrays of one dtype, for the generic tests and for `ndops warm`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ops_core.calls import infer
from ops_core.declare.binding import typed_inputs
from ops_core.declare.op import Op
from ops_core.dtypes import FLOAT64, Array, DType


class DrawnCall(NamedTuple):
    inputs: list[Array | None]
    args: dict[str, Any]

    def astype(self, dtype: DType) -> DrawnCall:
        """With the float64 inputs in `dtype`. Typed inputs, indices and masks stay as they are."""
        inputs = [x if x is None or x.dtype != FLOAT64 else x.astype(dtype) for x in self.inputs]
        return DrawnCall(inputs, self.args)


def example_calls(op: Op) -> list[DrawnCall]:
    return [_typed(op, list(example.inputs), example.args) for example in op.examples]


def sample_calls(op: Op) -> list[DrawnCall]:
    """A `_bp` op without samples of its own takes those of its forward op."""
    return list(_samples(op, np.random.default_rng(0)))


def _samples(op: Op, random: np.random.Generator) -> Iterator[DrawnCall]:
    for sample in op.samples:
        yield _typed(op, sample.drawn(random), sample.args)
    if op.forward and not op.samples:
        for inputs, args in _samples(op.forward, random):
            ((_, _, shape),) = infer(op.forward, inputs, args)
            assert shape is not None
            yield DrawnCall([*inputs, np.asarray(random.uniform(-2, 2, shape))], args)


def _typed(op: Op, inputs: list[Any], args: dict[str, Any]) -> DrawnCall:
    items, layout = op.arrange(inputs, op.args_model.parse(op.name, args, {}))
    arrays = iter(typed_inputs(op, items, layout))
    return DrawnCall([None if given is None else next(arrays) for given in inputs], args)
