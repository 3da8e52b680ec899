"""Frozen GraphDefs with TensorFlow's results: `python tensorflow_cases.py DIRECTORY CASE...`.

It runs as a process of its own, so that the tests import their models without TensorFlow.
"""

import pickle
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

raw = tf.raw_ops
random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def randomised(model):
    """Keras starts biases at 0 and scales at 1, which would hide mistakes."""
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance"):
            weight.assign(random.uniform(0.5, 1.5, weight.shape))
        elif weight.name in ("beta", "bias", "moving_mean", "alpha"):
            weight.assign(0.3 * normal(*weight.shape))
        elif weight.name == "kernel":
            weight.assign(1.5 * weight)
    return model


def sequence(x, *steps):
    return randomised(keras.Sequential([keras.Input(x.shape[1:], dtype=x.dtype), *steps])), [x]


def dense():
    activations = ["relu", "gelu", "silu", "hard_silu", "mish", "elu", "selu", "tanh"]
    hidden = [layers.Dense(12, activation) for activation in activations]
    others = [layers.BatchNormalization(), layers.PReLU(), layers.Dropout(0.5)]
    return sequence(normal(5, 7), *hidden, *others, layers.Dense(4, "softmax"))


def convolutional():
    return sequence(
        normal(2, 19, 18, 3),
        layers.Conv2D(8, 3, 2, "same", activation="leaky_relu"),
        layers.Conv2D(8, 3, groups=2, padding="same"),
        layers.DepthwiseConv2D(3, padding="same", dilation_rate=2, depth_multiplier=2),
        layers.MaxPool2D(3, 2, "same"),
        layers.Conv2DTranspose(6, 3, 2, "same"),
        layers.GroupNormalization(2),
        layers.SeparableConv2D(4, 2),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.Cropping2D(((1, 2), (0, 3))),
        layers.AveragePooling2D(3, 2, "same"),
        layers.UpSampling2D(),
        layers.Reshape((-1, 4)),
        layers.Conv1D(3, 3, padding="causal", dilation_rate=2),
        layers.Flatten(),
        layers.Dense(5),
    )


def attention():
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(30, 16, mask_zero=True)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    x = layers.Attention()([layers.Dense(16, "gelu")(x), x])
    model = keras.Model(tokens, layers.Dense(3)(layers.GlobalAveragePooling1D()(x)))
    return randomised(model), [np.array([[4, 29, 7, 1, 0, 0], [3, 3, 12, 8, 20, 5]], np.int32)]


def mobilenet():
    model = randomised(keras.applications.MobileNetV2((96, 96, 3), weights=None))
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0
    # Statistics far from those of a real batch would let the signal die out on its way.
    model(normal(4, 96, 96, 3), training=True)
    for norm in norms:
        norm.moving_variance.assign(
            norm.moving_variance * random.uniform(0.8, 1.6, norm.gamma.shape)
        )
    return model, [normal(2, 96, 96, 3)]


def elementwise():
    unary = "Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Inv IsFinite IsInf "
    unary += "IsNan Log Log1p Neg Reciprocal Rint Round Sign Sin Sinh Sqrt Square Tan"
    binary = "Add Div FloorDiv FloorMod Maximum Minimum Mod RealDiv SquaredDifference TruncateDiv "
    binary += "TruncateMod Equal NotEqual Greater LessEqual"

    def compute(x, y, i, j):
        return [
            *(getattr(raw, name)(x=x) for name in unary.split()),
            *(getattr(raw, name)(x=a, y=b) for name in binary.split() for a, b in ((x, y), (i, j))
              if name != "RealDiv" or a is x),
            tf.acosh(y * y + 1),
            tf.atan2(x, y),
            tf.pow(y * y, x),
            tf.math.divide_no_nan(x, y - y),
            raw.Round(x=i),
            raw.FloorDiv(x=x * 4, y=0.1),
            tf.bitwise.invert(i & j | i ^ 5),
            tf.nn.l2_loss(x),
            tf.add_n([x, y, x]),
            tf.nn.softsign(x),
            tf.nn.leaky_relu(x, 1.5),
            raw.ClipByValue(t=x, clip_value_min=-0.6, clip_value_max=0.4),
            raw.Select(condition=i[:, 0] < 0, x=x, y=y),
            tf.where(tf.logical_or(i[0] < 0, i[1] > 4), x, y),
            tf.cast(x * 3, tf.int64),
            raw.ReluGrad(gradients=y, features=x),
            raw.Relu6Grad(gradients=y, features=x * 4),
        ]  # fmt: skip

    x = np.array([[-2.5, -0.5, 0.25], [0.5, 0.75, 1.5], [2.5, -0.875, 1.25]], np.float32)
    i = np.array([[-7, 7, -7], [7, 0, 5], [3, -1, 9]], np.int32)
    return compute, [x, normal(3, 3), i, np.array([[2, -2, -2], [2, 3, 5], [1, 4, -4]], np.int32)]


