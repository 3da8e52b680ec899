import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ops_core
from ops_core.calls import bind
from ops_core.catalogue import find
from ops_core.control import Control
from ops_core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from ops_core.errors import InvalidCallError
from ops_core.families.pooling import schedule, slabs, taps, tiling
from ops_core.families.pooling.planes import Pool
from ops_core.families.pooling.pools import pool_windows
from ops_core.families.windows import window_axes
from ops_core.trace.recording import Trace
from tests.checks import assert_close, assert_refused, run, seeded
from tests.ops import pooling_oracle as oracle

NAMES = {2: "{}pool2d", 3: "{}pool3dnew"}


def assert_matches_oracle(kind, shape, args, dtype=FLOAT32, scale=1.0):
    name, random = NAMES[len(shape) - 2].format(kind), np.random.default_rng(0)
    # Few distinct values, so that ties and zeros are everywhere.
    x = (random.integers(-9, 10, shape) / 4 * scale).astype(dtype)
    if oracle.windows_of(shape, args) is None:
        assert_refused("must fit|padding alone", name, x, **args)
        return
    y, grad, x_grad = oracle.pool(kind, x, args, random)
    assert_close(run(name, x, **args), y)
    if name == "maxpool2d":
        maxima, indices = run("max_pool_with_argmax", x, **args)
        assert_close(maxima, y)
        indices = indices.reshape(len(x), -1)
        scattered = np.zeros((len(x), x[0].size))
        np.add.at(scattered, (np.arange(len(x))[:, None], indices), grad.reshape(len(x), -1))
        np.testing.assert_allclose(scattered.reshape(shape), x_grad, atol=1e-9)
    assert_close(run(f"{name}_bp", x, grad, **args), x_grad)
    ops_core.execute(f"{name}_bp", [x, grad], args=args, out=[x])
    assert_close(x, x_grad)


