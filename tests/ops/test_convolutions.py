"""Convolutions and their gradients against PyTorch in float64, on shapes that reach each method."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import ops_core
from ops_core import control
from ops_core.catalogue import find
from ops_core.dtypes import FLOAT32, FLOAT64
from ops_core.trace.recording import Trace
from tests.checks import assert_close, assert_memory_is_counted, assert_refused, run, seeded

CONVOLUTIONS = {1: "conv1d", 2: "conv2d", 3: "conv3dnew"}
SPATIAL = {1: "W", 2: "HW", 3: "DHW"}


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(FLOAT32).astype(FLOAT64) for shape in shapes]


def torch_convolution(x, w, b=None, padding=0, padding_end=None, **args):
    rank = x.ndim - 2
    before = np.broadcast_to(padding, rank)
    after = before if padding_end is None else np.broadcast_to(padding_end, rank)
    margins = np.stack([before, after], 1)[::-1].ravel().tolist()
    return getattr(functional, f"conv{rank}d")(functional.pad(x, margins), w, b, **args)


def torch_deconvolution(x, w, b, **args):
    return getattr(functional, f"conv_transpose{x.ndim - 2}d")(x, w, b, **args)


def with_gradients(function, inputs):
    tensors = [torch.tensor(x, requires_grad=True) for x in inputs]
    y = function(*tensors)
    [grad] = normal(y.shape)
    return y.detach().numpy(), grad, torch.autograd.grad(y, tensors, torch.tensor(grad))


def check(name, oracle, shapes, args, last=False, weights_format="OIYX", dtype=FLOAT32):
    """`shapes` and `oracle` are in PyTorch's formats; the op is given the same in others."""
    rank = len(shapes[0]) - 2

    def image(x):
        return np.moveaxis(np.asarray(x), 1, -1) if last else np.asarray(x)

    def filters(w):
        places = {"OIYX": (0, 1), "OYXI": (0, -1), "YXIO": (-1, -2)}[weights_format]
        return np.moveaxis(np.asarray(w), (0, 1), places)

    x, w, b = normal(*shapes)
    y, grad, (x_grad, w_grad, b_grad) = with_gradients(oracle, [x, w, b])
    data_format = f"N{SPATIAL[rank]}C" if last else f"NC{SPATIAL[rank]}"
    args = args | {"data_format": data_format, "weights_format": weights_format}
    inputs = [a.astype(dtype) for a in (image(x), filters(w), b, image(grad))]
    assert_close(run(name, *inputs[:3], **args), image(y))
    expected = image(x_grad), filters(w_grad), b_grad
    for actual, wanted in zip(run(f"{name}_bp", *inputs, **args), expected, strict=True):
        assert_close(actual, wanted)