def shapes():
    def compute(x, i):
        return [
            *tf.split(x, 2, 2),
            *tf.split(i, 2, 0),
            *tf.split(x, [1, -1], -2),
            *tf.unstack(x, 3, 1),
            *tf.shape_n([x, x[0]], tf.int64),
            *tf.math.top_k(x, 2),
            *raw.BroadcastGradientArgs(s0=tf.shape(x), s1=[3, 1]),
            raw.BroadcastArgs(s0=tf.shape(x), s1=[5, 1, 1, 1]),
            raw.Size(input=x),
            raw.Rank(input=x),
            x[::-1, tf.newaxis, ..., 1],
            x[-1, 1:, :-1:2],
            tf.slice(x, [0, 1, 1], [-1, 2, 2]),
            tf.reshape(x[:1, :1, :1], []),
            tf.squeeze(x[:1, :, :1]),
            tf.squeeze(x[:1, :, :1], [-1]),
            tf.stack([x, x + 1], -2),
            tf.concat([i, i + 1], -1),
            tf.tile(x, [1, 2, 1]),
            tf.reverse(x, [0, -1]),
            tf.broadcast_to(x[:, :1], [2, 5, 4]),
            tf.gather(x, i, axis=2),
            tf.gather(x, i, axis=1, batch_dims=1),
            tf.gather_nd(x, i % 2),
            tf.one_hot(i - 1, 3, 7, -1, axis=1),
            tf.range(tf.size(i), 0, -3),
            tf.range(0.5, tf.cast(tf.size(i), tf.float32), 0.75),
            tf.range(0.0, 0.075 * tf.cast(tf.size(i), tf.float32), 0.1),
            tf.where(x > 0),
            tf.roll(x, [1, -1], [2, 1]),
            tf.scatter_nd(i, x[0, :2, 0], [3, 3]),
            tf.tensor_scatter_nd_add(x[0], i, x[1, 0, :2]),
            tf.tensor_scatter_nd_update(x[0], i, x[1, 0, :2]),
            tf.fill(tf.shape(i), True),
            raw.OnesLike(x=i) + raw.ZerosLike(x=i),
            tf.linalg.band_part(x, 1, 0),
            *(
                tf.pad(x, [[0, 1], [2, 0], [1, 1]], m, 2.0)
                for m in ("CONSTANT", "REFLECT", "SYMMETRIC")
            ),
            tf.nn.depth_to_space(x[None], 2),
            tf.nn.space_to_depth(tf.transpose(x, [0, 2, 1])[None], 2),
        ]

    return compute, [normal(2, 3, 4), np.array([[2, 0], [1, 2]], np.int32)]


def reductions():
    def compute(x):
        totals = (raw.Sum, raw.Mean, raw.Max, raw.Min, raw.Prod)
        statistics = tf.unstack(channels)
        return [
            *(total(input=x, axis=[0, -1], keep_dims=True) for total in totals),
            raw.Sum(input=x, axis=tf.zeros([0], tf.int32)),
            tf.reduce_all(x > -1, 1),
            tf.reduce_any(x > 1),
            tf.argmax(x, 1),
            tf.argmin(x, -1, tf.int32),
            tf.cumsum(x, 1, exclusive=True, reverse=True),
            tf.math.cumprod(x, 2),
            tf.nn.log_softmax(x),
            tf.nn.lrn(x, 1, 2.0, 0.5, 0.75),
            tf.matmul(x, x[0], adjoint_b=True),
            tf.matmul(x[0, 0], x[1, 1], transpose_a=True),
            *(
                tf.compat.v1.nn.fused_batch_norm(x, *statistics, is_training=is_training)[0]
                for is_training in (False, True)
            ),
        ]

    channels = random.uniform(0.5, 2, (4, 5)).astype(np.float32)
    return compute, [normal(2, 3, 4, 5)]


