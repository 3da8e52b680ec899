import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndops

X = np.array([[1, -2, 3], [0.5, 4, -1]], np.float32)
W = np.array([[1, 2], [0, -1], [2, 0.5]], np.float32)


@pytest.fixture(params=["in process", "remote"])
def evaluate(request, server):
    with ndops.Client(server.url) as client:
        yield client.evaluate if request.param == "remote" else ndops.evaluate


def test_a_loss_and_its_gradients(evaluate):
    x, w = ndops.placeholder("x", np.float32, [None, 3]), ndops.constant(W)
    loss = (x @ w).relu6().sum()
    result = evaluate({"loss": loss, **ndops.grad(loss, {"x": x, "w": w})}, {"x": X})
    passes = (X @ W > 0) & (X @ W < 6)
    assert result["loss"] == (X @ W).clip(0, 6).sum()
    assert_allclose(result["x"], passes @ W.T)
    assert_allclose(result["w"], X.T @ passes)


@pytest.mark.slow
def test_operators_are_numpys(evaluate):
    def formulas(x):
        yield from (x + 1, 1 - x, X * x, x / 4, 4 / x, x**2, 2**x, -x, abs(x), W.T @ x.T, x, x)
        yield from (x < 1, x <= 1, x > 1, x >= 1, x.sum(0), x.mean(), x.max(1), x.min((0, 1)))
        yield from (x == 1, x != 1, x == X, x != X, x // 2, 7 // x, x % 2, 7 % x)
        yield from (x.sum(axis=1), x.mean(axis=-1, keepdims=True), x.max(axis=()))

    results = evaluate(list(formulas(ndops.placeholder("x"))), {"x": X})
    for result, expected in zip(results, formulas(X), strict=True):
        assert_allclose(result, expected, rtol=1e-6, strict=True)
    assert evaluate(ndops.constant(np.int32(7)) / np.int32(2)) == 3.5


def test_several_outputs_and_an_upstream_gradient(evaluate):
    x = ndops.constant(X)
    _, second = ndops.op_outputs(2, "unstack", x)
    row, grad = evaluate([second, ndops.grad(second, x, X[0])])
    assert_array_equal(row, X[1])
    assert_array_equal(grad, [[0, 0, 0], X[0]])


def test_a_document_is_repeatable_shares_steps_and_may_be_deep():
    def build():
        x = ndops.placeholder("_0")
        for _ in range(3000):
            x = x + x
        return ndops.graph(x)

    document = build()
    assert document == build()
    assert len({"_0", *(node["outputs"][0] for node in document["nodes"])}) == 3001


def test_mistakes_are_named():
    x = ndops.placeholder("x")
    with pytest.raises(ndops.InvalidCallError, match="Two placeholders"):
        ndops.graph(x + ndops.placeholder("x"))
    with pytest.raises(ndops.InvalidCallError, match="relu7"):
        ndops.evaluate(x.relu7(), {"x": X})
    for condition in (x > 0, x == 0, x != x):
        with pytest.raises(TypeError, match="no value"):
            bool(condition)
    for parts in ([x, x], [X, X]):
        with pytest.raises(ndops.InvalidCallError, match="list of tensors"):
            ndops.op("concat", parts)
    assert {x: 1}[x] == 1
