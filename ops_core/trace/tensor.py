"""`Tensor`: a view of a buffer that is yet to be computed, with the way it came about."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np

from ops_core.dtypes import Array, DType, Shape, Spec
from ops_core.errors import InvalidCallError
from ops_core.literals import rounded
from ops_core.trace.nodes import Buffer, View

if TYPE_CHECKING:
    from ops_core.trace.autodiff import Origin

KeyPart = int | slice | EllipsisType | None
Key = KeyPart | tuple[KeyPart, ...]
Axes = int | Iterable[int] | None
MAX_LISTED_INTEGERS = 65536


def _binary(rule: Any, reflected: bool = False) -> Callable[[Tensor, Tensor | float], Tensor]:
    def method(self: Tensor, other: Tensor | float) -> Tensor:
        return elementwise.apply(rule, *((other, self) if reflected else (self, other)))

    return method


class Tensor:
    """Reads like a NumPy array. Views cost nothing; operators broadcast and promote.

    `/` on two integer tensors truncates. In reductions, `axes=None` is all axes and `()` is none.
    """

    __slots__ = ("dtype", "origin", "place", "shape", "view")

    def __init__(self, view: View, origin: Origin | None = None, place: int = 0) -> None:
        self.view = view
        self.dtype: DType = view.dtype
        self.shape: Shape = view.shape
        self.origin = origin
        self.place = place  # among the origin's outputs

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, {list(self.shape)})"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def spec(self) -> Spec:
        return Spec(self.dtype, self.shape)

    @property
    def is_constant(self) -> bool:
        """Whether it depends on no input, so that a graph computes what follows from it once."""
        return not self.view.buffer.sources

    def value(self) -> Array:
        """The data, computed now, for a shape that depends on it. Never write to it.

        The plan then holds only for the same values of the inputs behind this tensor.
        """
        return recording.current_trace().evaluate(self.view)

    def ints(self) -> tuple[int, ...]:
        """`value` as a flat tuple, for a tensor of axes or extents."""
        if self.size > MAX_LISTED_INTEGERS:
            raise InvalidCallError(
                f"A tensor of axes or extents has {self.size} elements, but at most "
                f"{MAX_LISTED_INTEGERS} are allowed."
            )
        return tuple(self.value().reshape(-1).tolist())

    def astype(self, dtype: DType) -> Tensor:
        return self if dtype == self.dtype else elementwise.convert(self, dtype)

    def dense(self) -> Tensor:
        return self if self.view.is_dense else elementwise.copy(self)

    def reshape(self, shape: Sequence[int]) -> Tensor:
        return views.reshape(self, tuple(shape))

    def transpose(self, order: Sequence[int]) -> Tensor:
        return views.transpose(self, tuple(order))

    def moveaxis(self, source: int, destination: int) -> Tensor:
        order = list(range(self.ndim))
        order.insert(destination % self.ndim, order.pop(source))
        return self.transpose(order)

    def broadcast_to(self, shape: Sequence[int]) -> Tensor:
        return views.broadcast_to(self, tuple(shape))

    def __getitem__(self, key: Key) -> Tensor:
        return views.subscript(self, key)

    def sum(self, axes: Axes = None, keep_dims: bool = False, dtype: DType | None = None) -> Tensor:
        return reductions.reduce("sum", self, axes, keep_dims, dtype)

    def mean(
        self, axes: Axes = None, keep_dims: bool = False, dtype: DType | None = None
    ) -> Tensor:
        return reductions.reduce("mean", self, axes, keep_dims, dtype)

    def prod(self, axes: Axes = None, keep_dims: bool = False) -> Tensor:
        return reductions.reduce("prod", self, axes, keep_dims)

    def max(self, axes: Axes = None, keep_dims: bool = False) -> Tensor:
        return reductions.reduce("max", self, axes, keep_dims)

    def min(self, axes: Axes = None, keep_dims: bool = False) -> Tensor:
        return reductions.reduce("min", self, axes, keep_dims)

    def any(self, axes: Axes = None, keep_dims: bool = False) -> Tensor:
        return reductions.reduce("any", self, axes, keep_dims)

    def all(self, axes: Axes = None, keep_dims: bool = False) -> Tensor:
        return reductions.reduce("all", self, axes, keep_dims)

    __add__, __radd__ = _binary(operator.add), _binary(operator.add, reflected=True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, reflected=True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, reflected=True)
    __truediv__ = _binary(operator.truediv)
    __rtruediv__ = _binary(operator.truediv, reflected=True)
    __and__, __or__ = _binary(operator.and_), _binary(operator.or_)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Tensor:
        return elementwise.apply(operator.neg, self)

    def __invert__(self) -> Tensor:
        return elementwise.apply(operator.invert, self)

    def __abs__(self) -> Tensor:
        return elementwise.apply(abs, self)

    def __bool__(self) -> bool:
        raise TypeError("A tensor has no truth value: test it with `is None`, or use `require`.")


def constant(values: Any, dtype: DType | None = None) -> Tensor:
    """A known array. It lives as long as the plan, so build large ones with ops instead."""
    array = np.require(rounded(values, dtype), requirements=["C", "A"])
    return Tensor(Buffer(Spec(array.dtype, array.shape), value=array).whole())


def full(shape: Sequence[int], value: float, dtype: DType) -> Tensor:
    return constant(value, dtype).broadcast_to(shape)


from ops_core.trace import elementwise, recording, reductions, views  # noqa: E402