@st.composite
def calls(draw, rank, largest):
    def each_axis(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    kind = draw(st.sampled_from(["max", "avg", "pnorm"][: 5 - rank]))
    args = {
        "kernel": each_axis(1, 5),
        "stride": each_axis(1, 4),
        "dilation": each_axis(1, draw(st.sampled_from([1, 3]))),
        "same_mode": draw(st.integers(0, 3)) == 3,
        "ceil_mode": draw(st.booleans()),
        "data_format": draw(st.integers(0, 1)),
    }
    for side in ("padding", "padding_end"):
        args[side] = [draw(st.integers(0, kernel - 1)) for kernel in args["kernel"]]
    if kind == "avg":
        args["divisor"] = draw(st.integers(0, 1))
    if kind == "pnorm":
        args["p"] = draw(st.integers(1, 4))
    batch, channels = draw(st.integers(1, 3)), draw(st.sampled_from([1, 2, 3, 7, 16, 19, 48]))
    extents = each_axis(1, largest)
    shape = (batch, *extents, channels) if args["data_format"] else (batch, channels, *extents)
    return kind, shape, args


@settings(seeded, max_examples=200)
@given(calls(rank=2, largest=24))
def test_images_match_the_oracle(call):
    assert_matches_oracle(*call)


@settings(seeded, max_examples=40)
@given(calls(rank=3, largest=8))
def test_volumes_match_the_oracle(call):
    assert_matches_oracle(*call)


@settings(seeded, max_examples=60)
@given(calls(rank=3, largest=16), st.sampled_from([1, 100, 3000]))
def test_slabs_match_the_oracle(call, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slabs, "SLAB_SIZE", size)
        assert_matches_oracle(*call)


@pytest.mark.parametrize("kind", ["max", "avg", "pnorm"])
@pytest.mark.parametrize(
    ("shape", "args"),
    [
        ((5, 24, 3, 3), {"kernel": 3}),
        ((5, 24, 7, 7), {"kernel": 7, "stride": 9, "padding_end": 2}),
        ((7, 18, 4, 5), {"kernel": [2, 3], "stride": [2, 1], "padding": [0, 1]}),
        ((90, 2, 2, 3), {"kernel": 2, "data_format": 1}),
        ((2, 3, 12, 20), {"kernel": [4, 5], "stride": [4, 5]}),
        ((2, 9, 70, 1), {"kernel": [3, 1], "stride": 2, "padding": [1, 0]}),
    ],
)
def test_tiny_and_evenly_cut_images_match_the_oracle(kind, shape, args):
    assert_matches_oracle(kind, shape, args | {"p": 3} if kind == "pnorm" else args)


@pytest.mark.parametrize("shape", [(4, 8, 64, 64, 96), (1, 1, 256, 256, 192)])
@pytest.mark.parametrize("name", ["maxpool3dnew", "avgpool3dnew_bp", "maxpool3dnew_bp"])
def test_large_volumes_need_little_memory(name, shape):
    inputs = [np.zeros(shape, FLOAT32)] * (1 + name.endswith("_bp"))
    call = bind(find(name), inputs, {"kernel": 3, "padding": 1})
    assert not call.run()[0].any()
    assert call.ready_plan().working_bytes < 1.4 * inputs[0].nbytes


def test_a_volume_of_float16_is_rounded_once():
    x = np.random.default_rng(0).integers(1024, 2048, (2, 3, 4, 4, 4)).astype(FLOAT16)
    exact = x.reshape(2, 3, 2, 2, 2, 2, 2, 2).mean((3, 5, 7), FLOAT64)
    np.testing.assert_array_equal(run("avgpool3dnew", x, kernel=2, stride=2), exact.astype(FLOAT16))


@settings(seeded, max_examples=150)
@given(calls(rank=2, largest=40), st.integers(4, 40), st.integers(1, 9))
def test_every_tiling_matches_the_oracle(call, widest_row, most_rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiling, "_WIDEST_ROW", widest_row)
        patch.setattr(tiling, "_MOST_ROWS", 4 * most_rows)
        patch.setattr(tiling, "_LEAST_CHANNEL_BLOCK", 16)
        patch.setattr(tiling, "_WORTH_PLANNING", 0)
        patch.setattr(schedule, "_BLOCK_VECTORS", 2 * widest_row)
        assert_matches_oracle(*call)


NAN, INF = np.nan, np.inf
OVERLAPPING = {"kernel": 3, "stride": 2, "padding": 1}


def row(values, dtype=FLOAT32):
    return np.array(values, dtype).reshape(1, 1, 1, -1)


def across(kernel, stride=1, padding=0, dilation=1, **others):
    window = {"kernel": [1, kernel], "stride": [1, stride], "dilation": [1, dilation]}
    return window | {"padding": [0, padding]} | others


@pytest.mark.parametrize("kind", ["max", "avg", "pnorm"])
@pytest.mark.parametrize(
    ("shape", "args"),
    [
        ((1, 1, 70, 1100), OVERLAPPING),
        ((1, 90, 300, 3), {"kernel": 2, "stride": 2, "data_format": 1}),
        ((1, 30, 150, 150), OVERLAPPING | {"data_format": 1}),
        ((2, 3, 9, 61), {"kernel": [1, 2], "dilation": 2, "same_mode": True}),
        ((2, 3, 20, 59), {"kernel": 2, "stride": 2, "padding": 1}),
        ((3, 37, 7, 7), {"kernel": 7}),
        ((3, 7, 7, 7), {"kernel": 3, "padding": 1}),
        ((1, 2, 45, 56), {"kernel": 7, "stride": 2, "padding": 3}),
        ((1, 1, 83, 29), {"kernel": 3, "stride": [3, 40], "dilation": 2, "padding": 1}),
        ((2, 17, 19, 70), {"kernel": 2, "stride": 3, "padding": 1, "data_format": 1}),
        ((2, 3, 40, 41), {"kernel": [40, 41]}),
        ((2, 40, 41, 83), {"kernel": [40, 41], "data_format": 1}),
        ((1, 2, 1, 9000), across(5, 2, 2)),
        ((1, 1, 9000, 1), {"kernel": [4, 1], "stride": 3}),
    ],
)
def test_large_images_match_the_oracle(kind, shape, args):
    assert_matches_oracle(kind, shape, args)


@pytest.mark.parametrize(
    ("kind", "x", "args", "y", "grad", "x_grad"),
    [
        ("max", [NAN, 1, 1, -NAN], across(2, 2), [NAN, NAN], [2, 3], [2, 0, 0, 3]),
        ("max", [-INF, -INF, INF], across(2, 2, 1), [-INF, INF], [2, 3], [2, 0, 3]),
        ("max", [1, 2], across(2), [2], [INF], [0, INF]),
        ("max", [-0.0, 0.0], across(2), [0], [5], [5, 0]),
        ("max", [1, 2, 3, 4], across(1, 4, same_mode=True), [1], [5], [5, 0, 0, 0]),
        ("max", [5, 1, 7, 2], across(1, 2, ceil_mode=True), [5, 7], [1, 2], [1, 0, 2, 0]),
        ("avg", [2, 4, 8], across(2, same_mode=True), [3, 6, 8], [1, 1, 1], [0.5, 1, 1.5]),
        (
            "avg",
            [3, 6, 9, 12],
            across(3, 2, 1, ceil_mode=True, divisor=1),
            [3, 9, 6],
            [3, 3, 2],
            [1, 2, 1, 2],
        ),
        ("avg", [3e38, 3e38, INF, 1], across(2, 2), [3e38, INF], [INF, 2], [INF, INF, 1, 1]),
        ("pnorm", [0, 0, 3, -4], across(2, 2), [0, 5], [1, 1], [0, 0, 0.6, -0.8]),
        ("pnorm", [0, 2], across(2), [2], [INF], [0, INF]),
        ("pnorm", [3e20, -4e20], across(2), [5e20], [1], [0.6, -0.8]),
        ("pnorm", [3e-30, 4e-30], across(2), [5e-30], [1], [0.6, 0.8]),
        ("pnorm", [1, -INF, NAN, 1], across(2, 2), [INF, NAN], [1, 1], [0, -1, NAN, NAN]),
        ("pnorm", [1, -INF], across(2), [INF], [1], [0, -1]),
        ("pnorm", [0, -2, 3], across(3, p=1), [5], [INF], [0, -INF, INF]),
        ("pnorm", [-8, 2], across(2, p=1000), [8], [1], [-1, 0]),
    ],
)
@pytest.mark.parametrize("channels", [1, 17])
def test_edge_values(kind, x, args, y, grad, x_grad, channels):
    def image(values):
        return row(values).reshape(1, 1, -1, 1).repeat(channels, -1)

    args = args | {"data_format": "NHWC"}
    assert_close(run(f"{kind}pool2d", image(x), **args), image(y))
    assert_close(run(f"{kind}pool2d_bp", image(x), image(grad), **args), image(x_grad))


@pytest.mark.parametrize(("dtype", "scale"), [(FLOAT16, 200), (BFLOAT16, 1e30), (FLOAT64, 1e-200)])
def test_norms_fit_where_their_powers_do_not(dtype, scale):
    assert_matches_oracle("pnorm", (2, 3, 9, 8), OVERLAPPING, dtype, scale)


def test_a_transposed_image_is_pooled_where_it_lies():
    x = np.random.default_rng(0).normal(size=(2, 7, 9, 19)).astype(FLOAT32)
    axes = window_axes((7, 9), (3, 3), (2, 2), (1, 1), (1, 1))
    with Trace([x]) as trace:
        y = pool_windows(trace.inputs[0].moveaxis(-1, 1), axes, "NCHW", Pool("max"))
        plan = trace.plan([y.moveaxis(1, -1)])
    assert len(plan.steps) == 1
    assert_close(plan.run(Control(), [x])[0], run("maxpool2d", x, **OVERLAPPING, data_format=1))


def test_a_long_window_does_not_drift():
    x = row([2.0**24] + [1] * 4095 + [0])
    assert run("avgpool2d", x, **across(4096, 2)).item() == np.float32((2**24 + 4095) / 4096)


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_padding_never_wins_among_integers(dtype):
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = row([lowest, highest - 1, highest], dtype)
    y, indices = run("max_pool_with_argmax", x, **across(2, 2, 1), index_dtype="int32")
    assert (y.dtype, y.ravel().tolist()) == (dtype, [lowest, highest])
    assert (indices.dtype, indices.ravel().tolist()) == ("int32", [0, 2])


@pytest.mark.parametrize("channels", [1, 3, 37])
def test_the_first_nan_or_the_first_of_equals_is_located(channels):
    cells = [np.nan, 1, 1, np.nan, 2, 2, -np.inf, -np.inf, np.nan, np.nan]
    x = np.float32(cells).repeat(channels).reshape(1, 1, -1, channels)
    y, indices = run("max_pool_with_argmax", x, kernel=[1, 2], stride=2, data_format="NHWC")
    np.testing.assert_array_equal(y[0, 0].T, [[np.nan, np.nan, 2, -np.inf, np.nan]] * channels)
    assert (indices[0, 0] == np.c_[[0, 3, 4, 6, 8]] * channels + np.arange(channels)).all()


def test_a_huge_window_on_a_tiny_image_costs_only_its_real_cells():
    args = {"kernel": 2**31 - 1, "stride": 2**30, "padding": 2**30}
    x = row([1, 5])
    assert run("maxpool2d", x, **args).ravel().tolist() == [5]
    assert run("avgpool2d_bp", x, row([6]), **args).ravel().tolist() == [3, 3]


@pytest.mark.parametrize("name", ["maxpool2d", "avgpool2d", "pnormpool2d"])
def test_empty_batches_and_channels(name):
    for shape in ((0, 2, 4, 4), (2, 0, 4, 4)):
        y = run(name, np.zeros(shape), kernel=2)
        assert y.shape == (*shape[:2], 3, 3)
        assert run(f"{name}_bp", np.zeros(shape), y, kernel=2).shape == shape


@pytest.mark.parametrize(
    ("pattern", "name", "inputs", "args"),
    [
        ("padding alone", "maxpool2d", [row([4])], across(2, 1, 1, 2)),
        ("padding alone", "avgpool2d", [row([4])], across(1, 1, 2**31 - 1)),
        ("must fit in the 2", "maxpool2d", [row([1, 2])], across(3)),
        ("stride", "avgpool2d", [row([1, 2])], across(1, 0)),
        ("argument p ", "pnormpool2d", [row([1, 2])], across(1, p=0)),
        ("4 axes NCHW", "maxpool2d", [np.zeros((3, 3))], across(1)),
        (r"\[1, 1, 1, 2\].*\[1, 1, 1, 1\]", "avgpool2d_bp", [row([1, 2])] * 2, across(2)),
        ("needs the argument type", "pooling2d", [row([1, 2])], across(1)),
        ("whole factors", "upsampling2d_bp", [row([1, 2]), row([1, 2, 3])], {"data_format": 1}),
    ],
)
def test_refusals(pattern, name, inputs, args):
    assert_refused(pattern, name, *inputs, **args)


@pytest.mark.parametrize(
    ("kind", "extra", "y"), [("MAX", 0, 4), ("avg", 1, 7 / 4), ("pnorm", 1, 7)]
)
def test_the_type_says_what_slot_nine_is(kind, extra, y):
    i_args = [2, 2, 2, 2, 0, 0, 1, 1, 1, extra, 0]
    [result] = ops_core.execute("Pooling2D", [row([3, 4])], args={"type": kind}, i_args=i_args)
    assert result.item() == y


def test_empty_windows_are_found_without_a_walk():
    for size, kernel, stride, dilation, before in itertools.product(*[range(1, 6)] * 4, range(12)):
        try:
            [axis] = window_axes([size], [kernel], [stride], [dilation], [before], [3])
        except InvalidCallError:
            continue
        windows = oracle.windows_along(size, kernel, stride, dilation, before, 3, False, False)
        assert taps.has_empty_window(axis) == (windows is None)


@pytest.mark.parametrize("data_format", [0, 1])
@pytest.mark.parametrize("factors", [(2, 3), (1, 1), (3, 2, 2)])
def test_upsampling_repeats_and_its_gradient_sums(factors, data_format):
    name, random = f"upsampling{len(factors)}d", np.random.default_rng(0)
    x = random.normal(size=(2, 3, 5, 4, 19)[: len(factors) + 2])
    expected = x
    for axis, factor in enumerate(factors, 1 + data_format):
        expected = expected.repeat(factor, axis)
    assert_close(run(name, x, factor=factors, data_format=data_format), expected)
    grad = random.normal(size=expected.shape)
    x_grad = run(f"{name}_bp", x, grad, data_format=data_format)
    assert (x_grad * x).sum() == pytest.approx((grad * expected).sum())


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT16])
@pytest.mark.parametrize("shape", [(2, 7, 7, 80), (3, 19, 23, 3), (2, 21, 20, 19)])
def test_a_global_maximum_goes_to_the_first_nan_or_best(shape, dtype):
    batch, *kernel, channels = shape
    random = np.random.default_rng(0)
    x = random.integers(-9, 10, shape).astype(dtype)
    x[0, ..., 0], x[1, 3:, 2:, 1], x[1, -1, -1, 2] = -np.inf, np.nan, np.inf
    grad = random.integers(1, 9, (batch, 1, 1, channels)).astype(dtype)
    expected = np.zeros_like(x).reshape(batch, -1, channels)
    np.put_along_axis(expected, x.reshape(expected.shape).argmax(1, keepdims=True), grad[:, 0], 1)
    actual = run("maxpool2d_bp", x, grad, kernel=kernel, data_format="NHWC")
    np.testing.assert_array_equal(actual, expected.reshape(shape))