def check_convolution(x, w, args, **formats):
    name = CONVOLUTIONS[len(x) - 2]
    check(name, lambda *given: torch_convolution(*given, **args), [x, w, w[:1]], args, **formats)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    ("x", "w", "args"),
    [
        ((2, 70, 13, 15), (75, 70, 3, 3), {"padding": 1}),
        ((3, 25, 12, 11), (33, 25, 3, 3), {"padding": [0, 3], "padding_end": [2, 0]}),
        ((1, 300, 9, 8), (130, 300, 1, 1), {}),
        ((2, 40, 15, 14), (64, 40, 1, 1), {"stride": 2}),
        ((2, 3, 31, 30), (64, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((2, 1, 30, 33), (20, 1, 5, 5), {"padding": 2}),
        ((5, 6, 40, 41), (2, 6, 3, 2), {"dilation": [2, 3]}),
        ((2, 24, 14, 13), (36, 8, 3, 3), {"groups": 3, "stride": [2, 1], "padding": 1}),
        ((2, 37, 19, 23), (37, 1, 3, 3), {"groups": 37, "padding": 1}),
        ((2, 37, 19, 33), (74, 1, 5, 3), {"groups": 37, "stride": 2, "dilation": [1, 2]}),
        ((2, 20, 9, 31), (20, 1, 5, 5), {"groups": 20, "stride": 2, "padding": 2}),
        ((2, 40, 6, 9), (6, 20, 2, 3), {"groups": 2, "stride": [2, 3]}),
        ((3, 18, 5, 4), (7, 18, 5, 4), {}),
        ((2, 16, 9, 20, 19), (8, 16, 3, 2, 3), {"padding": 1, "stride": [1, 2, 2]}),
        ((3, 20, 2500), (3, 20, 4), {"padding": 2}),
        ((2, 5, 700), (18, 5, 4), {"dilation": 9, "padding": 27, "padding_end": 0}),
        ((2, 6, 5, 6, 7), (20, 6, 2, 3, 3), {"padding": 1, "stride": [1, 2, 3]}),
        ((1, 18, 4, 5, 9), (18, 1, 3, 3, 3), {"padding": 1, "groups": 18}),
        ((2, 3, 21, 43), (3, 1, 3, 5), {"groups": 3, "padding": [1, 2]}),
        ((2, 7, 150, 30), (7, 1, 4, 2), {"groups": 7, "stride": [2, 1], "dilation": [3, 2]}),
        ((2, 1, 12, 14), (1, 1, 3, 3), {"padding": 40, "dilation": 39}),
        ((2, 24, 21, 18), (26, 24, 5, 6), {"stride": 2, "padding": [2, 5]}),
        ((2, 2, 700), (1, 2, 13), {"stride": 3, "padding": 1}),
        ((1, 32, 1, 9), (4, 16, 5, 7), {"stride": [2, 3], "padding": 6, "groups": 2}),
        ((2, 30, 27, 25), (6, 30, 3, 3), {"stride": 2, "padding": 1}),
        ((1, 251, 17, 19), (7, 251, 3, 3), {"padding": 1}),
        ((2, 64, 27, 25), (16, 32, 5, 5), {"stride": 2, "padding": 2, "groups": 2}),
        ((2, 3, 23, 20), (40, 3, 3, 4), {"padding": 1, "dilation": [2, 3]}),
        ((2, 2, 7, 8, 9), (40, 2, 2, 2, 3), {"padding": 1}),
        ((1, 5, 4, 3), (6, 5, 3, 3), {"padding": 90, "dilation": 90}),
        ((1, 5, 4, 3), (6, 5, 2, 2), {"padding": 100, "stride": 99}),
    ],
)
def test_each_method(x, w, args, last):
    check_convolution(x, w, args, last=last)


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 2)])
@pytest.mark.parametrize(
    ("x", "padding"),
    [((2, 10, 5, 5), 0), ((1, 19, 1, 2), 6), ((2, 33, 6, 9), 1), ((1, 130, 5, 261), 2)],
)
def test_a_depthwise_window_at_every_edge(x, padding, kernel, stride):
    args = {"groups": x[1], "padding": padding, "stride": stride}
    check_convolution(x, (x[1], 1, kernel, kernel), args, last=True)


@pytest.mark.parametrize(
    ("x", "w", "groups"), [((2, 30, 27, 25), (6, 30, 3, 3), 1), ((2, 20, 9, 9), (20, 1, 3, 3), 20)]
)
def test_infinities_reach_only_their_own_sums(x, w, groups):
    x, w = normal(x, w)
    x[0, -1, 2, 2] = x[0, -3, 6, 6] = x[1, 0, 0, 0] = x[1, 1, -1, -1] = np.inf
    args = {"stride": 2, "groups": groups}
    y, grad, (_, w_grad) = with_gradients(lambda *given: functional.conv2d(*given, **args), [x, w])
    x, grad = (np.moveaxis(a, 1, -1).astype(FLOAT32) for a in (x, grad))
    w, args = w.astype(FLOAT32), args | {"data_format": "NHWC", "weights_format": "OIYX"}
    assert_close(run("conv2d", x, w, **args), np.moveaxis(y, 1, -1))
    assert_close(run("conv2d_bp", x, w, grad, **args)[1], w_grad.numpy())


