from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.sweep.cases import Case, Draw, Onnx
from ops_core.dtypes import is_float

_TORCH_NAMES = {"sum": "sum", "mean": "mean", "prod": "prod", "max": "amax", "min": "amin"}


def _segment_cases(draw: Draw, kind: str, are_sorted: bool) -> Iterator[Case]:
    width = draw.choice(1, 3, 24, 100)
    rows = max(2, draw.size // width)
    count = max(1, rows // draw.choice(4, 50))
    # Uneven, as real segments are, but none is empty, where the peers differ.
    ids = draw.random.permutation(np.r_[:count, draw.random.integers(count, size=rows - count)])
    ids = np.sort(ids) if are_sorted else ids
    x = draw.tensor((rows, width), 0.9, 1.1)

    def by_jax(jax: Any, x: Any, ids: Any) -> Any:
        function = getattr(jax.ops, f"segment_{'sum' if kind in ('mean', 'sqrt_n') else kind}")
        combined = function(x, ids, count, indices_are_sorted=are_sorted)
        if kind in ("mean", "sqrt_n"):
            sizes = jax.numpy.bincount(ids, length=count)[:, None].astype(x.dtype)
            return combined / (sizes if kind == "mean" else sizes**0.5)
        return combined

    def by_torch(torch: Any, x: Any, ids: Any) -> Any:
        spread = ids[:, None].expand_as(x)
        out = torch.zeros(count, width, dtype=x.dtype)
        return out.scatter_reduce_(0, spread, x, _TORCH_NAMES[kind], include_self=kind == "sum")

    def backward(jax: Any, x: Any, ids: Any, grad: Any) -> Any:
        return jax.vjp(lambda x: by_jax(jax, x, ids), x)[1](grad)[0]

    def torch_backward(torch: Any, x: Any, ids: Any, grad: Any) -> Any:
        x = x.detach().requires_grad_()
        return torch.autograd.grad(by_torch(torch, x, ids), x, grad)[0]

    op = f"segment_{kind}" if are_sorted else f"unsorted_segment_{kind}"
    args, note = {} if are_sorted else {"num_segments": count}, f"into {count}"
    yield Case(
        op, [x, ids], args, jax=by_jax, torch=by_torch if kind in _TORCH_NAMES else None, note=note
    )
    if is_float(draw.dtype):
        inputs = [x, ids, draw.tensor((count, width))]
        if kind == "prod":  # JAX has no gradient for products of repeated indices
            yield Case(f"{op}_bp", inputs, args, torch=torch_backward, note=note)
        else:
            yield Case(f"{op}_bp", inputs, args, jax=backward, note=note)


def _top_k_case(draw: Draw, most: int) -> Case:
    x = draw.tensor(draw.shape(2), -1000, 1000)
    k = min(most, x.shape[1])
    return Case(
        "top_k",
        [x],
        {"k": k},
        torch=lambda torch, x: torch.topk(x, k)[0],
        jax=lambda jax, x: jax.lax.top_k(x, k),
        onnx=Onnx("TopK", [k], outputs=2),
        note=f"k={k}",
    )


def _first_appearances(np: Any, x: Any) -> Any:
    values, firsts, _, _ = np.unique(x, return_index=True, return_inverse=True, return_counts=True)
    return values[firsts.argsort()]


def cases(draw: Draw) -> Iterator[Case]:
    for kind in (*_TORCH_NAMES, "sqrt_n"):
        yield from _segment_cases(draw, kind, False)
        if kind != "sqrt_n":
            yield from _segment_cases(draw, kind, True)
    for most in (1, 10, 64, 200):
        yield _top_k_case(draw, most)
    x = draw.tensor(draw.shape(2))

    def among_best(library: Any, x: Any, targets: Any) -> Any:
        rows = getattr(library, "numpy", library).arange(len(x))
        return (x > x[rows, targets][:, None]).sum(1) < 5

    targets = draw.random.integers(x.shape[1], size=len(x))
    yield Case("in_top_k", [x, targets], {"k": 5}, torch=among_best, jax=among_best)
    for op, kinds in (("unique", 1000), ("unique_with_counts", draw.size)):
        values = draw.random.choice(draw.tensor((kinds,), -1000, 1000), draw.size)
        yield Case(op, [values], numpy=_first_appearances, onnx=Onnx("Unique", outputs=1, sorted=0))
    labels, predictions = draw.random.integers(30, size=(2, draw.size // 2))

    def counted(library: Any, *inputs: Any) -> Any:
        return library.bincount(*inputs)

    def paired(library: Any, labels: Any, predictions: Any) -> Any:
        return library.bincount(labels * 30 + predictions, minlength=900)

    yield Case("bincount", [labels], torch=counted, numpy=counted)
    weights = draw.tensor(labels.shape)
    yield Case("bincount", [labels, weights], torch=counted, numpy=counted)
    yield Case(
        "confusion_matrix", [labels, predictions], {"num_classes": 30}, torch=paired, numpy=paired
    )
