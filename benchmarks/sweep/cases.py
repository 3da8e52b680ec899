"""What a family's benchmark rows are written with."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ops_core.dtypes import Array, DType, Shape, is_float


class Onnx:
    """One ONNX node on the case's inputs, followed by `constants`."""

    def __init__(self, op_type: str, *constants: Any, outputs: int = 1, **attributes: Any) -> None:
        self.op_type, self.constants, self.outputs = op_type, constants, outputs
        self.attributes = attributes


@dataclass
class Case:
    """A peer is a function of the library's module (`torch`, `jax`, `numpy`) and the inputs."""

    op: str
    inputs: Sequence[Array]
    args: dict[str, Any] = field(default_factory=dict)
    torch: Callable[..., Any] | None = None
    jax: Callable[..., Any] | None = None
    numpy: Callable[..., Any] | None = None
    onnx: Onnx | None = None
    note: str = ""


@dataclass
class Draw:
    """Seeded shapes and values. The largest tensor of a case should hold about `size` elements."""

    random: np.random.Generator
    size: int
    dtype: DType

    def __post_init__(self) -> None:
        # Apart from the shapes' numbers, so that one seed gives like shapes at every size.
        self.values = self.random.spawn(1)[0]

    def shape(self, rank: int, size: int | None = None) -> Shape:
        """Uneven extents whose product is near `size`."""
        left, extents = float(size or self.size), []
        for remaining in range(rank, 1, -1):
            extents.append(max(1, round(left ** (1 / remaining) * self.random.uniform(0.5, 2))))
            left /= extents[-1]
        return (*extents, max(1, round(left)))

    def tensor(self, shape: Sequence[int], low: float = -4, high: float = 4) -> Array:
        values = self.values.random(math.prod(shape), np.float32)
        values *= high - low
        values += low
        whole = values if is_float(self.dtype) else np.ceil(values)
        return whole.astype(self.dtype, copy=False).reshape(shape)

    def choice(self, *options: Any) -> Any:
        return options[self.random.integers(len(options))]


def takeable(draw: Draw, cases: Iterable[Case]) -> Iterator[Case]:
    """Without the gradients, if the dtype has none."""
    return (case for case in cases if is_float(draw.dtype) or not case.op.endswith("_bp"))
