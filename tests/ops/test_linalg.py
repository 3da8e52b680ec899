import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg

import ops_core
from ops_core.calls import bind
from ops_core.catalogue import find
from ops_core.control import Control
from ops_core.errors import CancelledError, InvalidCallError, LimitError
from ops_core.kernels.kernel import launch
from ops_core.kernels.linalg import panels
from tests.checks import assert_close, assert_gradients_match_differences, assert_refused, run

SQUARES = [
    (2, 201, 201),
    (1, 1),
    (37, 3, 3),
    (2, 3, 9, 9),
    (3, 20, 20),
    (2, 130, 130),
    (9, 16, 16),
    (19, 37, 37),
    (0, 0),
    (0, 3, 3),
]
RECTANGLES = [(1, 1), (2, 5, 3), (2, 3, 5), (4, 4), (90, 70), (3, 0), (0, 3), (0, 2, 3)]
SINGULAR = [np.zeros((2, 2)), np.arange(1.0, 10).reshape(3, 3), np.ones((40, 40))]


def drawn(shape):
    return np.random.default_rng(len(shape)).normal(size=shape)


def flipped(x):
    return x.swapaxes(-1, -2)


def regular(shape):
    """Well conditioned, with determinants near 1, and in need of pivoting."""
    size = shape[-1]
    return np.roll(drawn(shape) / (4 * size**0.5 + 4) + np.eye(size), 1, -2)


def definite(shape):
    return regular(shape) @ flipped(regular(shape))


