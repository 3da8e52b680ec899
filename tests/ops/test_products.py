import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ops_core.dtypes import BFLOAT16
from tests.checks import (
    assert_close,
    assert_gradients_match_differences,
    assert_refused,
    run,
    seeded,
)

# Between them these reach every kernel, with whole and partial vectors, tiles and parts.
SHAPES = [
    ((13, 70), (70, 83)),
    ((75, 300), (300, 147)),
    ((3, 7, 40), (40, 21)),
    ((7, 40), (3, 40, 21)),
    ((2, 1, 9, 20), (3, 20, 17)),
    ((5, 70), (70, 90)),
    ((9, 5000), (5000, 6)),
    ((37, 50), (50,)),
    ((600,), (600, 2100)),
    ((3, 2, 33), (3, 33, 19)),
    ((3, 19, 33), (33, 2)),
    ((20_000,), (20_000,)),
    ((11, 3), (3, 37)),
    ((41, 5, 5), (41, 5, 5)),
    ((1, 1), (1, 1)),
    ((4, 0), (0, 3)),
    ((0, 2, 3), (3, 2)),
    ((301, 3), (3, 2)),
    ((131, 2, 4), (131, 4, 3)),
    ((2, 131, 1, 3), (2, 131, 3, 1)),
    ((3, 37, 90), (3, 90, 3)),
    ((21, 9000), (9000, 2)),
    ((2, 13, 9), (9, 8000)),
    ((45, 200), (200, 11)),
    ((45, 1100), (1100, 7)),
    ((4, 1, 3), (4, 3, 20)),
    ((150, 600), (600, 150)),
    ((333,), (333, 41)),
    ((301, 39), (39, 7)),
    ((2, 259, 4099), (2, 4099, 7)),
    ((2, 301, 13), (2, 13, 1)),
    ((299, 21), (21,)),
]


def drawn(*shapes, dtype=np.float64):
    random = np.random.default_rng(0)
    return [random.uniform(-2, 2, shape).astype(dtype) for shape in shapes]


def flipped(x):
    return x if x.ndim < 2 else x.swapaxes(-1, -2)


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
@pytest.mark.parametrize("transpose_x", [False, True])
@pytest.mark.parametrize("transpose_y", [False, True])
def test_matmul_in_every_layout(shapes, transpose_x, transpose_y):
    x, y = drawn(*shapes, dtype=np.float32)
    inputs = [flipped(x) if transpose_x else x, flipped(y) if transpose_y else y]
    actual = run("matmul", *inputs, transpose_x=transpose_x, transpose_y=transpose_y)
    assert_close(actual, x.astype(float) @ y)


@pytest.mark.parametrize("shapes", [SHAPES[k] for k in (2, 3, 4, 7, 12, 15)], ids=str)
def test_matmul_gradients(shapes):
    args = {"transpose_z": True, "alpha": 1.5}
    assert_gradients_match_differences("matmul", drawn(*shapes), args)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("shapes", [SHAPES[k] for k in (0, 7, 11, 12, 18)], ids=str)
def test_integer_products_are_exact_and_wrap(dtype, shapes):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    x, y = (random.integers(limits.min, limits.max, shape, dtype) for shape in shapes)
    actual = run("matmul", x, y)
    assert actual.dtype == dtype
    assert_close(actual, x @ y)


@pytest.mark.parametrize("columns", [2, 8, 9, 17])
def test_narrow_float64_layers(columns):
    x, weights, bias = drawn((301, 7), (7, columns), (columns,))
    assert_close(run("matmul", x, weights), x @ weights)
    assert_close(run("xw_plus_b", x, weights, bias), x @ weights + bias)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_halves_are_summed_as_float32(dtype):
    assert run("matmul", np.ones(4096, dtype), np.ones(4096, dtype)) == 4096


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 5), (5, 5)])
def test_long_products_do_not_drift(rows, columns):
    depth = 2**20
    x, y = np.full((rows, depth), 0.1, np.float32), np.ones((depth, columns), np.float32)
    assert_close(run("matmul", x, y), np.full((rows, columns), depth * 0.1))


@pytest.mark.parametrize("shapes", [SHAPES[k] for k in (0, 7, 8, 12, 17, 23, 24, 28, 31)], ids=str)
def test_nan_and_infinity_reach_only_their_own_results(shapes):
    x, y = drawn(*shapes, dtype=np.float32)
    larger = x if x.size > y.size else y
    larger[0, -1], larger[-1, 0] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        assert_close(run("matmul", x, y), x.astype(float) @ y)


@pytest.mark.parametrize("shapes", [((3, 7, 40), (40, 21)), ((1, 9), (9, 5))], ids=str)
def test_dense_layer(shapes):
    x, weights, bias = drawn(*shapes, shapes[1][1:], dtype=np.float32)
    assert_close(run("xw_plus_b", x, weights, bias), x.astype(float) @ weights + bias)