def _windows(layout):
    """The same results in either layout, since TensorFlow's CPU kernels lack most of NCHW."""
    order = ["NHWC".index(axis) for axis in layout]

    def arranged(values):
        return [values[axis] for axis in order]

    def compute(x, weights):
        x, form = tf.transpose(x, order), {"data_format": layout}
        margins = np.ravel(arranged([[0, 0], [1, 0], [1, 2], [0, 0]])).tolist()
        steps, results = {"strides": arranged([1, 2, 2, 1]), **form}, []
        for padding in ({"padding": "SAME"}, {"padding": "EXPLICIT", "explicit_paddings": margins}):
            window = {"ksize": arranged([1, 2, 3, 1]), **steps, **padding}
            y, pooled = (
                raw.Conv2D(input=x, filter=weights, **steps, **padding),
                raw.MaxPool(input=x, **window),
            )
            results += [
                y,
                pooled,
                raw.MaxPoolGrad(orig_input=x, orig_output=pooled, grad=pooled + 1, **window),
                raw.DepthwiseConv2dNative(input=x, filter=weights, **steps, **padding),
                raw.Conv2DBackpropInput(
                    input_sizes=tf.shape(x), filter=weights, out_backprop=y, **steps, **padding
                ),
            ]
        window = {"ksize": arranged([1, 3, 2, 1]), "padding": "SAME", **steps}
        means, row = raw.AvgPool(value=x, **window), weights[0, 0, :, 0]
        results += [
            means,
            raw.AvgPoolGrad(orig_input_shape=tf.shape(x), grad=means, **window),
            tf.nn.conv2d(x, weights, 1, "VALID", dilations=[2, 1], **form),
            tf.nn.bias_add(x, row, **form),
            tf.compat.v1.nn.fused_batch_norm(
                x, row, row, row, row * row, is_training=False, **form
            )[0],
        ]
        return [tf.transpose(result, np.argsort(order)) for result in results]

    return compute


def channels_last():
    return _windows("NHWC"), [normal(2, 7, 8, 3), normal(2, 3, 3, 4)]


def channels_first():
    return _windows("NCHW"), *channels_last()[::-1]


def volumes_and_resizing():
    def compute(x, weights):
        samplings = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
        return [
            tf.nn.conv3d(x, weights, [1, 2, 1, 2, 1], "SAME"),
            tf.nn.conv3d_transpose(
                x, tf.tile(weights[..., :1], [1, 1, 1, 1, 2]), [1, 5, 6, 28, 2], [2, 1, 2], "SAME"
            ),
            tf.nn.max_pool3d(x, [2, 3, 1], 2, "SAME"),
            tf.nn.avg_pool3d(x, 2, [1, 2, 3], "VALID"),
            *(
                resize(images=x[0], size=size, **sampling)
                for resize in (raw.ResizeBilinear, raw.ResizeNearestNeighbor)
                for sampling in samplings
                for size in ([21, 1], [3, 41])
            ),
        ]

    return compute, [normal(1, 3, 6, 14, 2), normal(2, 2, 3, 2, 3)]


def write(case, directory):
    """A case gives a function, its inputs, and maybe another function for the results."""
    compute, inputs, *reference = case()
    is_model = isinstance(compute, keras.Model)
    specs = [
        tf.TensorSpec(compute.input_shape if is_model else (None, *x.shape[1:]), x.dtype, f"in{k}")
        for k, x in enumerate(inputs)
    ]
    traced = tf.function(lambda *xs: compute(*xs), autograph=False).get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(traced)
    tensors = [tf.constant(x) for x in inputs]
    with tf.GradientTape() as tape:
        tape.watch([x for x in tensors if x.dtype.is_floating])
        results = tf.nest.flatten((reference or [compute])[0](*tensors))
    upstream = normal(*results[0].shape)
    has_gradient = is_model and tensors[0].dtype.is_floating
    written = {
        "model": frozen.graph.as_graph_def().SerializeToString(),
        "inputs": {spec.name: x for spec, x in zip(specs, inputs, strict=True)},
        "outputs": {y.op.name: np.asarray(z) for y, z in zip(frozen.outputs, results, strict=True)},
        "upstream": upstream,
        "gradient": np.asarray(tape.gradient(results[0], tensors[0], tf.constant(upstream)))
        if has_gradient
        else None,
    }
    (directory / case.__name__).write_bytes(pickle.dumps(written))


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    for name in sys.argv[2:]:
        write(globals()[name], Path(sys.argv[1]))