@pytest.mark.parametrize("shape", SQUARES, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
class TestSquareMatrices:
    def test_inverse_and_determinants(self, shape, dtype):
        x = regular(shape)
        assert_close(run("matrix_inverse", x.astype(dtype)), np.linalg.inv(x))
        assert_close(run("matrix_determinant", x.astype(dtype)), np.linalg.det(x))
        logarithm = run("log_matrix_determinant", 2 * x.astype(dtype))
        assert_close(logarithm, np.linalg.slogdet(2 * x)[1])

    def test_cholesky(self, shape, dtype):
        x = 4 * definite(shape)
        assert_close(run("cholesky", x.astype(dtype)), np.linalg.cholesky(x))
        assert_close(run("logdet", x.astype(dtype)), np.linalg.slogdet(x)[1])

    def test_lu(self, shape, dtype):
        x = regular(shape)
        packed, order = run("lu", x.astype(dtype))
        product = (np.tril(packed, -1) + np.eye(shape[-1], dtype=dtype)) @ np.triu(packed)
        assert_close(product, np.take_along_axis(x, order[..., None], -2))
        assert (abs(np.tril(packed, -1)) <= 1).all()

    @pytest.mark.parametrize("adjoint", [False, True])
    @pytest.mark.parametrize("sides", [1, 400])
    def test_solutions(self, shape, dtype, adjoint, sides):
        b = drawn((*shape[:-1], sides))
        for name, a, read, args in (
            ("solve", regular(shape), np.copy, {}),
            ("triangular_solve", definite(shape), np.tril, {}),
            ("triangular_solve", definite(shape), np.triu, {"lower": False}),
        ):
            x = run(name, a.astype(dtype), b.astype(dtype), adjoint=adjoint, **args)
            assert_close(x, np.linalg.solve(flipped(read(a)) if adjoint else read(a), b))


@pytest.mark.parametrize("size", [7, 23])
def test_each_matrix_of_a_batch_takes_its_own_pivots(size):
    x = drawn((35, size, size))
    packed, order = run("lu", x)
    sources, lower, upper = scipy.linalg.lu(x, p_indices=True)
    assert_close(packed, np.tril(lower, -1) + upper, 10)
    assert_close(order, np.argsort(sources))


@pytest.mark.parametrize("size", [5, 40])
@pytest.mark.parametrize("name", ["lu", "matrix_inverse", "matrix_determinant", "cholesky"])
def test_gradients_of_larger_factorisations(name, size):
    x = definite((2, size, size)) if name == "cholesky" else regular((2, size, size))
    assert_gradients_match_differences(name, [x], {})


@pytest.mark.parametrize("shape", RECTANGLES, ids=str)
@pytest.mark.parametrize("full", [False, True])
class TestRectangles:
    def test_qr(self, shape, full):
        x = drawn(shape)
        q, r = run("qr", x, full_matrices=full)
        assert q.shape == np.linalg.qr(x, "complete" if full else "reduced").Q.shape
        assert_close(q @ r, x)
        assert_close(r, np.triu(r))
        assert_orthonormal(q)
        signs = [np.sign(np.diagonal(m, 0, -2, -1))[..., : shape[-2] - 1] for m in (r, x)]
        assert_close(*signs)

    def test_svd(self, shape, full):
        x, rank = drawn(shape), min(shape[-2:])
        s, u, v = run("svd", x, full_matrices=full)
        expected = np.linalg.svd(x, full)
        assert (u.shape, v.shape) == (expected.U.shape, flipped(expected.Vh).shape)
        assert_close(s, expected.S)
        assert_close(run("svd", x, compute_uv=False), expected.S)
        assert_close(u[..., :rank] * s[..., None, :] @ flipped(v[..., :rank]), x)
        assert_orthonormal(u)
        assert_orthonormal(v)


@pytest.mark.parametrize(
    ("shape", "full"),
    [((2, 270, 270), False), ((700, 41), True), ((16_001, 33), False), ((70, 3500), False)],
)
def test_qr_of_large_matrices(shape, full):
    x = drawn(shape)
    x[..., 5] = 0
    q, r = run("qr", x, full_matrices=full)
    assert_close(q @ r, x)
    assert_close(r, np.triu(r))
    assert_orthonormal(q)
    if shape[-2] == shape[-1]:
        assert_close(np.linalg.det(q), np.full(2, -1.0))


def assert_orthonormal(x):
    products = flipped(x) @ x
    assert_close(products, np.broadcast_to(np.eye(x.shape[-1]), products.shape))


@pytest.mark.parametrize("size", [1, 2, 5])
def test_q_is_one_reflection_for_each_row_but_the_last(size):
    for x in (drawn((9, size, size)), np.triu(drawn((9, size, size)))):
        assert_close(np.linalg.det(run("qr", x)[0]), np.full(9, (-1) ** (size - 1)))


@pytest.mark.parametrize("name", ["qr", "svd"])
def test_columns_that_are_not_unique_have_no_gradient(name):
    x, args = drawn((4, 2)), {"full_matrices": True}
    upstream = [np.ones_like(y) for y in run(name, x, **args)]
    with pytest.raises(InvalidCallError, match="not unique"):
        ops_core.grad(name, [x], upstream, args=args)
    upstream[name == "svd"][:, 2:] = 0
    thin = ops_core.grad(name, [x], [np.ones_like(y) for y in run(name, x)])
    assert_close(ops_core.grad(name, [x], upstream, args=args)[0], thin[0])


def test_equal_singular_values_have_a_gradient():
    upstream = [np.ones(3), np.zeros((3, 3)), np.zeros((3, 3))]
    assert_close(ops_core.grad("svd", [np.eye(3)], upstream)[0], np.eye(3))


@pytest.mark.parametrize(
    ("x", "cofactors"),
    [([[1, 2], [2, 4]], [[4, -2], [-2, 1]]), ([[0]], [[1]]), (np.zeros((3, 3)), np.zeros((3, 3)))],
)
def test_a_singular_determinant_has_a_gradient(x, cofactors):
    x = np.array(x, float)
    assert run("matrix_determinant", x) == 0
    assert run("log_matrix_determinant", x) == -np.inf
    (grad,) = ops_core.grad("matrix_determinant", [x], [np.array(1.0)])
    np.testing.assert_allclose(grad, cofactors, atol=1e-12)


@pytest.mark.parametrize("size", [2, 3])
def test_small_determinants_under_every_pivoting(size):
    x = drawn((200, size, size))
    assert_close(run("matrix_determinant", x), np.linalg.det(x))
    assert_close(run("log_matrix_determinant", x), np.linalg.slogdet(x)[1])


def test_determinants_survive_overflow_on_the_way():
    assert_close(run("matrix_determinant", np.diag([1e200, -1e200, 1e-200, 1e-199])), -10)
    assert_close(run("matrix_determinant", np.diag([1e200, -1e200, 1e-300])), -1e100)
    assert_close(run("log_matrix_determinant", np.eye(4) * 1e300), 1200 * np.log(10))


@pytest.mark.parametrize("x", SINGULAR, ids=len)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_singular_matrices_are_refused(x, dtype):
    batch = np.stack([np.eye(len(x)), x]).astype(dtype)
    assert_refused(r"index \[1\] is singular", "matrix_inverse", batch)
    assert_refused("singular", "solve", batch, batch)
    assert_refused("singular", "lu", batch)


def test_badly_scaled_matrices_are_not_singular():
    assert_close(run("matrix_inverse", np.diag([1e-30, 1e30])), np.diag([1e30, 1e-30]))
    expected = scipy.linalg.invhilbert(6)
    np.testing.assert_allclose(run("matrix_inverse", scipy.linalg.hilbert(6)), expected, 1e-7)


@pytest.mark.parametrize("size", [3, 40, 300])
@pytest.mark.parametrize("name", ["matrix_inverse", "matrix_determinant", "cholesky", "lu", "qr"])
def test_nan_is_kept(name, size):
    x = np.eye(size)
    x[1, 1] = np.nan
    assert any(np.isnan(y).any() for y in ops_core.execute(name, [x]))


@pytest.mark.parametrize("size", [3, 40, 300])
def test_cholesky_refuses_an_infinity_that_is_not_definite(size):
    for place, value in (((1, 1), -np.inf), ((0, 1), np.inf)):
        x = np.eye(size)
        x[place] = x[place[::-1]] = value
        assert_refused("not positive definite", "cholesky", x)


def with_diagonals(x, values):
    result, places = x.copy(), np.arange(values.shape[-1])
    result[..., places, places] = values
    return result


@pytest.mark.parametrize(
    ("name", "inputs", "args", "oracle"),
    [
        ("triu", [(2, 4, 70)], {"diagonal": 2}, lambda x: np.triu(x, 2)),
        ("triu", [(5,)], {"diagonal": -1}, lambda x: np.triu(x, -1)),
        ("triu", [(3, 2)], {"diagonal": -(2**63)}, np.copy),
        ("triu", [(0, 2**40)], {}, np.copy),
        ("matrix_band_part", [(5, 4)], {"lower": 1, "upper": 0}, lambda x: np.tril(np.triu(x, -1))),
        ("matrix_band_part", [(2, 3)], {"lower": 9, "upper": -1}, np.copy),
        ("trace", [(2, 3, 5)], {}, lambda x: np.trace(x, 0, 1, 2)),
        ("trace", [(2, 0, 5)], {}, lambda x: np.zeros(2)),
        ("diag", [(1, 3)], {}, lambda x: np.diag(x[0])),
        ("diag_part", [(2, 3, 2, 3)], {}, lambda x: np.einsum("ijij->ij", x)),
        ("matrix_diag", [(2, 3)], {}, lambda x: x[..., None] * np.eye(3)),
        ("matrix_diag_part", [(2, 5, 3)], {}, lambda x: np.diagonal(x, 0, 1, 2)),
        ("matrix_set_diag", [(4, 2), (2,)], {}, lambda x, d: np.where(np.eye(4, 2), d, x)),
        ("diag", [(301,)], {}, np.diag),
        ("matrix_diag", [(5000, 3)], {}, lambda x: x[..., None] * np.eye(3)),
        ("eye", [], {"rows": 300, "columns": 91}, lambda: np.eye(300, 91)),
        ("matrix_set_diag", [(99, 40, 7), (99, 7)], {}, with_diagonals),
        ("matrix_set_diag", [(99, 7, 40), (99, 7)], {}, with_diagonals),
        ("cross", [(2, 21, 3), (2, 21, 3)], {}, np.cross),
        ("tri", [], {"rows": 3, "columns": 5, "diagonal": -1}, lambda: np.tri(3, 5, -1)),
        ("eye", [], {"rows": 2, "batch_shape": 3}, lambda: np.tile(np.eye(2), (3, 1, 1))),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_structure(name, inputs, args, oracle, dtype):
    random = np.random.default_rng(0)
    arrays = [random.integers(-9, 9, shape).astype(dtype) for shape in inputs]
    assert_close(run(name, *arrays, **args), oracle(*arrays))


def test_triangles_drop_nan_and_keep_gradients_at_zero():
    assert_close(run("triu", [[1, np.inf], [np.nan, 2]]), [[1, np.inf], [0, 2]])
    assert_close(run("triu_bp", np.zeros(2), np.array([[1, 2], [np.inf, 4]])), [1, 6])


def test_eye_takes_its_extents_as_inputs():
    assert_close(run("eye", [2], [3], [1]), np.eye(2, 3)[None])


@pytest.mark.parametrize(
    ("pattern", "name", "inputs"),
    [
        ("not positive definite", "cholesky", [np.diag([1.0, -1.0])]),
        ("not positive definite", "logdet", [np.ones((40, 40))]),
        ("not positive definite", "cholesky", [np.diag([*[1.0] * 150, *[-1.0] * 51])]),
        ("singular", "triangular_solve", [np.diag(np.arange(20.0)), np.ones((20, 1))]),
        ("not symmetric", "cholesky", [np.array([[4.0, 1], [2, 4]])]),
        ("not symmetric", "logdet", [np.tri(40)]),
        (r"\[17\] is not symmetric", "cholesky", [np.array([np.eye(20)] * 17 + [np.tri(20)])]),
        (r"\[17\] is singular", "lu", [np.array([np.eye(20)] * 17 + [np.ones((20, 20))])]),
        ("singular", "triangular_solve", [np.diag([1.0, 0]), np.ones((2, 1))]),
        ("NaN or infinity", "svd", [np.array([[1, np.inf]])]),
        ("square matrix", "matrix_inverse", [np.ones((2, 3))]),
        ("a matrix", "qr", [np.ones(3)]),
        ("as many rows", "solve", [np.eye(2), np.ones(2)]),
        ("ends in 3", "cross", [np.ones(2), np.ones(2)]),
        ("two equal halves", "diag_part", [np.ones((2, 3))]),
        (r"needs \[2\]", "matrix_set_diag", [np.ones((2, 3)), np.ones(3)]),
        ("needs lower", "matrix_band_part", [np.ones((2, 3))]),
        ("none negative", "eye", [np.array([2, -3])]),
    ],
)
def test_refusals(pattern, name, inputs):
    assert_refused(pattern, name, *inputs)


@pytest.mark.parametrize("name", ["eye", "tri"])
def test_huge_results_are_refused_before_they_are_made(name):
    with pytest.raises(LimitError):
        run(name, rows=2**27)


@pytest.mark.skipif(sys.platform != "linux", reason="Threads are counted in /proc.")
def test_lapack_starts_no_threads_and_leaves_the_environment_alone():
    script = """
import os, numpy
from ops_core.kernels.linalg import lapack
threads = len(os.listdir("/proc/self/task"))
assert lapack._library().scipy_openblas_get_num_threads() == 1
assert len(os.listdir("/proc/self/task")) == threads
assert os.system('test "$OPENBLAS_NUM_THREADS" = 2') == 0
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0


def test_one_matrix_serves_a_batch_of_right_sides_without_being_repeated():
    a, b = regular((130, 130)), drawn((50, 2, 130, 1))
    call = bind(find("solve"), [a, b])
    assert_close(call.run()[0], np.linalg.solve(a, b))
    assert call.last_plan.working_bytes < 5 * (a.nbytes + b.nbytes)


@pytest.mark.parametrize("name", ["lu", "cholesky"])
def test_a_large_factorisation_stops_between_panels(name, monkeypatch):
    control, launches = Control(), []

    def launch_and_cancel(*arguments, **options):
        launches.append(launch(*arguments, **options))
        control.cancel()

    monkeypatch.setattr(panels, "launch", launch_and_cancel)
    with pytest.raises(CancelledError):
        bind(find(name), [np.eye(201)]).run(control)
    assert len(launches) == 1


@pytest.mark.parametrize(
    ("shape", "dtype", "unit"),
    [((2, 2), np.float32, 1e-30), ((4, 3), np.float64, 1e300), ((4, 4), np.float64, 1e-300)],
)
def test_singular_values_of_many_tiny_matrices(shape, dtype, unit):
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 401, *shape))
    x[1] = random.integers(-1, 2, x[1].shape)  # zero, singular and with equal values
    x[2] *= 10.0 ** random.integers(-7, 1, (401, 1, shape[1]))
    x = (x * unit).astype(dtype)
    expected = np.linalg.svdvals(x.astype(np.float64) / unit)
    error = abs(run("svd", x, compute_uv=False).astype(np.float64) / unit - expected)
    assert (error <= 8 * np.finfo(dtype).eps * expected[..., :1]).all()
    x[2, 400, 1, 1] = np.inf
    assert_refused("no singular values", "svd", x, compute_uv=False)
