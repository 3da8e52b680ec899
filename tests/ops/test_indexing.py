"""The gather and scatter ops, against NumPy in float64."""

import math

import numpy as np
import pytest

import ops_core
from ops_core.kernels import pool
from tests.checks import assert_close, assert_gradients_match_differences, assert_refused, run

UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}
X = np.random.default_rng(0).normal(size=(3, 5, 4))


def scattered(how, x, key, updates):
    result = x.astype("float64")
    if how in UFUNCS:
        UFUNCS[how].at(result, key, updates)
    else:
        result[key] = updates
    return result


@pytest.mark.parametrize("shape", [(7, 900, 1), (3, 40, 3), (2, 9, 4500)])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtype", ["bool", "float32"])
def test_gather(shape, axis, dtype):
    random = np.random.default_rng(1)
    x, extent = random.integers(0, 4, shape).astype(dtype), shape[axis]
    indices = random.integers(-extent, extent, (5, 7))
    actual = run("gather", x, indices, axis=axis, negative_indices=True)
    np.testing.assert_array_equal(actual, x.take(indices, axis), strict=True)
    indices = random.integers(-extent, extent, shape).repeat(2, axis)
    actual = run("gather_elements", x, indices, axis=axis)
    np.testing.assert_array_equal(actual, np.take_along_axis(x, indices, axis), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
@pytest.mark.parametrize("slab", [(1,), (3,), (16,), (5, 3), (4, 2)])
def test_columns_of_many_short_rows(dtype, slab):
    x = np.random.default_rng(0).integers(-99, 99, (10_001, *slab)).astype(dtype)
    for indices in ([-1], [0, -1], np.arange(5) % slab[0], np.arange(16)[::-1] % slab[0]):
        actual = run("gather", x, np.array(indices), axis=1, negative_indices=True)
        np.testing.assert_array_equal(actual, x.take(indices, 1), strict=True)
    assert_refused("out of range", "gather", x, np.array([0, slab[0]]), axis=1)


@pytest.mark.parametrize(("shape", "axis"), [((3, 5, 4), 1), ((3, 5, 4), 2), ((3, 2, 4, 9), 2)])
def test_gather_by_batches(shape, axis):
    random = np.random.default_rng(2)
    x, indices = random.normal(size=shape), random.integers(0, 4, (3, 6))
    args = {"axis": axis, "batch_dims": 1}
    assert_close(
        run("gather", x, indices, **args), [x[b].take(indices[b], axis - 1) for b in range(3)]
    )
    assert_gradients_match_differences("gather", [x, indices], args)


def test_gather_nd():
    indices = np.array([[[4, -1]], [[0, 2]], [[-5, 3]]])
    actual = run("gather_nd", X, indices, batch_dims=1, negative_indices=True)
    assert_close(actual, [[X[0, 4, 3]], [X[1, 0, 2]], [X[2, 0, 3]]])
    assert_close(run("gather_nd", X, np.zeros((2, 0), int)), [X, X])


@pytest.mark.parametrize("how", [*UFUNCS, "upd"])
@pytest.mark.parametrize("shape", [(9,), (900,), (9, 3), (40, 19), (5, 700)])
def test_scatter_rows(how, shape):
    random = np.random.default_rng(3)
    x, indices = random.uniform(0.5, 2, shape), random.integers(0, min(shape[0], 30), (4, 6))
    updates = random.uniform(0.5, 2, indices.shape + shape[1:])
    actual = run(f"scatter_{how}", x.astype("float32"), indices, updates.astype("float32"))
    assert_close(actual, scattered(how, x, indices, updates))


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
@pytest.mark.parametrize(("axis", "listed"), [(0, (7, 5, 300)), (1, (2, 9, 3)), (-1, (3, 5, 40))])
def test_scatter_elements(reduction, axis, listed):
    random = np.random.default_rng(4)
    x, updates = random.uniform(0.5, 2, (3, 5, 300)), random.uniform(0.5, 2, listed)
    indices, key = random.integers(-3, 3, listed), list(np.indices(listed))
    key[axis], args = indices, {"axis": axis, "reduction": reduction}
    actual = run(
        "scatter_elements", x.astype("float32"), indices, updates.astype("float32"), **args
    )
    assert_close(actual, scattered(reduction, x, tuple(key), updates))


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatter_nd_and_its_gradient_at_repeats_and_zeros(reduction):
    indices = np.array([[2, 4], [0, 1], [2, 4], [2, 4]])
    updates = np.random.default_rng(5).normal(size=(4, 4))
    if reduction == "mul":
        updates[0, :2] = updates[2, 0] = 0
    actual = run("scatter_nd_update", X, indices, updates, reduction=reduction)
    assert_close(actual, scattered(reduction, X, tuple(indices.T), updates))
    inputs = [X, indices, updates]
    assert_gradients_match_differences("scatter_nd_update", inputs, {"reduction": reduction})


@pytest.mark.parametrize("how", ["add", "upd"])
@pytest.mark.parametrize("row", [(), (3,), (7,), (19,), (1030,)])
@pytest.mark.parametrize("size", [140_001, 6_400_001], ids=["sifted", "grouped"])
def test_scatter_in_bands(how, row, size):
    random = np.random.default_rng(7)
    x = random.random((size // math.prod(row), *row), "float32")
    updates = random.random((140_001 // math.prod(row), *row), "float32")
    indices = random.integers(-len(x), len(x), len(updates))
    indices[: len(indices) // 2] = np.sort(indices[: len(indices) // 2] % len(x))
    name, args = f"scatter_{how}", {"negative_indices": True}
    expected = scattered(how, x, indices, updates).astype("float32")
    assert np.array_equal(run(name, x, indices, updates, **args), expected)
    ops_core.execute(name, [x, indices, updates], args=args, out=x)
    assert np.array_equal(x, expected)
    for place in (9, -1):
        faulty = indices.copy()
        faulty[place] = len(x)
        assert_refused(f"Index {len(x)} ", name, x, faulty, updates, **args)


@pytest.mark.parametrize("row", [(), (3,), (19,), (24,), (29,)])
@pytest.mark.parametrize(("extent", "count"), [(40, 300), (9001, 40_000), (9001, 20)])
def test_scatter_integers(row, extent, count):
    random = np.random.default_rng(14)
    x, updates = (random.integers(-99, 99, (n, *row), "int32") for n in (extent, count))
    indices = random.integers(0, extent, count)
    expected = scattered("add", x, indices, updates)
    assert np.array_equal(run("scatter_add", x, indices, updates), expected)
    ops_core.execute("scatter_add", [x, indices, updates], out=x)
    assert np.array_equal(x, expected)


@pytest.mark.parametrize("shape", [(1001, 2), (301, 5, 3), (70, 37)])
@pytest.mark.parametrize("index_dtype", ["int64", "int32"])
def test_many_small_slabs(shape, index_dtype):
    random = np.random.default_rng(9)
    x, updates = random.normal(size=(2, *shape)).astype("float32")
    indices, key = random.integers(-shape[1], shape[1], shape, index_dtype), list(np.indices(shape))
    key[1], listed = indices, indices[0].ravel()[: shape[1]] % shape[1]
    assert_close(run("gather_elements", x, indices, axis=1), x[tuple(key)])
    added = run("scatter_elements", x, indices, updates, axis=1, reduction="add")
    assert_close(added, scattered("add", x, tuple(key), updates))
    assert_close(run("gather", x, listed, axis=1), x[:, listed])
    x_grad, _ = ops_core.grad("gather", [x, listed], [updates], args={"axis": 1})
    assert_close(x_grad, scattered("add", np.zeros(shape), (slice(None), listed), updates))
    indices.flat[-1] = listed[-1] = shape[1]
    assert_refused(f"Index {shape[1]} ", "gather_elements", x, indices, axis=1)
    assert_refused(f"Index {shape[1]} ", "gather", x, listed, axis=1)
    assert_refused(f"Index {shape[1]} ", "scatter_elements", x, indices, updates, axis=1)


@pytest.mark.parametrize("row", [(), (3,), (19,)])
def test_a_few_updates_of_many_rows(row):
    random = np.random.default_rng(10)
    x, indices = random.normal(size=(40_001, *row)).astype("float32"), [40_000, 7, 8, 7, 20_000]
    updates = random.normal(size=(5, *row)).astype("float32")
    assert_close(run("scatter_add", x, indices, updates), scattered("add", x, indices, updates))


def test_pairs_of_coordinates_in_vectors():
    pairs = np.random.default_rng(11).integers(0, X.shape[:2], (100, 2))
    pairs[70] = -1
    assert_close(run("gather_nd", X, pairs, negative_indices=True), X[tuple(pairs.T)])
    pairs[20] = 0, 5
    assert_refused("Index 5 ", "gather_nd", X, pairs, negative_indices=True)


@pytest.mark.parametrize("how", ["add", "sub", "max"])
@pytest.mark.parametrize("shape", [(7,), (2001, 3)])
def test_scatter_in_shares(how, shape):
    random = np.random.default_rng(8)
    x, indices = random.normal(size=shape).astype("float32"), random.integers(0, shape[0], 140_001)
    updates = random.normal(size=(len(indices), *shape[1:])).astype("float32")
    assert_close(run(f"scatter_{how}", x, indices, updates), scattered(how, x, indices, updates))
    indices[-1] = shape[0]
    assert_refused(f"Index {shape[0]} ", f"scatter_{how}", x, indices, updates)


@pytest.mark.parametrize(("dtype", "large"), [("float32", 2**24), ("float64", 2**53)])
@pytest.mark.parametrize("row", [(), (3,), (40,)])
@pytest.mark.parametrize(("extent", "count"), [(2, 8), (99, 8), (2, 70_002), (70_000, 70_002)])
def test_sums_do_not_drift(dtype, large, row, extent, count):
    x, ones = np.full((extent, *row), large, dtype), np.ones((count, *row), dtype)
    x[0] = np.inf
    indices = np.r_[0, 0, np.ones(count - 2, int)]
    total = run("scatter_add", x, indices, ones)
    assert np.isposinf(total[0]).all()
    assert (total[1] == large + count - 2).all()
    assert (total[2:] == large).all()


@pytest.mark.parametrize("name", ["scatter_max", "scatter_min"])
@pytest.mark.parametrize("row", [(), (40,)])
def test_nan_is_kept(name, row):
    x = np.multiply.outer([np.nan, 1], np.ones(row))
    assert np.isnan(run(name, x, [0, 1, 1], np.multiply.outer([2, np.nan, 2], np.ones(row)))).all()


def test_integers_and_bools():
    big = np.array([2**62 + 1, -7])
    assert run("scatter_add", big, [0], [2]).tolist() == [2**62 + 3, -7]
    assert run("scatter_div", big, [1], [2]).tolist() == [2**62 + 1, -3]
    flags = np.array([True, False, False])
    assert run("scatter_add", flags, [0, 1], np.ones(2, bool)).tolist() == [True, True, False]


@pytest.mark.parametrize("size", [0, 1, 1001])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_invert_permutation(size, dtype):
    x = np.random.default_rng(13).permutation(size).astype(dtype)
    np.testing.assert_array_equal(
        run("invert_permutation", x), x.argsort().astype(dtype), strict=True
    )


def test_ties_share_the_gradient():
    x_grad, _, updates_grad = ops_core.grad("scatter_max", [[5.0], [0, 0], [5.0, 1.0]], [[6.0]])
    assert (x_grad.tolist(), updates_grad.tolist()) == ([3], [3, 0])


def test_stitching_undoes_partitioning():
    owners = np.random.default_rng(6).integers(0, 3, X.shape[:2])
    parts = run("dynamic_partition", X, owners, count=4)
    for number, part in enumerate(parts):
        assert_close(part, X[owners == number])
    places = [np.flatnonzero(owners == number) for number in range(4)]
    assert_close(run("dynamic_stitch", *places, *parts), X.reshape(15, 4))


@pytest.mark.parametrize("row", [(), (19,)])
def test_partitioning_many_rows(row):
    random = np.random.default_rng(12)
    x, owners = random.normal(size=(20_001, *row)), random.choice([0, 1, 3], 20_001)
    parts = run("dynamic_partition", x, owners, count=4)
    assert all(np.array_equal(part, x[owners == number]) for number, part in enumerate(parts))
    assert np.array_equal(run("dynamic_partition_bp", x, owners, *parts, count=4)[0], x)
    places = [np.flatnonzero(owners == number) for number in range(4)]
    assert np.array_equal(run("dynamic_stitch", *places, *parts), x)


def test_partitioning_fewer_rows_than_there_are_threads():
    x, threads = np.arange(600_000.0).reshape(2, -1), pool.thread_count()
    try:
        pool.set_thread_count(8)
        parts = run("dynamic_partition", x, np.array([1, 0]), count=2)
    finally:
        pool.set_thread_count(threads)
    assert np.array_equal(np.concatenate(parts), x[::-1])


@pytest.mark.parametrize("width", [1, 37])
def test_stitching_keeps_the_last_row_and_leaves_zeros(width):
    first, second = np.multiply.outer([[1, 2], [3, 4]], np.ones(width))
    expected = np.multiply.outer([2, 0, 0, 3, 4], np.ones(width))
    assert_close(run("dynamic_stitch", [3, 0], [3, 4], first, second), expected)
    assert_gradients_match_differences(
        "dynamic_stitch", [np.array([3, 0]), np.array([3, 4]), first, second], {}
    )
    assert_refused("Index -1 ", "dynamic_stitch", [3, -1], first)


def test_the_gradient_of_a_partition_takes_integers():
    x, parts = np.zeros(3, int), [np.array([2**62 + 1]), np.array([2, 3])]
    x_grad, _ = run("dynamic_partition_bp", x, [1, 0, 1], *parts, count=2)
    assert x_grad.tolist() == [2, 2**62 + 1, 3]


@pytest.mark.parametrize(
    ("pattern", "name", "inputs", "args"),
    [
        ("Index 3 .* extent of 3", "gather", [X, [0, 3]], {}),
        ("Index -1 .* 0 to 3", "gather", [X, [-1]], {"axis": 2}),
        ("Index -4 .* -3 to 2", "gather", [X, [-4]], {"negative_indices": True}),
        (f"Index {2**62} ", "embedding_lookup", [X, [2**62]], {}),
        ("Index 0 .* no indices", "gather", [X[:0], [0]], {}),
        ("Index 7 ", "gather", [X[:, :0], [7]], {}),
        ("Index 5 .* extent of 5", "gather_nd", [X, [0, 5]], {}),
        ("Index 3 ", "scatter_add", [X, [3], X[:1]], {}),
        ("Index 9 ", "scatter_add", [np.zeros(9, "float32"), [9], [1]], {}),
        ("Index 2 ", "dynamic_partition", [[1], [2]], {"count": 2}),
        ("Index -1 ", "dynamic_stitch", [[-1], [2]], {}),
        ("1 upstream gradients for 2", "dynamic_partition_bp", [[1], [0], [1]], {"count": 2}),
        (r"\[2\].*\[1\]", "dynamic_partition_bp", [[1], [0], [1, 2]], {"count": 1}),
        ("Index 2 ", "invert_permutation", [[0, 2]], {}),
        ("repeats one", "invert_permutation", [[0, 0]], {}),
        ("divided by zero", "scatter_div", [np.ones(2, int), [0], [0]], {}),
        (r"\[2, 5, 4\].*\[1, 5, 4\]", "scatter_upd", [X, [0], X[:2]], {}),
        ("batch_dims", "gather", [X, [[0]]], {"axis": 1, "batch_dims": 1}),
        ("no axes", "gather", [1.0, [0]], {}),
    ],
)
def test_refusals(pattern, name, inputs, args):
    assert_refused(pattern, name, *inputs, **args)


@pytest.mark.parametrize("row", [(), (3,)])
def test_replaced_rows_have_no_gradient(row):
    x, ones = np.zeros((3, *row)), np.ones((3, *row))
    x_grad, _, _ = ops_core.grad("scatter_upd", [x, [2, 0], x[:2]], [ones])
    assert_close(x_grad, np.multiply.outer([0, 1, 0], ones[0]))


@pytest.mark.parametrize("width", [4, 6, 64])
def test_rows_move_as_words_from_any_address(width):
    x = np.arange(1 + 5 * width, dtype="float16")[1:].reshape(5, width)
    np.testing.assert_array_equal(run("gather", x, [4, 0, 4]), x[[4, 0, 4]], strict=True)
    replaced = run("scatter_upd", x, [4, 0, 4], x[:3])
    np.testing.assert_array_equal(replaced, x[[1, 1, 2, 3, 2]], strict=True)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("rows", "width"), [(1300, 16), (1300, 37), (40, 1030), (40, 2570)])
@pytest.mark.parametrize(("how", "dtype"), [("add", "float32"), ("add", "int32"), ("max", "f4")])
def test_rows_with_chains_of_every_length(how, dtype, rows, width, in_place):
    random = np.random.default_rng(0)
    lengths = random.choice([0, 0, 1, 1, 2, 3, 4, 5, 9], rows)
    indices = random.permutation(np.repeat(np.arange(rows), lengths))
    x, updates = (random.integers(-9, 9, (n, width)).astype(dtype) for n in (rows, len(indices)))
    expected = x.copy()
    {"add": np.add, "max": np.maximum}[how].at(expected, indices, updates)
    out = x if in_place else None
    (result,) = ops_core.execute(f"scatter_{how}", [x, indices, updates], out=out)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("width", [3, 7, 9, 12, 15, 17, 31])
def test_many_rows_of_a_few_bytes(width):
    random = np.random.default_rng(width)
    x, indices = (
        random.integers(256, size=(50, width), dtype="uint8"),
        random.integers(50, size=9001),
    )
    np.testing.assert_array_equal(run("gather", x, indices), x[indices], strict=True)
