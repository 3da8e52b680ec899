"""Both clients against a real server."""

import asyncio
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndops
from ops_core.dtypes import BFLOAT16

X = np.arange(-4, 8, dtype=np.float32).reshape(3, 4)


class OnlyDLPack:
    __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (X.T, X.T),
        (X[::-1, ::2].astype(">f4"), X[::-1, ::2]),
        (np.broadcast_to(X[0], (5000, 4)),) * 2,
        (X[:0],) * 2,
        (X > 0,) * 2,
        (X.astype(BFLOAT16),) * 2,
        (np.int16(7), np.array(7, np.int16)),
        (OnlyDLPack(), X),
        ([[1, np.float32(2.5)]], np.array([[1, 2.5]])),
    ],
)
def test_any_layout_goes_in_and_a_writable_array_comes_out(client, given, expected):
    client.put_tensor("layout", given)
    output = client.get_tensor("layout")
    assert_array_equal(output, expected, strict=True)
    assert output.flags.writeable


@pytest.mark.slow
def test_pytorch_tensors_go_in(client):
    import torch

    tensor = torch.tensor(X, requires_grad=True)
    assert_array_equal(client.ops.relu6(tensor.T), X.T.clip(0, 6), strict=True)
    client.put_tensor("torch", tensor.bfloat16())
    assert_array_equal(client.get_tensor("torch"), X.astype(BFLOAT16), strict=True)


def test_large_outputs_are_aligned_and_apart(client):
    random = np.random.default_rng(0)
    sizes = {"uint8": 70_001, "float64": 300_000, "int16": 3, "float32": 9001}
    arrays = {name: random.integers(0, 200, size).astype(name) for name, size in sizes.items()}
    document = {"inputs": {name: {"dtype": name} for name in arrays}, "outputs": list(arrays)}
    outputs = client.run_graph(document, arrays).outputs
    client.run_graph(document, {name: array * 0 for name, array in arrays.items()})
    for name, array in arrays.items():
        assert_array_equal(outputs[name], array, strict=True)
        assert outputs[name].flags.aligned
        outputs[name][...] = 0
    assert outputs["uint8"].ctypes.data % 64 == 0


def test_gradients_and_shapes(client):
    (grad,) = client.grad("relu6", {"x": X}, [X], t_args=np.array([1.0]))
    assert_array_equal(grad, np.where((X > 1) & (X < 6), X, 0))
    assert_array_equal(client.run_op("relu6", [X], output_grads=[X], t_args=[1]).grads["x"], grad)
    spec = ndops.Spec(np.dtype("float16"), (2, 0))
    assert client.shapes("relu6", [spec]) == [spec]
    assert client.shapes("relu6", [np.float32]) == [(np.float32, None)]


@pytest.mark.parametrize("name", ["a/b c?d#e%20", "../x", "größe"])
def test_the_store_under_any_name(client, name):
    reference = client.put_tensor(name, X)
    (stored,) = client.execute("relu6", [reference], store={"output": name})
    assert stored["ref"] == name
    assert_array_equal(client.get_tensor(name), X.clip(0, 6))
    assert name in [tensor["name"] for tensor in client.list_tensors()]
    client.delete_tensor(name)
    with pytest.raises(ndops.UnknownNameError):
        client.get_tensor(name)

    descriptor = client.put_graph(name, ndops.graph({"y": ndops.placeholder("x") * X}))
    assert client.describe_graph(name) == descriptor
    assert name in client.list_graphs()
    result = client.run_graph(name, {"x": X}, grad={"of": "y", "wrt": ["x"], "output_grad": X + 1})
    assert_array_equal(result.outputs["y"], X * X)
    assert_array_equal(result.grads["x"], X * (X + 1))
    client.delete_graph(name)
    assert name not in client.list_graphs()


def test_operations(client):
    assert (client.health(), client.ready()) == ("alive", "ready")
    assert "# TYPE" in client.metrics()
    assert "relu6" in [op["name"] for op in client.list_ops()]


