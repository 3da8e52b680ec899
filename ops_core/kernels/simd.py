"""What a kernel's body can call, beyond Numba's Python and the `lanewise` functions.

These are declarations; `compiler.intrinsics` gives them their code. A vector has `LANES` elements
and Python's arithmetic, comparison and bit operators. Indices are flat, whatever the array's rank,
and never wrap. float16 and bfloat16 arrays are read as float32 and rounded when written; they can
be reached only through these functions.
"""

from collections.abc import Callable
from typing import Any, cast

from ops_core.dtypes import Array

Vector = Any
Scalar = Any
Reference = tuple[int, int]  # how a kernel sees an `Opaque` tuple


class Device:
    def __init__(self, function: Callable[..., Any], inline: bool) -> None:
        self.function = function
        self.inline = inline


def device[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper of kernels, compiled by Numba and inlined where it is called."""
    return cast(Function, Device(function, inline=True))


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """As `device`, for a helper that is large or rarely reached: it is not forced inline."""
    return cast(Function, Device(function, inline=False))


def get(array: Array, index: int) -> Scalar:
    """One element."""


def put(array: Array, index: int, value: Scalar) -> None:
    """Write one element, converted to the array's dtype."""


def load(array: Array, index: int, count: int = ..., fill: Scalar = 0) -> Vector:
    """A vector from `index` on. Lanes from `count` on are not read, and hold `fill`.

    `count` may be any integer, or a bool vector that names the lanes to read.
    """


def store(array: Array, index: int, value: Vector, count: int = ...) -> None:
    """Write a vector, or its lanes below `count` (or in that mask), in the array's dtype."""


def stream(array: Array, index: int, value: Vector) -> None:
    """`store` past the caches, at an address aligned to the vector. End with `fence`."""


def fence() -> None:
    """Order this thread's earlier writes, streamed ones too, before its later ones."""


def load_strided(array: Array, index: int, step: int, count: int) -> Vector:
    """Up to `count` (at least 1) elements, `step` apart. The nearer they lie, the quicker."""


def gather(array: Array, base: int, offsets: Vector, count: int = ...) -> Vector:
    """The elements at `base + offsets`; 0 in lanes from `count` on, or outside that mask."""


def load_each(
    arrays: tuple[Array, ...], origins: Array, steps: Array, index: int, count: int
) -> Any:
    """`load_strided` of each array k at `origins[k] + index * steps[k]`, in its stored dtype."""


def rows_at(arrays: tuple[Array, ...], origins: Array, steps: Array, lanes: int) -> Any:
    """Each array k or, if `steps[k]` is 0, `lanes` (a constant) copies of that at `origins[k]`.

    So a broadcast is read as a dense row is, with no branch. The copies last until the next call.
    """


def store_each(
    arrays: tuple[Array, ...], index: int, values: Any, count: int, streams: bool
) -> None:
    """`store` of each value in its array, or with `streams`, `stream` of whole vectors."""


def load_burst(arrays: tuple[Array, ...], origins: Array, lanes: int) -> Any:
    """From each array k at `origins[k]`, a vector of `lanes` (a constant), in its stored dtype.

    So narrow elements fill a register. It suits only formulas that treat every lane alike.
    """


def vectors_of(bursts: Any) -> Any:
    """For each `LANES` lanes of a tuple of such vectors, a tuple of ordinary ones."""


def store_burst(arrays: tuple[Array, ...], index: int, values: Any, streams: bool) -> None:
    """`store_each` of whole vectors, of any number of lanes."""


def load_rows(array: Array, index: int, pitch: int, rows: int = ..., count: int = ...) -> Any:
    """A tuple of `LANES` vectors, `pitch` apart. From `rows` on, they repeat the last one."""


def store_rows(
    array: Array, index: int, pitch: int, values: Any, rows: int = ..., count: int = ...
) -> None:
    """`store` of the first `rows` of a tuple of vectors, `pitch` apart."""


def load_scattered(array: Array, index: int, offsets: Array, count: int = ...) -> Any:
    """A tuple of `LANES` vectors, the k-th from `index + offsets[k]` on."""


def store_scattered(
    array: Array, index: int, offsets: Array, values: Any, count: int = ...
) -> None:
    """`store` of the k-th of a tuple of vectors at `index + offsets[k]`."""


def permute(vector: Vector, lanes: Vector) -> Vector:
    """`shuffle` by lane numbers known at run time, for integers of a width in `PERMUTES`.

    It takes floats too, on any processor, and a tuple of vectors has each one permuted.
    """


def array_among(arrays: Reference, place: int, model: Array) -> Any:
    """From an `Opaque` tuple, an array as flat and of `model`'s dtype."""


def load_fields(array: Array, index: int, pitch: int, size: int, lanes: int = ...) -> Any:
    """A tuple of `size` (a constant) vectors, which lie `pitch` elements apart.

    With `lanes` (a constant), narrow loads read just so many, and the other lanes hold 0.
    """


def get_fields(array: Array, index: int, pitch: int, size: int) -> Any:
    """As `load_fields`, for scalars."""


def store_fields(array: Array, index: int, pitch: int, values: Any, lanes: int = ...) -> None:
    """Write each of a tuple of vectors, or its first `lanes`, `pitch` elements apart."""


def prefetch(array: Array, index: int) -> None:
    """Ask for a cache line. The index may lie outside the array."""


def prefetch_each(arrays: tuple[Array, ...], index: int) -> None:
    """`prefetch` in each of the arrays."""


def opaque(value: int) -> Scalar:
    """The value, hidden from LLVM. A loop that takes such steps is not unrolled."""


def splat(value: Scalar) -> Vector:
    """The value in every lane."""


def lane(vector: Vector, index: int) -> Scalar:
    """One lane of a vector."""


def mask_bits(mask: Vector) -> Scalar:
    """A bool vector as an int64 with one bit a lane; nonzero if any lane is true."""


def scalar_like(model: Any, value: Scalar) -> Scalar:
    """`value` in the dtype that `model`, an array, vector or scalar, is computed in."""


def stack(size: int, model: Any) -> Any:
    """An uninitialised array on the stack, in the dtype that `model` is computed in.

    `size` must be a constant by name or by number, not an expression.
    """


def address(array: Array, index: int) -> Scalar:
    """Where an element lies, as an int64."""


def call_native(function: int | str, *args: Scalar) -> Scalar:
    """Call a C function, by address or by name, on int64 and float arguments; gives its `int`."""


def atomic_load(array: Array, index: int) -> Scalar:
    """Read an int64. All atomics are sequentially consistent."""


def atomic_exchange(array: Array, index: int, value: int) -> Scalar:
    """Write an int64, and give the old value."""


def atomic_add(array: Array, index: int, value: int) -> Scalar:
    """Add to an int64, and give the old value."""
