import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ops_core
from ops_core.dtypes import FLOAT32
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


@settings(seeded, max_examples=150)
@given(calls(rank=2, largest=40), st.integers(4, 40), st.integers(1, 9))
def test_every_tiling_matches_the_oracle(call, widest_row, most_rows):
    from ops_core.families.pooling import schedule, tiling

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiling, "_WIDEST_ROW", widest_row)
        patch.setattr(tiling, "_MOST_ROWS", 4 * most_rows)
        patch.setattr(tiling, "_LEAST_CHANNEL_BLOCK", 16)
        patch.setattr(tiling, "_WORTH_PLANNING", 0)
        patch.setattr(schedule, "_BLOCK_VECTORS", 2 * widest_row)
        assert_matches_oracle(*call)
