"""Each ordinary layer against its formula in NumPy."""

# The tables have one line per case.
# ruff: noqa: E501

import itertools
import math

import numpy as np
import pytest

from tests.python.caffe_files import check_net, layer

RNG = np.random.default_rng(0)
IMAGE = (0, 2, 3)
BATCH_STATISTICS = "batch_norm_param { use_global_stats: false }"


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


X, Z = normal(2, 4, 5, 6), normal(2, 4, 5, 6)
C, D = normal(4), normal(4)
PC, PD = C[:, None, None], D[:, None, None]


def leaky(x, slope):
    return np.where(x > 0, x, x * slope)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def centred(x, axes):
    return x - x.mean(axes, keepdims=True)


def norm(x, axes):
    return np.sqrt((x * x).sum(axes, keepdims=True) + 1e-10)


def window_sums(x, reach):
    """Over a centred window that reaches so far along each axis."""
    padded = np.pad(x, [(r, r) for r in reach])
    windows = np.lib.stride_tricks.sliding_window_view(padded, [2 * r + 1 for r in reach])
    return windows.sum((4, 5, 6, 7))


def convolve(x, w, stride=(1, 1), pad=(0, 0), dilation=(1, 1)):
    x = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in pad)])
    span = [d * (k - 1) + 1 for d, k in zip(dilation, w.shape[2:], strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, span, (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    groups = x.shape[1] // w.shape[1]
    parts = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,mcij->nmhw", *part) for part in parts], 1)


def deconvolve(x, w, stride, pad, groups):
    (n, _, h, width), k = x.shape, w.shape[2]
    y = np.zeros((n, w.shape[1] * groups, stride * (h - 1) + k, stride * (width - 1) + k))
    for c, i, j in np.ndindex(x.shape[1:]):
        first = c // (len(w) // groups) * w.shape[1]
        patch = y[:, first : first + w.shape[1], i * stride :, j * stride :][..., :k, :k]
        patch += x[:, c, i, j, None, None, None] * w[c]
    return y[..., pad:-pad, pad:-pad]


def interpolate(x, *sizes):
    for axis, size in enumerate(sizes, 2):
        known = np.arange(x.shape[axis])
        at = np.linspace(0, known[-1], size)
        x = np.apply_along_axis(
            lambda line, at=at, known=known: np.interp(at, known, line), axis, x
        )
    return x


W, DEPTHWISE, UP, FC = normal(4, 2, 3, 2), normal(4, 1, 3, 3), normal(4, 3, 4, 4), normal(4, 120)
ROWS = normal(6, 4)
TENT = np.tile(np.outer(*2 * [[0.25, 0.75, 0.75, 0.25]]), (4, 1, 1, 1))

# The type, its parameters, the result for X, the weights, and the axes that may be symbolic.
ONE_BOTTOM = [
    ("AbsVal", "", abs(X)),
    ("BNLL", "", np.log1p(np.exp(X))),
    ("Clip", "clip_param { min: -0.5 max: 1 }", X.clip(-0.5, 1)),
    ("Dropout", "dropout_param { dropout_ratio: 0.3 }", X),
    ("Dropout", "dropout_param { dropout_ratio: 0.3 scale_train: false }", X * 0.7),
    ("ELU", "elu_param { alpha: 2 }", np.where(X > 0, X, 2 * np.expm1(X))),
    ("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }", 2 ** (1 + X / 2)),
    ("Log", "log_param { base: 10 scale: 2 shift: 9 }", np.log10(9 + 2 * X)),
    ("Mish", "", X * np.tanh(np.log1p(np.exp(X)))),
    ("Power", "power_param { power: 2 scale: 3 shift: -1 }", (3 * X - 1) ** 2),
    ("Power", "power_param { power: 0 }", np.ones_like(X)),
    ("ReLU", "", leaky(X, 0)),
    ("ReLU", "relu_param { negative_slope: -0.1 }", leaky(X, -0.1)),
    ("Sigmoid", "", 1 / (1 + np.exp(-X))),
    ("Swish", "swish_param { beta: 2 }", X / (1 + np.exp(-2 * X))),
    ("TanH", "", np.tanh(X)),
    ("Threshold", "threshold_param { threshold: 0.5 }", X > 0.5),
    ("PReLU", "", leaky(X, PC), [C]),
    ("PReLU", "prelu_param { channel_shared: true }", leaky(X, 0.3), [0.3]),
    ("Scale", "scale_param { bias_term: true }", X * PC + PD, [C, D]),
    ("Scale", "scale_param { num_axes: 0 }", X * 3, [3]),
    ("Bias", "bias_param { axis: -2 num_axes: -1 }", X + Z[0, 0], [Z[0, 0]], (0,)),
    ("BatchNorm", "batch_norm_param { eps: 0.1 }", (X - PC / 4) / np.sqrt(abs(PD) / 4 + 0.1), [C, abs(D), [4]]),
    ("BatchNorm", "batch_norm_param { eps: 0.25 }", X * 2, [C, abs(D), [0]]),
    ("BatchNorm", BATCH_STATISTICS, centred(X, IMAGE) / X.std(IMAGE, keepdims=True), [C, D, [1]]),
    ("LRN", "lrn_param { local_size: 3 alpha: 0.6 k: 2 }", X * (2 + 0.2 * window_sums(X * X, (0, 1, 0, 0))) ** -0.75),
    ("LRN", "lrn_param { local_size: 3 alpha: 0.9 k: 2 norm_region: WITHIN_CHANNEL }", X * (1 + 0.1 * window_sums(X * X, (0, 0, 1, 1))) ** -0.75),
    ("MVN", "mvn_param { eps: 0.5 }", centred(X, (2, 3)) / (X.std((2, 3), keepdims=True) + 0.5)),
    ("MVN", "mvn_param { across_channels: true normalize_variance: false }", centred(X, (1, 2, 3))),
    ("Normalize", "", 3 * X / norm(X, (1, 2, 3)), [3]),
    ("Normalize", "norm_param { across_spatial: false channel_shared: false }", PC * X / norm(X, 1), [C]),
    ("Softmax", "", softmax(X, 1)),
    ("Softmax", "softmax_param { axis: 2 }", softmax(X, 2)),
    ("Reduction", "", X.sum()),
    ("Reduction", "reduction_param { operation: ASUM axis: 1 coeff: 2 }", 2 * abs(X).sum((1, 2, 3))),
    ("Reduction", "reduction_param { operation: SUMSQ axis: -1 }", (X * X).sum(3)),
    ("Reduction", "reduction_param { operation: MEAN axis: 2 }", X.mean((2, 3))),
    ("Flatten", "flatten_param { end_axis: 2 }", X.reshape(2, 20, 6)),
    ("Reshape", "reshape_param { shape { dim: [0, -1, 3] } }", X.reshape(2, 40, 3)),
    ("Reshape", "reshape_param { shape { dim: [2, 2] } axis: 1 num_axes: 1 }", X.reshape(2, 2, 2, 5, 6)),
    ("Reshape", "reshape_param { shape { dim: 1 } axis: -1 num_axes: 0 }", X[..., None]),
    ("Permute", "permute_param { order: [0, 3] }", X.transpose(0, 3, 1, 2)),
    ("Tile", "tile_param { axis: 2 tiles: 3 }", np.concatenate([X] * 3, 2)),
    ("ShuffleChannel", "shuffle_channel_param { group: 2 }", X[:, [0, 2, 1, 3]]),
    ("Padding", "padding_param { pad_t: 1 pad_b: 2 pad_r: 3 }", np.pad(X, [(0, 0), (0, 0), (1, 2), (0, 3)])),
    ("Pooling", "pooling_param { pool: AVE global_pooling: true }", X.mean((2, 3), keepdims=True)),
    ("Pooling", "pooling_param { global_pooling: true }", X.max((2, 3), keepdims=True)),
    ("Upsample", "upsample_param { scale: 3 }", X.repeat(3, 2).repeat(3, 3)),
    ("Interp", "interp_param { height: 7 width: 4 }", interpolate(X, 7, 4)),
    ("Interp", "interp_param { zoom_factor: 3 shrink_factor: 2 pad_beg: -1 }", interpolate(X[..., 1:, 1:], 4, 7)),
    ("Convolution", "convolution_param { num_output: 4 group: 2 kernel_h: 3 kernel_w: 2 pad_h: 1 stride: [2, 1] dilation: [1, 2] }", convolve(X, W, (2, 1), (1, 0), (1, 2)) + PC, [W, C]),
    ("ConvolutionDepthwise", "convolution_param { num_output: 4 kernel_size: 3 bias_term: false }", convolve(X, DEPTHWISE), [DEPTHWISE]),
    ("DepthwiseConvolution", "convolution_param { num_output: 4 kernel_size: 3 group: 4 }", convolve(X, DEPTHWISE) + PC, [DEPTHWISE, C]),
    ("Deconvolution", "convolution_param { num_output: 6 group: 2 kernel_size: 4 stride: 2 pad: 1 bias_term: false }", deconvolve(X, UP, 2, 1, 2), [UP]),
    ("Deconvolution", "convolution_param { num_output: 4 group: 4 kernel_size: 4 stride: 2 pad: 1 bias_term: false weight_filler { type: 'bilinear' } }", deconvolve(X, TENT, 2, 1, 4)),
    ("InnerProduct", "inner_product_param { num_output: 4 }", X.reshape(2, -1) @ FC.T + C, [FC, C], (0,)),
    ("InnerProduct", "inner_product_param { num_output: 4 axis: -1 transpose: true }", X @ ROWS + C, [ROWS, C], (0, 2)),
    ("InnerProduct", "inner_product_param { num_output: 4 axis: 3 bias_term: false }", X @ ROWS, [ROWS.T], (0, 2)),
]  # fmt: skip


@pytest.mark.parametrize("case", ONE_BOTTOM, ids=[case[0] for case in ONE_BOTTOM])
def test_a_layer_of_one_bottom(tenon, ort, case):
    kind, params, expected, weights, free = case + (None, IMAGE)[len(case) - 3 :]
    weights = weights and {"it": weights}
    # These mix their samples, so the first axis can be freed only if it is no batch.
    mixes = (kind, params) in [("Reduction", ""), ("BatchNorm", BATCH_STATISTICS)]
    flags = ["--batch-axis=x=none"] if mixes else []
    check_net(tenon, ort, {"x": X}, layer(kind, params), {"y": expected}, weights, free, flags)


GATE, SMALL = Z[:, :, :1, :1], Z[:, :, :3, :4]
SIX = np.array([[-1, 3, 7]])
IDS = np.array([[5, 0, 2]])

# The type, its parameters, the bottoms, the tops, and the weights.
OTHERS = [
    ("Eltwise", "eltwise_param { coeff: [2, -1, 0.5] }", [X, Z, X], [2.5 * X - Z]),
    ("Eltwise", "eltwise_param { operation: PROD }", [X, Z, Z], [X * Z * Z]),
    ("Eltwise", "eltwise_param { operation: MAX }", [X, Z], [np.maximum(X, Z)]),
    ("Scale", "scale_param { axis: 0 }", [X, GATE[..., 0, 0]], [X * GATE]),
    ("Scale", "scale_param { bias_term: true }", [X[:, :, 0, 0], C], [X[:, :, 0, 0] * C + D], [D]),
    ("Bias", "bias_param { axis: 0 }", [X, GATE[..., 0, 0]], [X + GATE]),
    ("Axpy", "", [GATE, X, Z], [GATE * X + Z]),
    ("Concat", "concat_param { concat_dim: 2 }", [X, Z], [np.concatenate([X, Z], 2)]),
    ("Crop", "crop_param { offset: [2, 1] }", [X, SMALL], [X[:, :, 2:5, 1:5]]),
    ("Interp", "", [SMALL, X], [interpolate(SMALL, 5, 6)]),
    ("Slice", "slice_param { axis: -1 slice_point: [1, 4] }", [X], np.split(X, [1, 4], 3)),
    ("Slice", "", [X], np.split(X, 2, 1)),
    ("Split", "", [X], [X, X]),
    ("ReLU6", "", [SIX], [[[0, 3, 6]]]),
    ("Embed", "embed_param { input_dim: 6 num_output: 4 }", [IDS], [ROWS[IDS] + C], [ROWS, C]),
    ("Convolution", "convolution_param { num_output: 4 group: 2 kernel_size: [3, 2] bias_term: false }", [X, Z], [convolve(X, W), convolve(Z, W)], [W]),
    # Of equal values, the later one comes first.
    ("ArgMax", "argmax_param { axis: 1 }", [[[3, 1, 3, 2]]], [[[2]]]),
    ("ArgMax", "argmax_param { axis: 1 top_k: 2 out_max_val: true }", [[[3, 1, 4, 2]]], [[[4, 3]]]),
    ("ArgMax", "argmax_param { top_k: 3 out_max_val: true }", [[[[[3, 1], [3, 2]]]]], [[[[[2], [0], [3]], [[3], [3], [2]]]]]),
]  # fmt: skip


@pytest.mark.parametrize("case", OTHERS, ids=[case[0] for case in OTHERS])
def test_a_layer_of_other_bottoms(tenon, ort, case):
    kind, params, bottoms, tops, *weights = case
    inputs = {f"x{i}": x for i, x in enumerate(bottoms)}
    expected = {f"y{i}": y for i, y in enumerate(tops)}
    text = layer(kind, params, " ".join(inputs), " ".join(expected))
    weights = weights and {"it": weights[0]}
    check_net(tenon, ort, inputs, text, expected, weights, () if weights else IMAGE)


def pool(x, method, k, s, p, rounded):
    sizes = [rounded((size + 2 * p - k) / s) + 1 for size in x.shape[2:]]
    sizes = [o - (p > 0 and (o - 1) * s >= i + p) for o, i in zip(sizes, x.shape[2:], strict=True)]
    y = np.full((*x.shape[:2], *sizes), np.finfo(np.float32).min if method == "MAX" else 0.0)
    for i, j in np.ndindex(*sizes):
        top, left = i * s - p, j * s - p
        real = x[:, :, max(top, 0) : top + k, max(left, 0) : left + k]
        area = (min(top + k, x.shape[2] + p) - top) * (min(left + k, x.shape[3] + p) - left)
        if real.size:
            y[:, :, i, j] = real.max((2, 3)) if method == "MAX" else real.sum((2, 3)) / area
    return y


@pytest.mark.parametrize("gaps", [False, True])
def test_pooling_rounds_and_divides_as_caffe_does(tenon, ort, gaps):
    text, expected = "", {}
    for method, k, s, p, mode in itertools.product(
        ["MAX", "AVE"], [1, 2, 3, 5], [1, 2, 3], [0, 1, 2], ["CEIL", "FLOOR"]
    ):
        if p < k and gaps == (s > k and p == 0):
            name = f"{method}_{k}_{s}_{p}_{mode}"
            params = f"pool: {method} kernel_size: {k} stride: {s} pad: {p} round_mode: {mode}"
            text += layer("Pooling", f"pooling_param {{ {params} }}", tops=name, name=name)
            expected[name] = pool(X, method, k, s, p, math.ceil if mode == "CEIL" else math.floor)
    check_net(tenon, ort, {"x": X}, text, expected, free=(0,) if gaps else IMAGE)


def test_each_forks_way_to_round_a_pooling_down(tenon, ort):
    ways = [
        "round_mode: 1",
        "ceil_mode: false",
        "cmp_out_shape_floor_as_conv: true",
        "torch_pooling: true",
    ]
    text = "".join(
        layer("Pooling", f"pooling_param {{ kernel_size: 2 stride: 2 {way} }}", tops=f"y{i}")
        for i, way in enumerate(ways)
    )
    expected = {f"y{i}": pool(X, "MAX", 2, 2, 0, math.floor) for i in range(len(ways))}
    check_net(tenon, ort, {"x": X}, text, expected)


def test_unpooling_puts_each_maximum_back(tenon, ort):
    text = layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 }", tops="best mask")
    text += layer("Upsample", "upsample_param { pad_out_h: true }", "best mask", name="up")
    best = pool(X, "MAX", 2, 2, 0, math.ceil).repeat(2, 2).repeat(2, 3)[:, :, :5]
    check_net(tenon, ort, {"x": X}, text, {"y": np.where(best == X, X, 0)}, free=(0,))


def test_roi_pooling(tenon, ort):
    params = "roi_pooling_param { pooled_h: 2 pooled_w: 1 spatial_scale: 0.5 }"
    inputs = {"x": X, "rois": [[1, 2, 0, 8, 6]]}
    expected = X[1:, :, :4, 1:5].reshape(1, 4, 2, 8).max(3, keepdims=True)
    check_net(tenon, ort, inputs, layer("ROIPooling", params, "x rois"), {"y": expected})