@st.composite
def geometries(draw, ranks):
    rank, groups = draw(st.sampled_from(ranks)), draw(st.integers(1, 3))

    def each(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    args = {"stride": each(1, 3), "dilation": each(1, 2), "padding": each(0, 2), "groups": groups}
    formats = {
        "last": draw(st.booleans()),
        "weights_format": draw(st.sampled_from(["YXIO", "OIYX", "OYXI"])),
        "dtype": FLOAT64,
    }
    return each(5, 9), each(1, 3), draw(st.integers(1, 5)), draw(st.integers(1, 5)), args, formats


@seeded
@given(geometries([1, 2, 3]))
def test_any_convolution(geometry):
    extents, kernel, inputs, outputs, args, formats = geometry
    groups = args["groups"]
    check_convolution(
        (2, inputs * groups, *extents), (outputs * groups, inputs, *kernel), args, **formats
    )


@seeded
@given(geometries([2, 3]))
def test_any_deconvolution(geometry):
    extents, kernel, inputs, outputs, args, formats = geometry
    args["output_padding"] = [stride - 1 for stride in args["stride"]]
    channels = inputs * args["groups"]
    shapes = (2, channels, *extents), (channels, outputs, *kernel), (outputs * args["groups"],)
    name = f"deconv{len(extents)}d"
    check(name, lambda *given: torch_deconvolution(*given, **args), shapes, args, **formats)


def test_deconvolution_into_windows_that_do_not_overlap():
    shapes, args = [(2, 6, 4, 5), (6, 17, 2, 2), (34,)], {"stride": 2, "groups": 2}
    check("deconv2d", lambda *given: torch_deconvolution(*given, **args), shapes, args)


@pytest.mark.parametrize("weights_format", ["YXIO", "OIYX", "OYXI"])
def test_depthwise_orders_its_outputs_by_channel(weights_format):
    def oracle(x, w, b):
        filters = w.transpose(0, 1).reshape(10, 1, 3, 2)
        return torch_convolution(x, filters, b, padding=[1, 0], padding_end=1, groups=5)

    shapes = [(2, 5, 6, 7), (2, 5, 3, 2), (10,)]
    check("depthwise_conv2d", oracle, shapes, {"same_mode": True}, weights_format=weights_format)


@pytest.mark.parametrize("channels", [1, 3])
def test_separable_takes_both_steps(channels):
    def oracle(x, depth, point, b):
        filters = depth.permute(2, 3, 0, 1).reshape(2 * channels, 1, 3, 3)
        filtered = functional.conv2d(x, filters, groups=channels)
        return functional.conv2d(filtered, point.permute(3, 2, 0, 1), b.reshape(-1))

    x, *others = normal((2, channels, 6, 7), (3, 3, channels, 2), (1, 1, 2 * channels, 4), (1, 4))
    y, grad, expected = with_gradients(oracle, [x, *others])
    assert_close(run("sconv2d", x, *others), y)
    for actual, wanted in zip(run("sconv2d_bp", x, grad, *others), expected, strict=True):
        assert_close(actual, wanted)


def test_a_third_input_of_sconv2d_may_be_the_bias():
    inputs = normal((1, 3, 4, 4), (2, 2, 3, 2), (6,))
    assert_close(run("sconv2d", *inputs), run("depthwise_conv2d", *inputs))


def test_padding_modes():
    x, w = [[[1, 2, 3, 4, 5]]], [[[100]], [[10]], [[1]]]
    [causal] = ops_core.execute("conv1d", [x, w], i_args=[3, 2, 0, 1, 2])
    assert causal.tolist() == [[[1, 123, 345]]]
    assert run("conv1d", x, w[1:], same_mode=True).tolist() == [[[12, 23, 34, 45, 50]]]
    assert run("conv1d", x, w[2:], same_mode=True, stride=5).tolist() == [[[1]]]
    assert run("deconv2d", [[[[1, 2]]]], [w], same_mode=True, stride=[1, 2]).tolist() == [
        [[[100, 10, 201, 20]]]
    ]


def test_padding_far_beyond_the_image_is_not_written_out():
    x, w = normal((1, 2, 3, 3), (3, 3, 2, 4))
    far = {"padding": 2**31 - 1, "dilation": 2**31 - 1}
    assert_close(run("conv2d", x, w, **far), run("conv2d", x, w[1:2, 1:2]))


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_stay_in_their_windows(value, stride):
    x, w = normal((1, 24, 16, 16), (64, 24, 3, 3))
    x[0, 3, 6, 9] = x[0, 0, 0, 15] = value
    expected = torch_convolution(torch.tensor(x), torch.tensor(w), padding=1, stride=stride)
    narrow = x.astype(FLOAT32), w.astype(FLOAT32)
    y = run("conv2d", *narrow, padding=1, stride=stride, weights_format="OIYX")
    assert_close(y, expected.numpy())


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("channels", "groups", "stride"), [(24, 1, 1), (4, 2, 1), (3, 3, 1), (20, 20, 2), (5, 1, 2)]
)
def test_a_weight_that_is_not_finite_stays_in_the_cells_it_reaches(
    channels, groups, stride, data_format
):
    x, w = normal((1, channels, 15, 16), (channels, channels // groups, 3, 3))
    w[0, 0, 0, 0] = 0
    args = {"stride": stride, "groups": groups}
    expected = torch_deconvolution(torch.tensor(x), torch.tensor(w), None, **args).numpy()
    w[0, 0, 0, 0] = np.inf
    expected[0, 0, : 15 * stride : stride, : 16 * stride : stride] = x[0, 0] * np.inf
    if data_format == "NHWC":
        x, expected = np.moveaxis(x, 1, -1), np.moveaxis(expected, 1, -1)
    narrow = x.astype(FLOAT32), w.astype(FLOAT32)
    y = run("deconv2d", *narrow, weights_format="OIYX", data_format=data_format, **args)
    assert_close(y, expected)


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("channels", "groups", "args"),
    [
        (20, 20, {}),
        (20, 20, {"stride": 2}),
        (20, 20, {"dilation": 2}),
        (3, 3, {}),
        (5, 1, {}),
        (24, 1, {}),
    ],
)
def test_an_infinite_weight_makes_nan_of_the_padding(channels, groups, args, data_format):
    x = np.ones((2, channels, 15, 17), FLOAT32)
    w = np.ones((channels, channels // groups, 3, 3), FLOAT32)
    w[0, 0, 0, 0], w[-1, 0, 2, 2] = np.inf, -np.inf
    args, bias = args | {"groups": groups}, np.ones(channels, FLOAT32)
    padded = functional.pad(torch.tensor(x, dtype=torch.float64), [1] * 4)
    expected = functional.conv2d(padded, torch.tensor(w, dtype=torch.float64), **args).numpy() + 1
    assert np.isnan(expected[:, 0, 0]).all()
    if data_format == "NHWC":
        x, expected = np.moveaxis(x, 1, -1), np.moveaxis(expected, 1, -1)
    args |= {"padding": 1, "weights_format": "OIYX", "data_format": data_format}
    assert_close(run("conv2d", x, w, bias, **args), expected)


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("groups", "stride", "padding"), [(20, 1, 1), (20, 2, 1), (20, 3, 4), (20, 1, 3), (1, 1, 1)]
)
def test_an_infinite_gradient_makes_nan_of_the_padding(groups, stride, padding, data_format):
    x, w = np.ones((2, 20, 15, 17), FLOAT32), np.ones((20, 20 // groups, 3, 3), FLOAT32)
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    windows = windows[:, :, ::stride, ::stride]
    grad = np.ones(windows.shape[:4], FLOAT32)
    grad[0, 0, 0, 0], grad[1, -1, -1, 3], grad[0, 9, 3, 3] = np.inf, -np.inf, np.inf
    with np.errstate(invalid="ignore"):
        sums = (windows * grad[..., None, None]).sum((0, 2, 3))
    assert np.isnan(sums[0, 0, 0])
    if data_format == "NHWC":
        x, grad = np.moveaxis(x, 1, -1), np.moveaxis(grad, 1, -1)
    args = {"stride": stride, "padding": padding, "groups": groups, "data_format": data_format}
    _, w_grad = run("conv2d_bp", x, w, grad, weights_format="OIYX", **args)
    assert_close(w_grad, np.broadcast_to(sums[:, None], w.shape))


def test_a_window_deeper_than_a_chunk_is_cut_within_a_run():
    x, w = (np.rint(2 * a) for a in normal((3, 77, 21, 19), (40, 77, 5, 3)))
    expected = torch_convolution(torch.tensor(x), torch.tensor(w)).numpy()
    x, w = x.astype(FLOAT32), w.astype(FLOAT32)
    np.testing.assert_array_equal(run("conv2d", x, w, weights_format="OIYX"), expected)
    y = run("conv2d", np.moveaxis(x, 1, -1).copy(), w, weights_format="OIYX", data_format="NHWC")
    np.testing.assert_array_equal(np.moveaxis(y, -1, 1), expected)


@pytest.mark.parametrize(("inputs", "groups"), [(8, 1), (1, 20)])
def test_the_room_for_weights_that_are_not_finite_is_counted(inputs, groups):
    x = np.ones((1, 300, 300, inputs * groups), FLOAT32)
    w = np.full((3, 3, inputs, inputs * groups), np.inf, FLOAT32)
    assert_memory_is_counted("deconv2d", x, w, groups=groups, data_format="NHWC")


def test_a_channel_shuffle_before_a_convolution_is_one_copy():
    x, w = (a.astype(FLOAT32) for a in normal((2, 5, 6, 4, 9), (3, 3, 36, 1)))
    with Trace([x, w]) as trace:
        images, weights = trace.inputs
        shuffled = images.transpose([0, 4, 3, 1, 2]).reshape([2, 36, 5, 6])
        y = find("depthwise_conv2d")(shuffled, weights)
        plan = trace.plan([y.moveaxis(1, -1)])
    expected = run("depthwise_conv2d", x.transpose(0, 4, 3, 1, 2).reshape(2, 36, 5, 6), w)
    assert_close(plan.run(control.current.get(), [x, w])[0], np.moveaxis(expected, 1, -1))
    assert len(plan.steps) == 2


def test_small_integers_give_exact_sums():
    x, w = (np.rint(4 * a) for a in normal((1, 32, 16, 16), (64, 32, 3, 3)))
    y = run("conv2d", x.astype(np.int8), w.astype(np.int8), weights_format="OIYX")
    assert y.dtype == FLOAT32
    np.testing.assert_array_equal(y, torch_convolution(torch.tensor(x), torch.tensor(w)))


def test_a_long_weight_gradient_does_not_drift():
    x, w = np.full((4, 1, 512, 512), 0.1, FLOAT32), np.ones((1, 1, 1, 1), FLOAT32)
    _, w_grad = run("conv2d_bp", x, w, np.ones_like(x))
    assert w_grad.item() == pytest.approx(x.sum(dtype=FLOAT64), rel=5e-6)


@pytest.mark.parametrize(
    ("x", "w", "y"),
    [
        ((0, 3, 4, 4), (2, 2, 3, 5), (0, 5, 4, 4)),
        ((2, 0, 4, 4), (2, 2, 0, 5), (2, 5, 4, 4)),
        ((2, 3, 4, 4), (2, 2, 3, 0), (2, 0, 4, 4)),
        ((2, 3, 0, 4), (2, 2, 3, 5), (2, 5, 0, 4)),
    ],
)
def test_empty_tensors(x, w, y):
    inputs = [np.ones(x), np.ones(w), np.ones(w[-1])]
    assert_close(run("conv2d", *inputs, same_mode=True), np.ones(y))
    x_grad, w_grad, _ = run("conv2d_bp", *inputs, np.ones(y), same_mode=True)
    assert_close(x_grad, np.zeros(x))
    assert_close(w_grad, np.zeros(w))


@pytest.mark.parametrize(
    ("pattern", "name", "shapes", "args"),
    [
        ("4 axes NCHW", "conv2d", [(), (1, 1, 1, 1)], {}),
        ("must have 4 axes", "conv2d", [(1, 1, 3, 3), (2, 2)], {}),
        ("has 3 channels", "conv2d", [(1, 3, 4, 4), (2, 2, 2, 5)], {}),
        ("the kernel", "conv2d", [(1, 2, 4, 4), (2, 2, 2, 5)], {"kernel": 3}),
        ("at least one cell", "conv2d", [(1, 2, 4, 4), (0, 2, 2, 5)], {}),
        ("must fit", "conv1d", [(1, 1, 2), (3, 1, 1)], {}),
        ("multiple of groups", "conv2d", [(1, 4, 4, 4), (2, 2, 2, 5)], {"groups": 2}),
        ("stride", "conv2d", [(1, 2, 4, 4), (2, 2, 2, 5)], {"stride": 0}),
        ("The bias", "conv2d", [(1, 2, 4, 4), (2, 2, 2, 5), (4,)], {}),
        ("upstream", "conv2d_bp", [(1, 2, 4, 4), (2, 2, 2, 5), (1, 5, 4, 4)], {}),
        ("4 extents", "conv2d_input_bp", [(3,), (2, 2, 2, 5), (1, 5, 4, 4)], {}),
        ("at least one", "deconv2d", [(1, 1, 2, 2), (1, 1, 1, 1)], {"padding": 1}),
        ("the kernel", "pointwise_conv2d", [(1, 2, 4, 4), (2, 2, 2, 5)], {}),
        ("6 axes", "col2im", [(1, 2, 4, 4)], {"size": 4}),
    ],
)
def test_refusals(pattern, name, shapes, args):
    assert_refused(pattern, name, *map(np.ones, shapes), **args)


@pytest.mark.parametrize(
    "args", [{"padding": 1}, {"stride": [2, 3], "dilation": [2, 1], "padding": [0, 2]}]
)
@pytest.mark.parametrize("size", [(9, 41), (47, 300)])
def test_columns(size, args):
    [x] = normal((2, 3, *size))
    y, grad, [x_grad] = with_gradients(lambda x: functional.unfold(x, (3, 2), **args), [x])
    columns = run("im2col", x, kernel=[3, 2], **args)
    assert_close(columns.reshape(y.shape), y)
    grad = grad.reshape(columns.shape)
    assert_close(run("im2col_bp", x, grad, kernel=[3, 2], **args), x_grad)
    assert_close(run("col2im", grad, size=list(size), **args), x_grad)


def test_columns_of_integers():
    x = np.array([[[[1, 2, 3]]]], np.int16)
    columns = run("im2col", x, kernel=[1, 3], same_mode=True, padding_value=-7)
    assert columns.reshape(3, 3).tolist() == [[-7, 1, 2], [1, 2, 3], [2, 3, -7]]
    assert run("col2im", columns, size=[1, 3], padding=[0, 1]).tolist() == [[[[2, 6, 6]]]]


@pytest.mark.parametrize(
    ("x", "w", "args"),
    [
        ((2, 24, 14, 15), (3, 3, 24, 70), {"data_format": "NHWC"}),
        ((2, 300, 5, 5), (1, 1, 300, 70), {"data_format": "NHWC"}),
        ((2, 20, 9, 9), (3, 3, 1, 20), {"data_format": "NHWC", "groups": 20}),
        ((2, 6, 14, 15), (1, 1, 3, 20), {"groups": 2}),
        ((2, 6, 14, 15), (3, 3, 1, 6), {"groups": 6}),
        ((2, 6, 14, 15), (3, 3, 1, 6), {"data_format": "NHWC", "groups": 6}),
    ],
)
def test_bias_residual_and_clamp_join_the_convolution(x, w, args):
    conv2d, relu6 = find("conv2d"), find("relu6")
    x, w, bias = (a.astype(FLOAT32) for a in normal(x, w, w[-1:]))
    if "data_format" in args:
        x = np.moveaxis(x, 1, -1).copy()
    x.flat[7] = np.nan
    y = run("conv2d", x, w, bias, **args)
    residual = normal(y.shape)[0].astype(FLOAT32)

    def plan_of(layer):
        with Trace([x, w, bias, residual]) as trace:
            return trace.plan([layer(*trace.inputs)])

    bare = plan_of(lambda x, w, *_: conv2d(x, w, **args))
    whole = plan_of(lambda x, w, bias, residual: relu6(conv2d(x, w, bias, **args) + residual))
    assert len(whole.steps) == len(bare.steps)
    [actual] = whole.run(control.current.get(), [x, w, bias, residual])
    np.testing.assert_array_equal(actual, np.clip(y + residual, 0, 6))