@pytest.mark.parametrize(("of_x", "of_y"), [([], []), ([1], [2]), ([2, 0], [0, 1]), ([-1], [0])])
def test_tensormmul(of_x, of_y):
    x, y = drawn((2, 3, 4), (4, 2, 3))
    actual = run("tensormmul", x, y, dimensions_x=of_x, dimensions_y=of_y)
    assert_close(actual, np.tensordot(x, y, (of_x, of_y)))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ba", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("iji->ji", [(3, 2, 3)]),
        ("aA, A", [(2, 3), (3,)]),
        (",i->i", [(), (3,)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...i->...", [(2, 3, 4, 2)]),
        ("ij,ij->j", [(1, 3), (4, 3)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("ab,cd,bc,d->a", [(2, 3), (4, 2), (3, 4), (2,)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = drawn(*shapes)
    assert_close(run("einsum", *inputs, equation=equation), np.einsum(equation, *inputs))
    assert_gradients_match_differences("einsum", inputs, {"equation": equation})


@seeded
@given(st.lists(st.text("abcd", max_size=4), min_size=1, max_size=3), st.permutations("abcd"))
def test_einsum_on_drawn_equations(terms, order):
    output = "".join(letter for letter in order[:2] if letter in "".join(terms))
    equation = f"{','.join(terms)}->{output}"
    inputs = drawn(*([2 + ord(letter) % 2 for letter in term] for term in terms))
    assert_close(run("einsum", *inputs, equation=equation), np.einsum(equation, *inputs))


def attention(queries, keys, values, mask):
    rows = [x.transpose(-1, -2) for x in (queries, keys, values)]
    kept = torch.tensor(mask)[:, None, None]
    return torch.nn.functional.scaled_dot_product_attention(*rows, kept).transpose(-1, -2)


def multi_head(queries, keys, values, w_queries, w_keys, w_values, w_output, mask):
    pairs = ((w_queries, queries), (w_keys, keys), (w_values, values))
    heads = attention(*(torch.einsum("hpf,bft->bhpt", *pair) for pair in pairs), mask)
    return w_output.T @ heads.flatten(1, 2)


@pytest.mark.parametrize(
    ("name", "oracle", "shapes"),
    [
        ("dot_product_attention", attention, [(2, 3, 4, 6), (2, 3, 4, 3), (2, 3, 5, 3)]),
        (
            "multi_head_dot_product_attention",
            multi_head,
            [(2, 4, 6), (2, 5, 3), (2, 2, 3), (3, 2, 4), (3, 2, 5), (3, 4, 2), (12, 7)],
        ),
    ],
)
def test_attention_and_its_gradient(name, oracle, shapes):
    inputs, mask = drawn(*shapes), np.array([[True, False, True], [True, True, False]])
    tensors = [torch.tensor(x, requires_grad=True) for x in inputs]
    expected = oracle(*tensors, mask)
    output, weights = run(name, *inputs, mask, with_weights=True)
    assert_close(output, expected.detach())
    assert_close(weights.sum(2), np.ones((2, 3, 6)))
    (grad,) = drawn(output.shape)
    grads = run(f"{name}_bp", *inputs, grad, mask.astype(np.float32))
    wanted = torch.autograd.grad(expected, tensors, torch.tensor(grad))
    for actual, each in zip(grads, wanted, strict=True):
        assert_close(actual, each)


def test_masked_steps_get_no_weight_whatever_their_score():
    keys, values = [[[1e12, 1.0, np.nan]]] * 2, [[[1.0, 2.0, 6.0]]] * 2
    output = run("dot_product_attention", [[[1.0]]] * 2, keys, values, [[0, 1, 0], [0, 0, 0]])
    assert_close(output, [[[2]], [[3]]])


@pytest.mark.parametrize(
    ("pattern", "name", "shapes", "args"),
    [
        ("as many columns", "matmul", [(2, 3), (2, 3)], {}),
        ("as many columns", "matmul", [(), (1,)], {}),
        ("do not broadcast", "matmul", [(2, 1, 1), (3, 1, 1)], {}),
        ("upstream gradient", "matmul_bp", [(2, 3), (3, 4), (4, 2)], {}),
        ("each output", "xw_plus_b", [(2, 3), (3, 4), (3,)], {}),
        ("pair up", "tensormmul", [(2, 3), (2, 3)], {"dimensions_x": 0, "dimensions_y": 1}),
        ("terms of letters", "einsum", [(2,)], {"equation": "i->i; x"}),
        ("one for each", "einsum", [(2,)], {"equation": "i,i"}),
        ("one letter for each axis", "einsum", [(2,)], {"equation": "i...j"}),
        ("each once", "einsum", [(2,)], {"equation": "i->ii"}),
        ("2 and 3", "einsum", [(2,), (3,)], {"equation": "i,i"}),
        ("takes queries", "dot_product_attention", [(1, 2, 3), (1, 2, 4), ()], {}),
        ("a mask", "dot_product_attention", [(1, 2, 3), (1, 2, 4), (1, 2, 4), (1, 3)], {}),
    ],
)
def test_refusals(pattern, name, shapes, args):
    assert_refused(pattern, name, *map(np.ones, shapes), **args)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(17, 1301, 1003), (403, 530, 1210), (301, 140, 24), (99, 16, 7)]
)
def test_groups_of_panels_and_overhanging_rows(rows, depth, columns, dtype):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, s).astype(dtype) for s in [(rows, depth), (depth, columns)])
    np.testing.assert_array_equal(run("matmul", a, b), a @ b)
