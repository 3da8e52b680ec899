"""The shape and creation ops, against NumPy."""

import numpy as np
import pytest

import ops_core
from ops_core.calls import bind
from ops_core.catalogue import find
from ops_core.control import Control, Limits
from ops_core.errors import LimitError
from tests.checks import assert_gradients_match_differences, assert_refused, run

X = np.random.default_rng(0).integers(0, 100, (4, 6, 5)).astype("float32")
EMPTY = np.zeros((2, 0, 3), "float32")

# The op, its further inputs, its arguments, and the same in NumPy.
MOVES = [
    ("reshape", [[-1, 10]], {}, lambda x: x.reshape(-1, 10)),
    ("reshape", [], {"shape": [8, 15], "order": "F"}, lambda x: x.reshape(8, 15, order="F")),
    ("reshape", [[0, -1]], {"zero_keeps_extent": True}, lambda x: x.reshape(4, -1)),
    ("flatten", [], {"order": 102}, lambda x: x.ravel("F")),
    ("flatten_2d", [], {"axis": -1}, lambda x: x.reshape(24, 5)),
    ("flatten_2d", [], {"axis": 3}, lambda x: x.reshape(120, 1)),
    ("expand_dims", [[0, -1]], {}, lambda x: x[None, ..., None]),
    ("squeeze", [], {"axes": 1}, lambda x: x),
    ("transpose", [], {}, np.transpose),
    ("permute", [[-1, 0, 1]], {}, lambda x: x.transpose(2, 0, 1)),
    ("broadcast_to", [[2, 4, 6, 5]], {}, lambda x: np.stack([x, x])),
    ("slice", [[1, 6, 2], [-1, 0, 2]], {}, lambda x: x[1:, 6:, 2:4]),
    ("strided_slice", [[-1, 1], [-99, 99], [-2, 3]], {}, lambda x: x[::-2, 1::3]),
    (
        "strided_slice",
        [[9, 0, 0, -2], [2, 0, 0, 0]],
        {"begin_mask": 1, "ellipsis_mask": 2, "new_axis_mask": 4, "shrink_axis_mask": 8},
        lambda x: x[:2, ..., None, -2],
    ),
    ("tile", [[2, 1, 3]], {}, lambda x: np.tile(x, (2, 1, 3))),
    ("tile", [[2, 0, 3]], {}, lambda x: np.tile(x, (2, 0, 3))),
    ("repeat", [], {"repeats": 3, "axis": -1}, lambda x: x.repeat(3, -1)),
    ("repeat", [[2, 0, 1, 3]], {}, lambda x: x.repeat([2, 0, 1, 3], 0)),
    ("reverse", [[0, -1]], {}, lambda x: x[::-1, :, ::-1]),
    ("roll", [], {"shifts": -127}, lambda x: np.roll(x, -127)),
    ("roll", [[1, -8, 3], [0, 2, 0]], {}, lambda x: np.roll(x, (1, -8, 3), (0, 2, 0))),
    ("unstack", [], {"axis": 1}, lambda x: list(x.swapaxes(0, 1))),
    ("split", [1], {"count": 3}, lambda x: np.split(x, 3, 1)),
    ("split_v", [[1, 0, -1], -1], {}, lambda x: np.split(x, [1, 1], -1)),
    (
        "pad",
        [[[-1, 0], [0, 0], [2, -2]]],
        {},
        lambda x: np.pad(x[1:, :, :3], [(0, 0), (0, 0), (2, 0)]),
    ),
]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(("name", "inputs", "args", "oracle"), MOVES)
@pytest.mark.parametrize("dtype", ["bool", "int16", "float32"])
def test_elements_move_as_in_numpy(name, inputs, args, oracle, dtype):
    x = (X % 2 if dtype == "bool" else X).astype(dtype)
    expected = oracle(x)
    outputs = ops_core.execute(name, [x, *inputs], args=args)
    for output, wanted in zip(
        outputs, expected if isinstance(expected, list) else [expected], strict=True
    ):
        assert_same(output, wanted)


@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric", "edge", "wrap"])
def test_padding_of_any_width(mode):
    random = np.random.default_rng(1)
    for _ in range(25):
        x = random.normal(size=random.choice([1, 2, 3, 12], random.integers(1, 5)))
        margins = random.choice([0, 1, 2, 3, 7], (x.ndim, 2))
        assert_same(run("pad", x, margins, mode=mode), np.pad(x, margins, mode))
        assert_gradients_match_differences("pad", [x, margins], {"mode": mode})


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_and_space(mode):
    x = np.arange(2 * 18 * 4 * 5, dtype="int32").reshape(2, 18, 4, 5)
    if mode == "DCR":
        spread = x.reshape(2, 3, 3, 2, 4, 5).transpose(0, 3, 4, 1, 5, 2).reshape(2, 2, 12, 15)
    else:
        spread = x.reshape(2, 2, 3, 3, 4, 5).transpose(0, 1, 4, 2, 5, 3).reshape(2, 2, 12, 15)
    for layout, order in (("NCHW", (0, 1, 2, 3)), ("NHWC", (0, 2, 3, 1))):
        args = {"block_size": 3, "mode": mode, "data_format": layout}
        assert_same(run("depth_to_space", x.transpose(order), **args), spread.transpose(order))
        assert_same(run("space_to_depth", spread.transpose(order), **args), x.transpose(order))


