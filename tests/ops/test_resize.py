import numpy as np
import pytest
import torch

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
