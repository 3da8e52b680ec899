"""Reductions of the rows that share a segment id."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import Field

from ops_core.declare import (
    Args,
    Example,
    IArg,
    Index,
    Indices,
    Number,
    Output,
    Real,
    Sample,
    dtype_of,
    op,
    pull_back,
)
from ops_core.declare.arguments import Slot
from ops_core.declare.values import Count
from ops_core.dtypes import FLOAT64, is_float
from ops_core.errors import InvalidCallError, brief
from ops_core.families.reducing import squeezed
from ops_core.families.segments import Segments, sorted_count
from ops_core.trace import Tensor


def _rows_and_ids(x: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    if ids.ndim and ids.shape == x.shape[: ids.ndim]:
        return x.reshape((ids.size, *x.shape[ids.ndim :])), ids.reshape((ids.size,))
    if x.ndim and squeezed(ids.shape) == squeezed(x.shape[:1]):
        return x, ids.reshape((ids.size,))
    raise InvalidCallError(
        f"segment_ids has shape {brief(ids.shape)}, but must have an id for each row of x, "
        f"whose shape is {brief(x.shape)}."
    )


class Unsorted(Args):
    num_segments: Annotated[Count | None, IArg(0)] = Field(
        None, description="The rows of the result, unless the input of that name gives them."
    )


class SortedBackward(Args):
    ignored: ClassVar[tuple[Slot, ...]] = (IArg(0),)


def _given_count(given: Tensor | None, args: Unsorted) -> int | None:
    if given is None:
        return args.num_segments
    if given.size != 1 or given.ints()[0] < 0:
        raise InvalidCallError("The input num_segments must be one integer, 0 or more.")
    return given.ints()[0]


class _Kind(NamedTuple):
    name: str
    what: str
    rule: Callable[[Segments], Tensor]
    operand: Any
    results: list[float]  # for `_X` and `_IDS`
    grads: list[float]  # and an upstream gradient of ones
    empty: str
    note: str = ""


_X, _IDS = [1, 3, 2, 2, 5], [0, 0, 0, 0, 1]
_SORTED_SAMPLE, _UNSORTED_SAMPLE = [0, 0, 0, 2, 3, 3, 3], [3, 0, 2, 0, 3, 3, 0]
_TIES = " As in ND4J, each of several equal extremes takes the whole gradient."


def _samples(ids: list[int], *grad_rows: int, **args: Any) -> list[Sample]:
    return [
        Sample([(len(ids), *row), ids, *[(rows, *row) for rows in grad_rows]], **args)
        for row in ((37,), ())
    ]


def _names(name: str, in_tensorflow: bool) -> dict[str, Any]:
    java = name.title().replace("_", "")
    return {"name": name, "java": java, "tensorflow": [java] if in_tensorflow else []}


def _declare(function: Callable[..., Any], doc: str, kind: _Kind, **details: Any) -> Any:
    function.__doc__ = doc
    function.__annotations__ |= dict.fromkeys(
        {"x", "grad"} & {*function.__annotations__}, kind.operand
    )
    return op(**details)(function)


def _declare_bp(function: Callable[..., Any], forward: Any, kind: _Kind, ids: list[int]) -> None:
    _declare(
        function,
        f"The gradient of `{forward.name}`, given the upstream gradient `grad`.\n\nThe ids may "
        "come in any order. The second output is a copy of the ids, as ND4J's callers expect.",
        kind,
        **_names(f"{forward.name}_bp", False),
        outputs=["x_grad", Output("segment_ids", dtype_of("segment_ids"))],
        examples=[Example([_X, _IDS, [1, 1]], [kind.grads, _IDS])],
        samples=_samples(ids, 4),
    ).forward = forward


def _gradients(kind: _Kind, x: Tensor, ids: Tensor, grad: Tensor, count: int | None) -> Any:
    rows = count if count is not None else grad.shape[0] if grad.ndim else 1

    def forward(x: Tensor) -> Tensor:
        return kind.rule(Segments(*_rows_and_ids(x, ids), rows, False))

    if not is_float(x.dtype):
        x, grad = x.astype(FLOAT64), grad.astype(FLOAT64)
    return [*pull_back(forward, [x], grad), ids]


def _declare_sorted(kind: _Kind) -> None:
    def forward(x: Number, segment_ids: Indices) -> Tensor:
        rows, ids = _rows_and_ids(x, segment_ids)
        return kind.rule(Segments(rows, ids, sorted_count(ids), True))

    def backward(x: Number, segment_ids: Indices, grad: Number, args: SortedBackward) -> Any:
        return _gradients(kind, x, segment_ids, grad, None)

    declared = _declare(
        forward,
        f"{kind.what} of each run of rows that share an id.\n\nThe ids start from 0 and must not "
        f"decrease. An id that has no rows gives {int(kind.name == 'prod')}.{kind.note}",
        kind,
        **_names(f"segment_{kind.name}", True),
        examples=[Example([_X, _IDS], [kind.results])],
        samples=_samples(_SORTED_SAMPLE),
    )
    _declare_bp(backward, declared, kind, _SORTED_SAMPLE)


def _declare_unsorted(kind: _Kind) -> None:
    def forward(
        x: Number, segment_ids: Indices, num_segments: Index | None, args: Unsorted
    ) -> Tensor:
        count = _given_count(num_segments, args)
        if count is None:
            raise InvalidCallError("num_segments is needed: in args, as iArgs[0] or as an input.")
        return kind.rule(Segments(*_rows_and_ids(x, segment_ids), count, False))

    def backward(
        x: Number, segment_ids: Indices, grad: Number, num_segments: Index | None, args: Unsorted
    ) -> Any:
        return _gradients(kind, x, segment_ids, grad, _given_count(num_segments, args))

    declared = _declare(
        forward,
        f"{kind.what} of the rows that share an id, in any order.\n\nAn id outside 0 to "
        f"`num_segments - 1` is refused. One that has no rows gives {kind.empty}.{kind.note}",
        kind,
        **_names(f"unsorted_segment_{kind.name}", kind.operand is Number),
        examples=[Example([_X[::-1], _IDS[::-1]], [kind.results], num_segments=2)],
        samples=_samples([*_UNSORTED_SAMPLE, 1], num_segments=4),
    )
    _declare_bp(backward, declared, kind, _UNSORTED_SAMPLE)


for _kind in (
    _Kind("sum", "The sum", Segments.sum, Number, [8, 5], [1] * 5, "0"),
    _Kind("prod", "The product", Segments.prod, Number, [12, 5], [12, 4, 6, 6, 1], "1"),
    _Kind("mean", "The mean", Segments.mean, Real, [2, 5], [0.25] * 4 + [1], "0"),
    _Kind(
        "sqrt_n",
        "The sum, over the root of the count,",
        Segments.sum_over_root,
        Real,
        [4, 5],
        [0.5] * 4 + [1],
        "0",
    ),
    _Kind(
        "max",
        "The maximum",
        Segments.max,
        Number,
        [3, 5],
        [0, 1, 0, 0, 1],
        "the lowest finite value",
        _TIES,
    ),
    _Kind(
        "min",
        "The minimum",
        Segments.min,
        Number,
        [1, 5],
        [1, 0, 0, 0, 1],
        "the highest finite value",
        _TIES,
    ),
):
    _declare_unsorted(_kind)
    if _kind.name != "sqrt_n":
        _declare_sorted(_kind)