@pytest.mark.parametrize("blocks", [(3, 2), (1, 4), (7, 2), (5, 5)])
@pytest.mark.parametrize("befores", [(0, 0), (1, 0), (9, 5)])
def test_batch_and_space(blocks, befores):
    afters = -np.add(X.shape[1:], befores) % blocks
    margins = np.stack([befores, afters], 1)
    whole, (rows, columns) = np.pad(X, [[0, 0], *margins]), blocks
    batched = np.concatenate([whole[:, i::rows, j::columns] for i, j in np.ndindex(blocks)])
    assert_same(run("space_to_batch_nd", X, blocks, margins), batched)
    assert_same(run("batch_to_space_nd", batched, blocks, margins), X)


@pytest.mark.parametrize(("sequence", "batch"), [(1, 0), (0, 1), (2, 0), (0, 2), (-1, 1)])
def test_reverse_sequence(sequence, batch):
    lengths = np.arange(X.shape[batch]) % (X.shape[sequence] + 1)
    expected = X.copy()
    for row, length in zip(np.moveaxis(expected, (batch, sequence), (0, 1)), lengths, strict=True):
        row[:length] = row[:length][::-1].copy()
    actual = run("reverse_sequence", X, lengths, sequence_axis=sequence, batch_axis=batch)
    assert_same(actual, expected)


def test_split_finds_its_data_in_either_input():
    x = np.arange(4, dtype="int64")
    for inputs in ([np.int32(0), x], [x, np.int32(0)], [0, x]):
        assert_same(run("split", *inputs, count=2)[1], x[2:])


@pytest.mark.parametrize(
    ("positional", "expected"),
    [
        ({"i_args": [4]}, np.arange(4, dtype="int32")),
        ({"i_args": [-7, 1, 3]}, np.array([-7, -4, -1], "int32")),
        ({"i_args": [2**60, 2**60 + 2]}, np.array([2**60, 2**60 + 1])),
        ({"i_args": [3, 1]}, np.zeros(0, "int32")),
        ({"t_args": [1, 1.3, 0.1]}, np.array([1, 1.1, 1.2], "float32")),
        ({"t_args": [3], "d_args": ["int8"]}, np.arange(3, dtype="int8")),
    ],
)
def test_range(positional, expected):
    assert_same(ops_core.execute("range", [], **positional)[0], expected)


def test_lin_space_ends_exactly():
    values = run("lin_space", 0.1, 0.0, 38)
    np.testing.assert_allclose(values, np.linspace(0.1, 0, 38), rtol=1e-13)
    assert_same(run("lin_space", 3, 9, 1), np.array([3.0]))


@pytest.mark.parametrize("depth", [3, 70])
def test_onehot(depth):
    many = np.random.default_rng(0).integers(-1, depth + 1, 3001)
    marked = run("onehot", many, depth=depth, on=5, off=-1, dtype="float16")
    assert_same(marked, np.where(many[:, None] == np.arange(depth), 5, -1).astype("float16"))
    labels = np.array([[2, -1], [depth, 0]])
    expected = np.where(labels[:, None] == np.arange(depth)[:, None], 5, -1).astype("int8")
    assert_same(run("onehot", labels, depth=depth, axis=1, on=5, off=-1, dtype="int8"), expected)
    assert run("onehot", -1, 3, negative_indices=True).tolist() == [0, 0, 1]


