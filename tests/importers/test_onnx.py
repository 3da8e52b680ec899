import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper, parser

from ops_core.errors import InvalidCallError, LimitError
from ops_core.graph import run
from ops_core.importers.onnx import import_onnx
from tests.checks import assert_close
from tests.importers import models

RANDOM = np.random.default_rng(0)


def model_of(text, opset=21, **initializers):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in initializers.items())
    return model


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def assert_agrees_with_onnx_runtime(data, *feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    graph, session = import_onnx(data), onnxruntime.InferenceSession(data, options)
    for feed in feeds:
        outputs, _ = run(graph, feed)
        for actual, expected in zip(outputs.values(), session.run(None, feed), strict=True):
            assert actual.dtype == expected.dtype
            assert_close(actual, expected, slack=5)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (9, "y = Softmax<axis = 1>(x)"),
        (9, "y = Clip<min = -0.5>(x)"),
        (9, "y = Slice<starts = [1], ends = [-1], axes = [3]>(x)"),
        (9, "y = Pad<pads = [0, 0, 1, 2, 0, 0, 0, 1], value = 3.0>(x)"),
        (9, "y, i = TopK<k = 2>(x)"),
        (9, 'y = Upsample<mode = "linear">(x, scales)'),
        (10, 'y = Resize<mode = "linear">(x, scales)'),
        (10, 'y = Resize<mode = "nearest">(x, scales)'),
        (11, "a = Unsqueeze<axes = [0, -1]>(x) y = Squeeze<axes = [0]>(a)"),
        (11, "a, y = Split<axis = 2, split = [2, 3]>(x)"),
        (11, "y = ReduceSum<axes = [-1, 1], keepdims = 0>(x)"),
        (21, 'y = Conv<auto_pad = "SAME_LOWER", strides = [2, 1]>(x, w)'),
        (
            21,
            'y = AveragePool<auto_pad = "SAME_LOWER", kernel_shape = [2, 1], strides = [2, 3]>(x)',
        ),
        (21, "y = MaxPool<kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1>(x)"),
        (21, "a, y = MaxPool<kernel_shape = [2, 2]>(x)"),
        (21, "c = Conv(x, w, v) y = BatchNormalization<epsilon = 0.5>(c, v, v, v, v)"),
    ],
)
def test_forms_that_the_node_tests_lack_agree_with_onnx_runtime(opset, body):
    kind = "int64" if "a, y = MaxPool" in body else "float"
    known = {
        "w": normal(3, 3, 2, 2),
        "v": np.float32([1, 2, 3]),
        "scales": np.float32([1, 1, 1.5, 2]),
    }
    model = model_of(f"g (float[n, 3, 5, w] x) => ({kind}[] y) {{ {body} }}", opset, **known)
    feeds = {"x": normal(2, 3, 5, 6)}, {"x": normal(1, 3, 5, 7)}
    assert_agrees_with_onnx_runtime(model.SerializeToString(), *feeds)


@pytest.mark.parametrize(
    "body",
    [
        "y = InstanceNormalization(x, v, v)",
        "y = GlobalMaxPool(x)",
        "q = QuantizeLinear<axis = -3>(x, v) y = DequantizeLinear(q, v)",
        "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)",
    ],
)
def test_the_rank_need_not_be_known(body):
    model = model_of(f"g (float[] x) => (float[] y) {{ {body} }}", v=np.float32([0.1, 0.2, 0.3]))
    assert_agrees_with_onnx_runtime(model.SerializeToString(), {"x": normal(2, 3, 4, 5)})


def test_everything_unsupported_is_listed_at_once():
    text = """g (float[3] x, string[1] s) => (float[] y) {
        a = own.Mystery(x)
        b = ScatterND<reduction = "median">(x, i, x)
        c = Cast<to = 17>(b)
        y = DFT(a)
    }"""
    with pytest.raises(InvalidCallError) as refusal:
        import_onnx(model_of(text, i=np.int64([[0], [1], [2]])).SerializeToString())
    for cause in ("STRING", "'Mystery' of 'own'", "reduction 'median'", "FLOAT8E4M3FN", "'DFT'"):
        assert cause in refusal.value.detail
    assert len(refusal.value.errors) == 5


@pytest.mark.parametrize("is_attribute", [False, True])
def test_a_model_cannot_make_the_server_read_a_file(tmp_path, monkeypatch, is_attribute):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret").write_bytes(b"1234")
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="secret")
    model = model_of("g () => (float[] y) { y = Identity(w) }")
    if is_attribute:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=tensor))
    else:
        model.graph.initializer.append(tensor)
    with pytest.raises(InvalidCallError, match="external data"):
        import_onnx(model.SerializeToString())


FUNCTION = '<domain: "own", opset_import: ["": 21, "own": 1]> F <slope> (a) => (b) {{ b = {} }}'


def test_a_models_own_functions_are_expanded_to_a_limit():
    call = "g (float[2] x) => (float[2] y) { y = own.F<slope = 0.5>(x) }"
    leaky = model_of(call + FUNCTION.format("LeakyRelu<alpha: float = @slope>(a)"))
    assert run(import_onnx(leaky.SerializeToString()), {"x": [-2, 2]})[0]["y"].tolist() == [-1, 2]
    with pytest.raises(LimitError, match="nest"):
        import_onnx(model_of(call + FUNCTION.format("own.F(a)")).SerializeToString())


def test_a_model_is_stored_and_differentiated_over_http(make_http):
    http, headers = make_http(), {"content-type": "application/onnx"}
    model = model_of(
        "g (float[n, 2] x) => (float[n, 1] y) { y = MatMul(x, w) }", w=np.float32([[3], [4]])
    )
    descriptor = http.put("/graphs/m", content=model.SerializeToString(), headers=headers).json()
    assert descriptor["outputs"] == [{"name": "y", "dtype": "float32", "shape": [None, 1]}]
    reply = http.post(
        "/graphs/m", json={"inputs": {"x": [[1, 2]]}, "grad": {"of": "y", "wrt": ["w"]}}
    )
    assert [reply.json()[field][0]["data"] for field in ("outputs", "grads")] == [[11], [1, 2]]
    assert http.put("/graphs/m", content=b"not a model", headers=headers).status_code == 400
    assert "application/onnx" in http.put("/graphs/m", content=b"x").json()["detail"]


@pytest.mark.slow
def test_minilm_agrees_with_onnx_runtime_at_any_batch_and_length():
    feeds = [models.sentences(RANDOM, *size) for size in ((1, 1), (3, 17), (2, 200))]
    assert_agrees_with_onnx_runtime(models.minilm(), *feeds)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet50", "densenet121", "shufflenet"])
def test_image_classifiers_agree_with_onnx_runtime(name):
    assert_agrees_with_onnx_runtime(*models.classifier(name))


@pytest.mark.slow
def test_the_saliency_example_agrees_with_pytorch(server, tmp_path):
    from examples import saliency

    typical, overall = saliency.main(server.url, tmp_path / "saliency.png")
    assert typical < 1e-5
    assert overall < 3e-2


def test_a_name_that_is_not_utf8_is_refused():
    body = "c = Conv(image, w) y = BatchNormalization(c, v, v, v, v)"
    text = f"g (float[1, 3, 5, 5] image) => (float[] y) {{ {body} }}"
    data = model_of(text, w=normal(3, 3, 2, 2), v=normal(3)).SerializeToString()
    with pytest.raises(InvalidCallError, match="UTF-8"):
        import_onnx(data.replace(b"image", b"imag\xff"))
