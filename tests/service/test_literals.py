import numpy as np
import pytest

from ops_core.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT8, UINT64
from ops_core.errors import InvalidCallError
from ops_core.literals import CHUNK, rounded, to_array, to_json


@pytest.mark.parametrize(
    ("values", "dtype", "shape", "data"),
    [
        (7, FLOAT32, [], [7.0]),
        ([[], []], INT32, [2, 0], []),
        ([["NaN", "-Infinity"], [2.5, True]], BFLOAT16, [2, 2], ["NaN", "-Infinity", 2.5, 1.0]),
        ([2**64 - 1, 6.0], UINT64, [2], [2**64 - 1, 6]),
        ([2**53 + 1, 1.0], INT64, [2], [2**53 + 1, 1]),
        ([1, 0.0, True], BOOL, [3], [True, False, True]),
        ((np.float32(0.5), np.int8(2)), FLOAT16, [2], [0.5, 2.0]),
    ],
)
def test_values_are_read_exactly(values, dtype, shape, data):
    assert to_json(to_array(values, dtype)) == {"dtype": dtype.name, "shape": shape, "data": data}


@pytest.mark.parametrize(
    ("values", "dtype", "cause"),
    [
        ([[1], 2], INT32, "ragged"),
        ([1, [2]], INT32, "ragged"),
        ([[1, 2], [3], [4, 5, 6]], INT32, "ragged"),
        ([1, None], FLOAT32, "holds null"),
        (["1.5"], FLOAT32, "holds a string"),
        ([300], UINT8, "cannot hold 300"),
        ([0] * CHUNK + [-1], UINT8, "cannot hold -1"),
        ([1.5], INT32, "cannot hold 1.5"),
        (["NaN"], INT32, "cannot hold nan"),
        ([2], BOOL, "cannot hold 2"),
        ([1e6], FLOAT16, "too large"),
        ([10**400], FLOAT64, "too large"),
        (["NaN", 10**400], FLOAT64, "too large"),
        ([2**63], INT64, "cannot hold 9223372036854775808"),
        ([np.ones(1)], FLOAT64, "another tensor"),
        ([np.ones(1, int)], INT64, "another tensor"),
        ([np.int64(2**24 + 1)], FLOAT32, "does not round"),
        ([2**24 + 1], FLOAT32, "does not round"),
        ([0.5, 2**53 + 1], FLOAT64, "does not round"),
    ],
)
def test_what_a_dtype_cannot_hold_is_refused(values, dtype, cause):
    with pytest.raises(InvalidCallError, match=cause):
        to_array(values, dtype)


def test_integers_may_round_to_a_dtype_that_the_caller_named():
    assert to_array([2**24 + 1], FLOAT32, round_integers=True).tolist() == [2**24]


@pytest.mark.parametrize("shape", [(2 * CHUNK + 3,), (CHUNK + 1, 3), (3, 1, CHUNK - 1)])
@pytest.mark.parametrize("dtype", [FLOAT32, INT32])
def test_long_lists_keep_their_order(shape, dtype):
    array = np.arange(np.prod(shape), dtype=dtype).reshape(shape)
    np.testing.assert_array_equal(to_array(array.tolist(), dtype), array, strict=True)


@pytest.mark.parametrize("sign", [1, -1])
def test_bfloat16_is_rounded_once(sign):
    patterns = np.arange(0x7F7F, dtype=np.uint16)
    below, above = (sign * (patterns + k).view(BFLOAT16).astype(FLOAT64) for k in (0, 1))
    tie = (below + above) / 2
    assert (rounded(np.nextafter(tie, below), BFLOAT16).astype(FLOAT64) == below).all()
    assert (rounded(np.nextafter(tie, above), BFLOAT16).astype(FLOAT64) == above).all()
    even = np.where(patterns % 2, above, below)
    assert (rounded(tie, BFLOAT16).astype(FLOAT64) == even).all()
    assert float(rounded(sign * 1e39, BFLOAT16)) == sign * np.inf