@pytest.mark.parametrize(("count", "extent"), [(3, 8), (9000, 37), (7, 20_000)])
@pytest.mark.parametrize("dtype", ["bool", "float16", "int64"])
def test_sequence_mask(count, extent, dtype):
    lengths = np.arange(count) % (extent + 2) - 1
    expected = (np.arange(extent) < lengths[:, None]).astype(dtype)
    assert_same(run("sequence_mask", lengths, extent, dtype=dtype), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
@pytest.mark.parametrize(("start", "delta"), [(-3000, 3), (2**24 - 2000, 1), (2**31 - 1, -1)])
def test_a_whole_range_is_rounded_once(start, delta, dtype):
    with np.errstate(over="ignore"):
        expected = (start + delta * np.arange(5000)).astype(dtype)
    got = run("range", start=start, limit=start + delta * 5000, delta=delta, dtype=dtype)
    assert_same(got, expected)


@pytest.mark.parametrize("shape", [(), (0, 3), (9000,), (70, 1, 91), (3000, 2)])
@pytest.mark.parametrize("share", [0, 0.02, 1])
def test_where_lists_the_true_elements(shape, share):
    mask = np.asarray(np.random.default_rng(2).random(shape) < share)
    assert_same(run("Where", mask), np.argwhere(mask))


@pytest.mark.parametrize(
    ("name", "inputs", "args", "shape"),
    [
        ("reshape", [EMPTY, [-1, 0]], {}, (6, 0)),
        ("reshape", [EMPTY, [4, -1]], {}, (4, 0)),
        ("squeeze", [EMPTY[:1]], {}, (0, 3)),
        ("concat", [EMPTY, EMPTY], {"axis": 2}, (2, 0, 6)),
        ("pad", [EMPTY, [[0, 0], [1, 1], [0, 0]]], {}, (2, 2, 3)),
        ("roll", [EMPTY], {"shifts": 1, "axes": 1}, (2, 0, 3)),
        ("sequence_mask", [np.zeros(0, int)], {"max_length": 2}, (0, 2)),
        ("pad", [1.0, np.zeros((0, 2), int)], {}, ()),
        ("tile", [1.0], {}, ()),
        ("transpose", [1.0], {}, ()),
        ("shape_of", [1.0], {}, (0,)),
    ],
)
def test_empty_tensors_and_scalars(name, inputs, args, shape):
    assert run(name, *inputs, **args).shape == shape


@pytest.mark.parametrize(
    ("pattern", "name", "inputs", "args"),
    [
        ("only one extent", "reshape", [X, [-1, -1]], {}),
        ("negative extent", "reshape", [X, [-2, -60]], {}),
        ("twice", "transpose", [X, [0, 1, -2]], {}),
        ("does not fit axis 1", "slice", [X, [0, 4, 0], [1, 3, 1]], {}),
        (r"strides\[0\] is 0", "strided_slice", [X, [0], [1], [0]], {}),
        ("only on axis 0", "concat", [X, X[:, 1:]], {}),
        ("equal shapes", "stack", [X, X[1:]], {}),
        ("equal parts", "split", [X], {"count": 3}),
        ("add up to 4", "split_v", [X, [1, 2]], {}),
        ("at most 4096", "unstack", [np.zeros(5000)], {}),
        ("from 0 to 2", "mirror_pad", [[1, 2, 3], [3, 0]], {}),
        ("nothing to pad with", "pad", [np.zeros(0), [1, 0]], {"mode": "edge"}),
        ("from 0 to 6", "reverse_sequence", [X, [1, 2, 7, 0]], {}),
        ("no end", "range", [0, 1, 0], {}),
        ("uint8", "range", [], {"limit": 300, "dtype": "uint8"}),
        ("int32", "fill", [[2]], {"value": 1.5, "dtype": "int32"}),
        ("multiple of 2", "space_to_depth", [X[None]], {"block_size": 2}),
        (r"\[4, 6, 5\].*\[8, 6, 5\]", "concat_bp", [X, X, X], {}),
    ],
)
def test_refusals(pattern, name, inputs, args):
    assert_refused(pattern, name, *inputs, **args)


@pytest.mark.parametrize(
    ("name", "inputs", "args"),
    [
        ("range", [], {"limit": 2**45}),
        ("lin_space", [0, 1, 2**45], {}),
        ("fill", [[2**45], 1], {}),
        ("tile", [[1, 2], [2**45]], {}),
        ("repeat", [[1, 2], [1, 2**45]], {}),
        ("pad", [[1, 2], [0, 2**45]], {}),
        ("pad", [[1, 2], [0, 2**45]], {"mode": "reflect"}),
        ("onehot", [[1], 2**45], {}),
        ("sequence_mask", [[2**45]], {}),
        ("scatter_nd", [[[1]], [1], [2**45]], {}),
        ("dynamic_stitch", [[2**45], [1]], {}),
    ],
)
def test_a_huge_output_is_refused_before_anything_is_allocated(name, inputs, args):
    with pytest.raises(LimitError, match="NDOPS_MAX_OUTPUT_BYTES"):
        bind(find(name), inputs, args).run(Control(Limits(max_output_bytes=1000)))


@pytest.mark.parametrize("width", [2, 4, 6])
def test_bytes_are_tiled_into_any_address(width):
    x = np.arange(3 * width, dtype="uint8").reshape(3, width)
    out = np.zeros(1 + 3000 * x.size, "uint8")[1:].reshape(3, -1)
    ops_core.execute("tile", [x], args={"repeats": [1, 3000]}, out=out)
    assert_same(out, np.tile(x, (1, 3000)))


def test_onehot_has_gradients_for_its_values():
    inputs, upstream = [[2, 0, 7], 3, 5.0, -1.0], np.arange(9.0).reshape(3, 3)
    *_, on, off = ops_core.grad("onehot", inputs, [upstream], args={"dtype": "float64"})
    assert (on, off) == (5, 31)
    assert run("onehot", np.zeros((2, 0), int), depth=3).shape == (2, 0, 3)
