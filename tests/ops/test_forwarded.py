"""Calls as ND4J's Java classes spell them, where that is not the plain table of slots."""

import numpy as np
import pytest

import ops_core
from ops_core import execute
from ops_core.errors import InvalidCallError
from tests.checks import assert_close, run

CUBE = np.arange(30.0).reshape(2, 3, 5)


@pytest.mark.parametrize("code", [-99, -102])
def test_the_storage_order_of_a_reshape_does_not_move_values(code):
    assert_close(execute("reshape", [CUBE], i_args=[code, 6, 5])[0], CUBE.reshape(6, 5))
    assert_close(execute("reshape", [CUBE, [10, 3]], i_args=[code])[0], CUBE.reshape(10, 3))


def test_a_square_block_may_come_as_both_its_sides():
    inputs = [np.arange(72.0).reshape(4, 2, 3, 3), [[0, 1], [0, 0]]]
    expected = run("batch_to_space", *inputs, block_size=2)
    assert_close(execute("BatchToSpace", inputs, i_args=[2, 2])[0], expected)
    with pytest.raises(InvalidCallError, match="must be square; batch_to_space_nd"):
        execute("BatchToSpace", inputs, i_args=[2, 1])


def test_the_axes_of_a_scan_may_come_once_for_each_of_them():
    (sums,) = execute("CumSum", [CUBE], i_args=[0, 0, 1, 2, 1, 2])
    assert_close(sums, CUBE.reshape(2, 15).cumsum(1).reshape(CUBE.shape))


def test_an_empty_array_stitches_beside_rows_of_any_shape():
    stitched = run("dynamic_stitch", np.zeros(0, int), [1, 0], np.zeros(0), CUBE)
    assert_close(stitched, CUBE[::-1])


def test_each_toggled_tensor_keeps_its_dtype():
    inputs = [np.array([0, 9], np.uint8), np.array([9], np.int32)]
    for toggled, x in zip(run("toggle_bits", *inputs), inputs, strict=True):
        np.testing.assert_array_equal(toggled, ~x, strict=True)


def test_integers_are_clipped_by_their_global_norm():
    first, second, norm = run("clip_by_global_norm", np.array([6]), np.array([8]), clip_value=1)
    assert_close(np.concatenate([first, second, norm[None]]), [0.6, 0.8, 10])


def test_javas_upsampling_gradient_sends_the_forward_arguments():
    inputs = [np.zeros((1, 1, 1, 2)), np.arange(4.0).reshape(1, 1, 1, 4)]
    assert ops_core.execute("Upsampling2dDerivative", inputs, i_args=[1, 2, 1])[0].tolist() == [
        [[[1, 5]]]
    ]
