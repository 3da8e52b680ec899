"""Scaled dot-product attention in ND4J's layout, where time is the last axis."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from ops_core.declare import Args, Example, Float, IArg, Mask, Output, Sample, op, pull_back
from ops_core.errors import InvalidCallError, brief
from ops_core.families.matmul import matmul, transposed
from ops_core.families.softmax import softmax
from ops_core.trace import Tensor, where

_OUTPUTS = [Output("output"), Output("weights", count=lambda known: known.args.with_weights)]
_MASK = np.array([[True, False, True, True, True], [True, True, True, False, False]])
_ONE_HEAD = [[[[1]]], [[[0, 0]]], [[[2, 4]]]]
_PROJECTIONS = [[[[1]]], [[[1]]], [[[1]]], [[2]]]


class ScaleArgs(Args):
    scaled: Annotated[bool, IArg(0)] = Field(
        True, description="Divide the scores by the square root of the number of features."
    )
    ignored = (IArg(1),)


class AttentionArgs(ScaleArgs):
    with_weights: Annotated[bool, IArg(1)] = Field(
        False, description="Give the attention weights too."
    )


def _refusal(wanted: str, *tensors: Tensor) -> InvalidCallError:
    shapes = ", ".join(brief(x.shape) for x in tensors)
    return InvalidCallError(f"Attention takes {wanted}, but was given the shapes {shapes}.")


def _attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scaled: bool
) -> tuple[Tensor, Tensor]:
    if not (
        queries.ndim in (3, 4)
        and queries.shape[:-1] == keys.shape[:-1]
        and (*keys.shape[:-2], keys.shape[-1]) == (*values.shape[:-2], *values.shape[-1:])
    ):
        wanted = (
            "queries [batch, (heads,) features, queries], keys [batch, (heads,) features, steps] "
            "and values [batch, (heads,) outputs, steps]"
        )
        raise _refusal(wanted, queries, keys, values)
    batch, (features, steps) = keys.shape[0], keys.shape[-2:]
    if scaled and features:
        queries = queries * (1 / math.sqrt(features))
    scores = matmul(transposed(queries), keys)
    if mask is not None:
        if mask.shape[:2] != (batch, steps) or mask.size != batch * steps:
            raise _refusal(f"a mask [batch, steps], here {brief((batch, steps))}", mask)
        kept = mask.reshape((batch, *[1] * (keys.ndim - 2), steps))
        scores = where(kept, scores, float(np.finfo(scores.dtype).min))
    weights = softmax(scores)
    return transposed(matmul(weights, transposed(values))), transposed(weights)


def _attend_with_heads(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    w_queries: Tensor,
    w_keys: Tensor,
    w_values: Tensor,
    w_output: Tensor,
    mask: Tensor | None,
    scaled: bool,
) -> tuple[Tensor, Tensor]:
    projected = []
    for x, w in ((queries, w_queries), (keys, w_keys), (values, w_values)):
        if x.ndim != 3 or w.ndim != 3 or w.shape[2] != x.shape[1]:
            wanted = "inputs [batch, features, steps] with projections [heads, size, features]"
            raise _refusal(wanted, x, w)
        heads, size, features = w.shape
        flat = matmul(w.reshape((heads * size, features)), x)
        projected.append(flat.reshape((x.shape[0], heads, size, x.shape[2])))
    attended, weights = _attend(projected[0], projected[1], projected[2], mask, scaled)
    batch, heads, size, count = attended.shape
    if w_output.shape[:-1] != (heads * size,):
        wanted = "value and output projections [heads, size, features] and [heads * size, outputs]"
        raise _refusal(wanted, w_values, w_output)
    return matmul(transposed(w_output), attended.reshape((batch, heads * size, count))), weights


@op(
    family="nn",
    java="DotProductAttention",
    outputs=_OUTPUTS,
    widen=True,
    examples=[Example(_ONE_HEAD, [[[[3]]], [[[0.5], [0.5]]]], with_weights=True)],
    samples=[Sample([(2, 3, 4, 7), (2, 3, 4, 5), (2, 3, 6, 5), _MASK], with_weights=True)],
)
def dot_product_attention(
    queries: Float, keys: Float, values: Float, mask: Mask | None, args: AttentionArgs
) -> tuple[Tensor, ...]:
    """The values times softmax(keysᵀ queries), taken over the steps of the keys.

    Each input is [batch, features, steps] or [batch, heads, features, steps], and the weights end
    in [key steps, query steps]. Steps where the mask [batch, key steps] is zero get no weight,
    whatever their score, where ND4J subtracts 1e9; if all are masked, they weigh the same.
    """
    return _attend(queries, keys, values, mask, args.scaled)[: 1 + args.with_weights]


@op(
    family="nn",
    java="DotProductAttentionBp",
    outputs=["queries_grad", "keys_grad", "values_grad"],
    widen=True,
    examples=[Example([*_ONE_HEAD, [[[2]]]], [[[[0]]], [[[-1, 1]]], [[[1, 1]]]])],
)
def dot_product_attention_bp(
    queries: Float, keys: Float, values: Float, grad: Float, mask: Mask | None, args: ScaleArgs
) -> list[Tensor]:
    """The gradient of `dot_product_attention`, given the upstream gradient of its output."""

    def forward(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return _attend(queries, keys, values, mask, args.scaled)[0]

    return pull_back(forward, [queries, keys, values], grad)


@op(
    family="nn",
    java="MultiHeadDotProductAttention",
    outputs=_OUTPUTS,
    widen=True,
    examples=[Example([*_ONE_HEAD, *_PROJECTIONS], [[[[6]]]])],
    samples=[
        Sample(
            [(2, 4, 7), (2, 3, 5), (2, 6, 5), (3, 2, 4), (3, 2, 3), (3, 4, 6), (12, 5), _MASK],
            low=-1,
            high=1,
        )
    ],
)
def multi_head_dot_product_attention(
    queries: Float,
    keys: Float,
    values: Float,
    w_queries: Float,
    w_keys: Float,
    w_values: Float,
    w_output: Float,
    mask: Mask | None,
    args: AttentionArgs,
) -> tuple[Tensor, ...]:
    """`dot_product_attention` on each head's projection of the inputs, joined by `w_output`.

    The inputs are [batch, features, steps], their projections [heads, size, features], and
    `w_output` is [heads * size, outputs]. The output is [batch, outputs, query steps].
    """
    projections = (w_queries, w_keys, w_values, w_output)
    results = _attend_with_heads(queries, keys, values, *projections, mask, args.scaled)
    return results[: 1 + args.with_weights]


@op(
    family="nn",
    java="MultiHeadDotProductAttentionBp",
    outputs=[f"{spec.name}_grad" for spec in multi_head_dot_product_attention.inputs[:-1]],
    widen=True,
    examples=[
        Example(
            [*_ONE_HEAD, *_PROJECTIONS, [[[1]]]],
            [[[[0]]], [[[-1, 1]]], [[[1, 1]]], [[[0]]], [[[0]]], [[[6]]], [[3]]],
        )
    ],
)
def multi_head_dot_product_attention_bp(
    queries: Float,
    keys: Float,
    values: Float,
    w_queries: Float,
    w_keys: Float,
    w_values: Float,
    w_output: Float,
    grad: Float,
    mask: Mask | None,
    args: ScaleArgs,
) -> list[Tensor]:
    """The gradient of `multi_head_dot_product_attention`, given that of its output."""
    return pull_back(
        lambda *operands: multi_head_dot_product_attention(*operands, mask, scaled=args.scaled),
        [queries, keys, values, w_queries, w_keys, w_values, w_output],
        grad,
    )
