import numpy as np
import pytest
import torch

import ops_core
from tests.checks import assert_close, assert_refused, run

IMAGES = np.random.default_rng(0).normal(size=(2, 3, 9, 21))
CORNERS = {"coordinate_transformation_mode": "align_corners"}
SMOOTH = {"antialias": True, "exclude_outside": True}


@pytest.mark.parametrize("sizes", [(4, 8), (20, 47), (5, 30)])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}, {}),
        ({"nearest_mode": "round_prefer_ceil"}, {"mode": "nearest-exact"}),
        ({"mode": "linear"}, {"mode": "bilinear"}),
        ({"mode": "cubic"}, {"mode": "bicubic"}),
        ({"mode": "cubic", **CORNERS}, {"mode": "bicubic", "align_corners": True}),
        ({"mode": "linear", **SMOOTH}, {"mode": "bilinear", "antialias": True}),
        (
            {"mode": "cubic", "cubic_coeff_a": -0.5, **SMOOTH},
            {"mode": "bicubic", "antialias": True},
        ),
    ],
)
def test_agrees_with_pytorch(sizes, ours, theirs):
    expected = torch.nn.functional.interpolate(torch.from_numpy(IMAGES), sizes, **theirs)
    assert_close(run("resize", IMAGES, sizes=sizes, axes=[-2, -1], **ours), expected.numpy())


def matrix_of(size, output, mode):
    identity = torch.eye(size, dtype=torch.float64)[None, None]
    name = {"nearest": "nearest-exact", "linear": "bilinear", "cubic": "bicubic"}[mode]
    return torch.nn.functional.interpolate(identity, (output, size), mode=name)[0, 0].numpy()


def applied(matrices, x):
    for axis, matrix in enumerate(matrices):
        x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
    return x


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 2e-3)])
def test_any_axes_are_resized_with_their_gradient(mode, dtype, tolerance):
    random = np.random.default_rng(1)
    extents = [1, 3, 5, 15, 17, 33, 47]  # odd, so that no cell lies halfway
    for _ in range(40):
        shape = random.choice(extents, random.integers(1, 5))
        sizes = np.where(random.random(len(shape)) < 0.6, random.choice(extents, len(shape)), shape)
        x, grad = (random.normal(size=each).astype(dtype) for each in (shape, sizes))
        matrices = [matrix_of(int(a), int(b), mode) for a, b in zip(shape, sizes, strict=True)]
        args = {"sizes": sizes.tolist(), "mode": mode}
        for got, expected in (
            (run("resize", x, **args), applied(matrices, x)),
            (
                ops_core.grad("resize", [x], [grad], args=args)[0],
                applied([matrix.T for matrix in matrices], grad),
            ),
        ):
            assert got.dtype == dtype
            assert abs(got - expected).max() <= tolerance * abs(expected).max(), (shape, sizes)


@pytest.mark.parametrize("dtype", ["bool", "int64"])
@pytest.mark.parametrize("channels", [3, 19])
def test_nearest_cells_keep_their_bits(dtype, channels):
    x = np.random.default_rng(2).integers(0, 2, (9, 21, channels)) * (2**62 + 1)
    y = run("resize", x.astype(dtype), scales=[2, 3, 1])
    assert np.array_equal(y, x.astype(dtype).repeat(2, 0).repeat(3, 1))


@pytest.mark.parametrize(("up", "down"), [(1, 3), (7, 10), (6, 5), (1, 10), (3, 5)])
@pytest.mark.parametrize("size", [30, 31])
def test_a_float32_scale_stands_for_its_fraction(up, down, size):
    floor = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    y = run("resize", np.arange(size), None, np.float32([up / down]), **floor)
    assert y.tolist() == [k * down // up for k in range(size * up // down)]


def test_a_crop_extrapolates():
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": -1}
    y = run("resize", [0, 8, 16], sizes=[4], roi=[0.5, 1.25], mode="linear", **crop)
    assert y.tolist() == [8, 12, 16, -1]


def test_an_infinity_stays_out_of_cells_that_give_it_no_weight():
    y = run("resize", [1, np.inf], sizes=[3], mode="linear", **CORNERS)
    assert y.tolist() == [1, np.inf, np.inf]


def test_integers_round_and_saturate():
    x = np.array([0, 0, 255, 255], np.uint8)
    exact = run("resize", x.astype(float), scales=[2], mode="cubic")
    assert_close(run("resize", x, scales=[2], mode="cubic"), exact.round().clip(0, 255))


def test_the_aspect_ratio_can_be_kept():
    y = run("resize", IMAGES, sizes=[6, 7], axes=[2, 3], keep_aspect_ratio_policy="not_larger")
    assert y.shape == (2, 3, 3, 7)


def test_refusals():
    assert_refused("just one of them", "resize", IMAGES, sizes=[4, 4])
    assert_refused("empty shape", "resize", np.zeros(0), sizes=[4])