def test_ops_are_functions(client):
    assert_array_equal(client.ops.relu6(x=X, cutoff=1), X.clip(1, 6))
    assert str(inspect.signature(client.ops.relu6)) == "(x, *, cutoff=0.0)"
    assert "tArgs[0]" in client.ops.relu6.__doc__
    assert [part.shape for part in client.ops.unstack(X[:1])] == [(4,)]
    with pytest.raises(ndops.InvalidCallError, match="cutof"):
        client.ops.relu6(X, cutof=1)
    with pytest.raises(ndops.InvalidCallError, match="twice"):
        client.ops.relu6(X, x=X)


@pytest.mark.slow
def test_every_op_has_a_signature():
    from ndops.functions import OpFunction
    from ops_core.catalogue import all_ops
    from ops_core.declare.descriptor import describe

    for op in all_ops():

        def function():
            pass

        OpFunction(describe(op)).document(function)
        parameters = inspect.signature(function).parameters
        assert len(parameters) == len(op.inputs) + len(op.args_model.model_fields)


def test_map_keeps_the_order_and_stops_at_a_failure(client, capsys):
    items = [np.full(20_000 if n % 3 else 2, n / 8, np.float32) for n in range(30)]
    results = client.map("relu6", items, t_args=[1], progress=True)
    assert [output[0] for (output,) in results] == [max(n / 8, 1) for n in range(30)]
    assert "30/30" in capsys.readouterr().err
    remaining = iter([[X], [X, X], *[[X]] * 1000])
    with pytest.raises(ndops.InvalidCallError):
        client.map("relu6", remaining)
    assert len(list(remaining)) > 900


@pytest.mark.parametrize("size", [2, 1_000_000])
@pytest.mark.parametrize("wrapped", [lambda x: x, lambda x: [x], lambda x: {"x": x}])
def test_map_copies_what_a_generator_may_refill(client, size, wrapped):
    def refilled():
        buffer = np.empty(size, np.float32)
        for n in range(12):
            buffer[:] = n / 2
            yield wrapped(buffer)

    results = client.map("relu6", refilled())
    assert [(y.min(), y.max()) for (y,) in results] == [(n / 2, n / 2) for n in range(12)]


def test_a_list_of_arrays_is_one_tensor_or_the_inputs_of_a_variadic_op(client):
    assert_array_equal(client.ops.relu6(list(X)), X.clip(0, 6), strict=True)
    assert_array_equal(client.ops.concat(list(X)), X.ravel(), strict=True)
    assert_array_equal(client.execute("concat", {"x": list(X)})[0], X.ravel())
    with pytest.raises(ndops.InvalidCallError, match="same shape"):
        client.ops.relu6([X, X.T])


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_async_client_outlives_its_event_loop(server):
    client = ndops.AsyncClient(server.url)
    assert [asyncio.run(client.ops.relu6(n)) for n in (5, 7)] == [5, 6]
    asyncio.run(client.close())


def test_errors_are_typed_and_carry_the_servers_sentence(client):
    with pytest.raises(ndops.UnknownNameError, match="nearest are 'relu'") as refusal:
        client.execute("relu7", [X])
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (copy.status, copy.detail) == (404, refusal.value.detail)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (X, "list or a map"),
        ([X.astype(complex)], "complex128"),
        ([np.ma.masked_less(X, 0)], "mask"),
        ([[X, X]], "list of tensors"),
        ([{1, 2}], "type set"),
        ([2**70], "64 bits"),
    ],
)
def test_what_cannot_be_sent_is_named(client, inputs, message):
    with pytest.raises(ndops.InvalidCallError, match=message):
        client.execute("relu6", inputs)


def test_importing_the_clients_stays_light():
    heavy = {"numba", "llvmlite", "fastapi", "pydantic", "ops_core.catalogue", "service"}
    program = "import sys; from ndops import *; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ndops.async_client" in loaded.stdout
    assert heavy.isdisjoint(loaded.stdout.split())
