import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.sweep.cases import Case, Draw, Onnx
from ops_core.dtypes import FLOAT32, FLOAT64, Array, is_float

_LARGEST_SIDE = 1024  # the work is cubic, so larger sizes become batches


def cases(draw: Draw) -> Iterator[Case]:
    yield from _structure(draw)
    if draw.dtype in (FLOAT32, FLOAT64):
        sides = (draw.random.integers(2, 9), draw.random.integers(12, 65), _LARGEST_SIDE)
        for side in sorted({min(int(side), math.isqrt(draw.size)) for side in sides}):
            yield from _factorisations(draw, (draw.size // side**2, side, side))


def _everywhere(op: str, inputs: list[Array], formula: Callable[..., Any], **args: Any) -> Case:
    """For a formula that reads alike on `torch`, `numpy` and `jax.numpy`."""

    def in_jax(jax: Any, *given: Any) -> Any:
        return formula(jax.numpy, *given)

    return Case(op, inputs, args, torch=formula, numpy=formula, jax=in_jax)


def _structure(draw: Draw) -> Iterator[Case]:
    x = draw.tensor(draw.shape(3))
    side = math.isqrt(draw.size)
    vectors = draw.tensor((x.shape[0], min(x.shape[1:])))
    triples = [draw.tensor((draw.size // 3, 3)) for _ in range(2)]
    yield _everywhere("triu", [x], lambda xp, x: xp.triu(x, 1), diagonal=1)
    if is_float(draw.dtype):
        yield _everywhere("triu_bp", [x, x], lambda xp, _, grad: xp.triu(grad))
    yield _everywhere("matrix_band_part", [x], lambda xp, x: xp.tril(x, 2), lower=-1, upper=2)
    yield _everywhere("trace", [x], lambda xp, x: xp.diagonal(x, 0, 1, 2).sum(-1, dtype=x.dtype))
    yield _everywhere("matrix_diag_part", [x], lambda xp, x: xp.diagonal(x, 0, 1, 2) * 1)
    yield _everywhere("diag", [draw.tensor((side,))], lambda xp, x: xp.diag(x))
    yield _everywhere("diag_part", [draw.tensor((side, side))], lambda xp, x: xp.diag(x) * 1)
    yield _everywhere("cross", triples, lambda xp, x, y: xp.linalg.cross(x, y))
    yield Case("matrix_diag", [vectors], torch=lambda torch, x: torch.diag_embed(x))
    yield Case(
        "matrix_set_diag",
        [x, vectors],
        torch=lambda torch, x, values: torch.diagonal_scatter(x, values, 0, 1, 2),
    )
    if draw.dtype == FLOAT32:
        yield _everywhere("eye", [], lambda xp: xp.eye(side, dtype=xp.float32), rows=side)
        yield Case("tri", [], {"rows": side}, torch=lambda torch: torch.ones(side, side).tril_())


def _factorisations(draw: Draw, shape: tuple[int, int, int]) -> Iterator[Case]:
    side = shape[-1]
    spread = 0.5 / math.sqrt(side)
    x = draw.tensor(shape, -spread, spread) + np.eye(side, dtype=draw.dtype)
    definite = x @ x.swapaxes(1, 2)
    b = draw.tensor((*shape[:2], draw.choice(1, side // 2, side)))
    determinant = _everywhere("matrix_determinant", [x], lambda xp, x: xp.linalg.det(x))
    determinant.onnx = Onnx("Det")
    yield determinant
    yield _everywhere("matrix_inverse", [x], lambda xp, x: xp.linalg.inv(x))
    yield _everywhere("log_matrix_determinant", [2 * x], lambda xp, x: xp.linalg.slogdet(x)[1])
    yield _everywhere("solve", [x, b], lambda xp, a, b: xp.linalg.solve(a, b))
    yield _everywhere("cholesky", [definite], lambda xp, x: xp.linalg.cholesky(x))
    yield _everywhere(
        "logdet",
        [2 * definite],
        lambda xp, x: 2 * xp.log(xp.diagonal(xp.linalg.cholesky(x), 0, 1, 2)).sum(-1),
    )
    yield _everywhere("svd", [x], lambda xp, x: xp.linalg.svdvals(x), compute_uv=False)
    # Where the diagonal is positive, the peers' signs are the opposite of ours.
    tall = np.ascontiguousarray(x[..., : side - 1])
    yield _everywhere("qr", [tall], lambda xp, x: [-factor for factor in xp.linalg.qr(x)])
    yield Case("lu", [x], jax=lambda jax, x: jax.lax.linalg.lu(x)[::2])
    yield Case(
        "triangular_solve",
        [x, b],
        torch=lambda torch, a, b: torch.linalg.solve_triangular(a, b, upper=False),
        jax=lambda jax, a, b: jax.lax.linalg.triangular_solve(a, b, left_side=True, lower=True),
    )
