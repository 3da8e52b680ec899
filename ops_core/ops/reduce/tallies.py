"""Counting, or summing weights, by label."""

from typing import Annotated

from pydantic import Field

from ops_core.control import check_shape
from ops_core.declare import (
    Args,
    DArg,
    Example,
    IArg,
    Index,
    Indices,
    Known,
    Number,
    Output,
    Sample,
    op,
)
from ops_core.declare.values import Count, DTypeName, Int
from ops_core.dtypes import INT32, INT64, DType, is_float
from ops_core.errors import InvalidCallError, brief
from ops_core.families.indexing import occurrences, scatter
from ops_core.families.lookups import require_indices, spanned
from ops_core.families.reducing import squeezed
from ops_core.kernels.lanes.basic import maximum, minimum
from ops_core.trace import Tensor, apply, full


def _tally(labels: Tensor, weights: Tensor | None, length: int, dtype: DType | None) -> Tensor:
    if weights is None:
        return occurrences(labels, length, INT32 if dtype == INT32 else INT64)
    return scatter(full((length,), 0, weights.dtype), labels, weights, 0)


def _check_same_shape(name: str, given: Tensor | None, model: str, labels: Tensor) -> None:
    if given is not None and given.shape != labels.shape:
        raise InvalidCallError(
            f"{name} has shape {brief(given.shape)}, but must have that of {model}, "
            f"{brief(labels.shape)}."
        )


class Bins(Args):
    min_length: Annotated[Int, IArg(0)] = Field(0, description="The fewest bins.")
    max_length: Annotated[Count | None, IArg(1)] = Field(
        None, description="The most bins; values beyond them are left out."
    )
    dtype: Annotated[DTypeName | None, IArg(2)] = Field(
        None, description="The result's dtype, if not that of the weights, or else int32."
    )


def _bins_dtype(known: Known) -> DType:
    return known.args.dtype or (known.common if known.dtypes["weights"] else INT32)


def _bins_layout(count: int, _: Bins) -> list[int]:
    if count > 4:
        raise InvalidCallError(f"bincount takes at most 4 inputs, but {count} were given.")
    return [0, 2, 3] if count == 3 else list(range(count))


def _bound(name: str, given: Tensor) -> int:
    if given.size != 1:
        raise InvalidCallError(f"The input {name} must be one integer, not {brief(given.shape)}.")
    return max(0, given.ints()[0])


@op(
    java="BinCount",
    tensorflow="Bincount",
    layout=_bins_layout,
    outputs=[Output("output", _bins_dtype)],
    examples=[Example([[1, 3, 1]], [[0, 2, 0, 1]])],
    samples=[Sample([[1, 3, 1, 0, 6], (5,)], max_length=5)],
)
def bincount(
    values: Indices,
    weights: Number | None,
    min_length: Index | None,
    max_length: Index | None,
    args: Bins,
) -> Tensor:
    """How often each integer from 0 occurs, or the sum of its weights.

    Three inputs in a list are the values and the two lengths, which override the arguments. Empty
    weights stand for none. A negative value is refused.
    """
    weights = None if weights is not None and values.size and not weights.size else weights
    _check_same_shape("weights", weights, "values", values)
    least = args.min_length if min_length is None else _bound("min_length", min_length)
    most = args.max_length if max_length is None else _bound("max_length", max_length)
    if most is not None and most <= least:
        length = most
    else:
        length = max(least, spanned(values))
        if most is None or length <= most:
            return _tally(values, weights, length, args.dtype or INT32)
        length = most
    return _tally(apply(minimum, values, length), weights, length + 1, args.dtype or INT32)[:length]


class Classes(Args):
    num_classes: Annotated[Count | None, IArg(0)] = Field(
        None, description="The extent of both axes; by default the highest class plus one."
    )
    dtype: Annotated[DTypeName | None, DArg(0), IArg(1)] = Field(
        None, description="The result's dtype, if not that of float weights, or else int64."
    )


def _matrix_dtype(known: Known) -> DType:
    has_float_weights = known.dtypes["weights"] and is_float(known.common)
    return known.args.dtype or (known.common if has_float_weights else INT64)


@op(
    java="ConfusionMatrix",
    outputs=[Output("output", _matrix_dtype)],
    examples=[Example([[0, 1, 1], [0, 0, 0]], [[[1, 0], [2, 0]]])],
    samples=[Sample([[0, 2, 2, 1], [1, 2, 2, 0], (4,)], num_classes=3)],
)
def confusion_matrix(
    labels: Index, predictions: Index, weights: Number | None, args: Classes
) -> Tensor:
    """How often each label, a row, meets each prediction, a column; or the sum of the weights.

    Repeated pairs add up, where ND4J keeps the last, and float weights are not cut to integers.
    """
    if len(squeezed(labels.shape)) > 1:
        raise InvalidCallError(f"labels has shape {brief(labels.shape)}, but must be a vector.")
    _check_same_shape("predictions", predictions, "labels", labels)
    _check_same_shape("weights", weights, "labels", labels)
    classes = args.num_classes
    if classes is None:
        classes = spanned(apply(maximum, labels, predictions))
    check_shape((classes, classes))
    require_indices(labels, classes)
    require_indices(predictions, classes)
    if weights is not None and not is_float(weights.dtype):
        weights = weights.astype(INT64)
    return _tally(labels * classes + predictions, weights, classes**2, args.dtype).reshape(
        (classes, classes)
    )
