"""Small Paddle programs, each saved with inputs and with the outputs that Paddle computes.

Paddle picks its program format when it is imported, so each format is made by a process of its own.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.python.paddle_inputs import Input, boxes, given, real, whole

if __name__ == "__main__":
    import paddle
    import paddle.nn.functional as F
    from paddle import nn, static
    from paddle.vision import ops as vision

    from tests.python import paddle_networks
    from tests.python.paddle_legacy import is_pir, raw, retire
    from tests.python.paddle_saving import record, save_all

FORMATS = ("pdmodel", "json")
LEGACY, PIR = FORMATS[:1], FORMATS[1:]
CASES = {}


def case(formats=FORMATS, **inputs):
    def register(build):
        CASES.update({(form, build.__name__): (build, inputs) for form in formats})

    return register


def weight(*sizes, low=-1, high=1):
    values = nn.initializer.Assign(real(*sizes, low=low, high=high).value)
    return static.create_parameter(sizes, "float32", default_initializer=values)


@case(x=real(-2, 4, 3, 5, low=-7, high=7), unit=real(3, 4, low=0.1, high=0.9))
def activations(x, unit):
    names = "abs atan cos cosh erf exp floor ceil round sign sin sinh tanh square"
    yield from (getattr(paddle, name)(x) for name in names.split())
    names = "acos asin tan log log2 log10 log1p expm1 reciprocal sqrt rsqrt"
    yield from (getattr(paddle, name)(unit) for name in names.split())
    names = """relu relu6 sigmoid mish softsign hardswish hardsigmoid swish silu softplus selu
        log_sigmoid tanhshrink hardtanh hardshrink softshrink thresholded_relu gelu softmax"""
    yield from (getattr(F, name)(x) for name in names.split())
    yield from (F.leaky_relu(x, 0.3), F.elu(x, 0.7), F.celu(x, 0.7), F.gelu(x, True))
    yield from (F.softplus(x, 2.0, 3.0), F.log_softmax(x, 1), F.maxout(x, 2), F.softshrink(x, 2.0))
    yield from (x.clip(-1, 2), x.clip(min=0.5), x.clip(max=unit.max()), x.astype("int64").clip(1))
    yield from (F.prelu(x, weight(1)), F.prelu(x, weight(4)), F.prelu(x, weight(5), "NHWC"))
    odd = paddle.log(paddle.floor(x))
    yield from (paddle.isnan(odd), paddle.isinf(odd), paddle.isfinite(odd))


@case(x=real(-2, 3, 4), y=real(3, 1, low=0.5), i=whole(3, 4, low=-9, high=9), j=whole(4, low=2))
def arithmetic(x, y, i, j):
    yield from (x + y, x - y, x * y, x / y, y**x, x**2, x % y, x % -y, i % j, i // j, i / j)
    yield from (x.maximum(y), x.minimum(y), paddle.add_n([x, x, x]), paddle.where(x > y, x, -x))
    yield from (
        i == j,
        i != j,
        i < j,
        i <= j,
        i > j,
        i >= j,
        i * 3 + 1,
        paddle.increment(j[:1] * 1),
    )
    a, b = x > 0, x < y
    yield from (a & b, a | b, a ^ b, ~a, a.logical_and(b), a.logical_or(b), a.logical_xor(b))
    yield from (a.logical_not(), paddle.scale(x, 2, 3, bias_after_scale=False))
    yield from (paddle.scale(x, y.sum(), 1), paddle.masked_fill(x, a, 3.0))
    yield from (x @ weight(4, 5), paddle.matmul(x, x, transpose_y=True), x @ weight(4))
    yield from (paddle.matmul(x, y, transpose_x=True), paddle.bmm(x, x.transpose([0, 2, 1])))
    yield paddle.addmm(y, x[0], weight(4, 2), beta=0.5, alpha=2.0)
    yield paddle.dot(x[0], x[1])
    yield paddle.einsum("bij,bkj->bik", x, x)


@case(LEGACY, x=real(-2, 3, 4, 4), c=real(3), ids=whole(-3, 1))
def operators_of_paddle_1(x, c, ids):
    yield raw("elementwise_add", {"X": x, "Y": c}, axis=1)
    yield raw("elementwise_sub", {"X": c, "Y": x}, axis=1)
    yield raw("elementwise_mul", {"X": x, "Y": x[:, :, 0, 0]}, axis=0)
    yield raw("mul", {"X": x, "Y": weight(48, 5)})
    yield raw("mul", {"X": x, "Y": weight(4, 4, 2, 3)}, x_num_col_dims=2, y_num_col_dims=2)
    yield raw("matmul", {"X": x, "Y": x}, transpose_X=True, alpha=0.5)
    yield raw("fc", {"Input": x, "W": weight(48, 5), "Bias": weight(5)}, activation_type="relu")
    yield raw("dropout", {"X": x}, "Out Mask", dropout_prob=0.3, is_test=True)[0]
    yield raw("flatten2", {"X": x}, "Out XShape", axis=2)[0]
    yield raw("reshape", {"X": x}, shape=[0, -1, 2])
    yield raw("transpose", {"X": x}, axis=[0, 2, 3, 1])
    yield raw("expand", {"X": x}, expand_times=[1, 2, 1, 2])
    yield raw("reverse", {"X": x}, axis=[1, 3])
    yield raw("mean", {"X": x})
    yield raw("share_data", {"X": x})
    yield raw("top_k", {"X": x}, "Out Indices", k=2)[0]
    yield raw("shuffle_channel", {"X": x.reshape([-1, 6, 2, 4])}, group=2)
    yield raw("prelu", {"X": x, "Alpha": weight(1, 3, 4, 4)}, mode="element")
    yield raw("affine_channel", {"X": x, "Scale": c, "Bias": weight(3)}, data_layout="NCHW")
    yield raw("lrn", {"X": x}, "Out MidOut", n=3, alpha=0.1)[0]
    yield raw("lrn", {"X": x}, "Out MidOut", n=3, alpha=0.1, data_format="NHWC")[0]
    yield raw("norm", {"X": x}, "Out Norm", axis=1)[0]
    yield raw("crop", {"X": x, "Y": x[:, :2, :2, :3]}, offsets=[0, 1, 1, 0])
    yield raw("lookup_table", {"W": weight(5, 3), "Ids": ids}, padding_idx=2)
    yield raw(
        "fill_constant_batch_size_like", {"Input": x}, shape=[2, -1], output_dim_idx=1, value=3.0
    )
    for kind in ("nearest", "bilinear"):
        settings = {"interp_method": kind, "align_corners": False}
        yield raw(f"{kind}_interp", {"X": x}, scale=1.5, **settings)
        yield raw(f"{kind}_interp", {"X": x}, out_h=7, out_w=3, **settings)
    # One variable, assigned twice.
    y = x * 2
    before = y + 1
    paddle.assign(x - 5, y)
    yield before * y


@case(LEGACY, x=real(-2, 3, 1, 4), found=boxes(2, 4))
def retired_operators(x, found):
    yield from (raw("flatten2", {"X": x}, "Out XShape")[0], x.squeeze(2), x.unsqueeze(1))
    yield from (F.pad(x, [0, 0, 0, 0, 1, 2, 3, 0], value=2.0), paddle.zeros_like(x))
    yield F.batch_norm(x, weight(3), weight(3, low=0.5), weight(3), weight(3))
    limits = {"score_threshold": 0.1, "nms_top_k": 3, "keep_top_k": 3}
    operands = {"BBoxes": found, "Scores": x[:, :, 0]}
    yield from raw("multiclass_nms3", operands, "Out Index NmsRoisNum", **limits)[:2]
    yield static.nn.cond(x.sum() > 0, lambda: x + 1, lambda: x - 1)


def linear(kind, x, threshold, axis=-1, bits=8, rounding=0, observes=False):
    """quantize_linear or dequantize_linear."""
    zero, highest = weight(*threshold.shape, low=0, high=0), 2 ** (bits - 1) - 1
    settings = {"quant_axis": axis, "bit_length": bits, "qmin": -highest - 1, "qmax": highest}
    settings |= {"round_type": rounding, "is_test": True, "only_observer": observes}
    if is_pir() and kind == "dequantize_linear" and not observes:
        # Paddle 3.3's executor quantises for this operator, so older ones stand in.
        if axis < 0:
            return paddle._C_ops.fake_dequantize_max_abs(x, threshold, highest)
        return paddle._C_ops.fake_channel_wise_dequantize_max_abs(x, [threshold], [bits], axis, 1)
    if is_pir():
        state = paddle.zeros([]), paddle.zeros([])
        return getattr(paddle._C_ops, kind)(x, threshold, zero, *state, *settings.values())[0]
    return raw(kind, {"X": x, "Scale": threshold, "ZeroPoint": zero}, "Y", **settings)


def round_trip(x, threshold, **settings):
    levels = linear("quantize_linear", x, threshold, **settings)
    return linear("dequantize_linear", levels, threshold, **settings)


def whole_weight(*sizes):
    values = nn.initializer.Assign(whole(*sizes, low=-127, high=128).value.astype(np.float32))
    return static.create_parameter(sizes, "float32", default_initializer=values)


def fake(kind, operands, results="Out OutScale", **settings):
    """The first result. PIR takes the operands and the settings in their order."""
    if is_pir():
        made = getattr(paddle._C_ops, kind)(*operands.values(), *settings.values())
    else:
        made = raw(kind, {k: x for k, x in operands.items() if x is not None}, results, **settings)
    return made[0] if isinstance(made, list | tuple) else made


@case(x=real(-2, 4, 5, 5))
def quantization(x):
    one, each = weight(1, low=1, high=1.5), weight(4, low=1, high=1.5)
    yield linear("quantize_linear", x, one)
    yield from (round_trip(x, one, bits=4), round_trip(x, one, observes=True))
    yield from (round_trip(x, each, axis=1, rounding=rounding) for rounding in (0, 1))
    yield from (round_trip(weight(4, 6, low=-2), each, axis=0, rounding=r) for r in (0, 1))
    eight_bits = {"bit_length": 8, "round_type": 1}
    yield fake("fake_quantize_abs_max", {"X": x}, **eight_bits)
    yield fake("fake_quantize_dequantize_abs_max", {"X": x}, bit_length=6, round_type=0)
    for tensor, axis in ((x, 1), (weight(4, 6), 0)):
        kind = "fake_channel_wise_quantize_dequantize_abs_max"
        yield fake(kind, {"X": tensor}, **eight_bits, quant_axis=axis)
    stored = {"bit_length": 8, "is_test": True, "round_type": 1}
    operands = {"X": x, "InScale": one, "InAccum": None, "InState": None}
    for kind in ("quantize", "quantize_dequantize"):
        yield fake(f"fake_{kind}_moving_average_abs_max", operands, moving_rate=0.9, **stored)
    operands = {"X": x, "InScale": one, "Iter": None}
    yield fake("fake_quantize_range_abs_max", operands, window_size=9, **stored)
    yield fake("fake_dequantize_max_abs", {"X": x, "Scale": one}, "Out", max_range=100.0)
    operands = {"X": whole_weight(3, 4).astype("int8"), "Scale": one}
    yield fake("dequantize_abs_max", operands, "Out", max_range=127.0)
    yield fake(
        "fake_channel_wise_dequantize_max_abs",
        {"X": whole_weight(3, 4), "Scales": [each]},
        "Out",
        quant_bits=[8],
        quant_axis=1,
        x_num_col_dims=1,
    )
    if not is_pir():
        yield fake("moving_average_abs_max_scale", {"X": x}, is_test=True)


@case(x=real(-2, 4, 5, 5))
def quantized_layers(x):
    """A convolution and a product in each of the two formats."""
    one, each = weight(1, low=1, high=1.5), weight(6, low=0.1, high=0.2)
    filters = linear("dequantize_linear", whole_weight(6, 4, 3, 3), each, axis=0)
    yield F.conv2d(round_trip(x, one), filters)
    yield round_trip(x, one) @ linear("dequantize_linear", whole_weight(5, 6), each, axis=1)
    operands = {"X": x, "InScale": one, "InAccum": None, "InState": None}
    stored = {"moving_rate": 0.9, "bit_length": 8, "is_test": True, "round_type": 1}
    levels = fake("fake_quantize_moving_average_abs_max", operands, **stored)
    yield fake(
        "fake_channel_wise_dequantize_max_abs",
        {"X": F.conv2d(levels, whole_weight(6, 4, 3, 3)), "Scales": [each, one]},
        "Out",
        quant_bits=[8, 8],
        quant_axis=0,
        x_num_col_dims=1,
    )
    operands = {"X": levels.reshape([-1, 100]) @ whole_weight(100, 3), "Scale": one}
    yield fake("fake_dequantize_max_abs", operands, "Out", max_range=127 * 127 / 0.1)


@case(PIR, x=real(-2, 3, 4, 4), c=real(3))
def operators_without_a_python_name(x, c):
    ops = paddle._C_ops
    yield ops.dropout(x, None, 0.3, True, "downgrade_in_infer", 0, False)
    yield ops.dropout(x, None, 0.3, True, "upscale_in_train", 0, False)
    yield ops.affine_channel(x, c, weight(3), "NCHW")
    yield ops.norm(x, 1, 1e-10, True)[0]
    yield from (ops.mean_all(x), ops.shape(x), ops.share_data_(x * 2))
    yield static.setitem(paddle.empty([3]), slice(None), c)
    yield ops.increment(c[:1], 2.0)
    y = x * 2
    before = y + 1
    yield before * ops.assign_out_(x - 5, y)


@case(x=real(-2, 3, 4), i=whole(3, 4))
def reductions(x, i):
    for name in ["sum", "mean", "max", "min", "prod", "amax", "amin", "logsumexp"]:
        reduce = getattr(paddle, name)
        yield from (reduce(x), reduce(x, -1), reduce(x, [0, 2], keepdim=True))
    yield from ((x > 1).any(1), (x > -1).all(-1), (x > 0).sum(), i.astype("int32").sum(0))
    yield from (paddle.linalg.norm(x, p, 1) for p in (0, 1, 2, 3, np.inf, -np.inf))
    yield paddle.linalg.norm(x, "fro", [1, 2])
    yield from (x.argmax(), x.argmax(1, keepdim=True), x.argmin(-1, dtype="int32"))
    yield from (*x.topk(2), *x.topk(1, 1, largest=False), x.topk(paddle.shape(x)[0])[0])
    yield from (x.argsort(0, descending=True), x.sort(1), i.argsort(descending=True, stable=True))
    yield from (x.cumsum(), x.cumsum(1))


@case(x=real(-2, 3), n=given([4], "int64"), i=whole(2, 3))
def creation(x, n, i):
    batch = paddle.shape(x)[0]
    yield from (paddle.full([2, 3], 1.5), paddle.full([batch, 50, 2], 2**40 + 1, "int64"))
    yield from (paddle.full([n, 2], x.max()), paddle.full_like(x, -np.inf), paddle.ones_like(i))
    yield from (paddle.assign(np.array([[1, 2**40]])), paddle.to_tensor([1.5, 2.0]) * 2)
    yield from (paddle.arange(batch), paddle.arange(1, 2, 0.25, "float32"), paddle.numel(x))
    yield from (paddle.linspace(0, 1, 5), paddle.eye(3), paddle.eye(2, 4), F.one_hot(i, 6))
    yield from (*paddle.meshgrid(x[0], x[:, 0]), x.astype("int32"), paddle.assign(x))


@case(x=real(-2, 4, 1, -6), image=real(-1, 4, 4, 6))
def shaping(x, image):
    batch, width = paddle.shape(x)[0], paddle.shape(x)[3]
    yield from (x.reshape([0, -1]), x.reshape([batch * 2, 2, width]), x.transpose([3, 0, 1, 2]))
    yield from (x.flatten(), x.flatten(1), x.flatten(1, 2), x.flatten(2), image.flatten(0, 1))
    yield from (x.squeeze(2), x.squeeze([1, 2]), x.unsqueeze([0, 0, -1]), x.unsqueeze([3, 1]))
    yield from (paddle.concat([x, x * 2], -1), paddle.stack([x, x * 2], -1), *x.split(2, 3))
    yield from (*x.split([1, -1, 2], 3), *x.split([batch, -1], 1), *x.unstack(1), x.unbind(1)[2])
    yield from (x.expand([3, -1, -1, 2, -1]), x[:1].expand([batch, 4, 2, width]))
    yield from (x[:1].expand_as(image), x.tile([2, 1]), x.tile([2, 1, 1, batch, 1]))
    yield from (x.flip([1, 3]), x.roll([1, -2], [1, 3]), x.roll(5), x.repeat_interleave(2, 1))
    yield from (image.tril(), image.triu(1), F.pad(image, [0, 1, 0, 0, 2, 0, 1, 3], value=2.0))
    for layout in ("NCHW", "NHWC"):
        for mode in ("constant", "reflect", "replicate", "circular"):
            yield F.pad(image, [1, 2, 3, 0], mode, 1.5, layout)
        square = image[..., :4]
        yield from (F.pixel_shuffle(square, 2, layout), F.pixel_unshuffle(square, 2, layout))
        yield F.channel_shuffle(image, 2, layout)


@case(x=real(-2, 3, -1, -4))
def squeeze_of_open_sizes(x):
    yield x.squeeze([2, 3])


@case(x=real(-3, 4, -5), i=given([2, 0], "int64"), last=given(-1, "int64"), ids=whole(-2, 3))
def indexing(x, i, last, ids):
    yield from (x[1], x[-1, 1:], x[:, -1, :-2], x[..., None, 2], x[0, 1, 2], x[last], x[:, : i[0]])
    yield from (x[::2, :, 1::3], x[:, ::-1], x[:, 2::-1, 3:0:-2], x[1, ::-2], x[:, i])
    yield from (
        paddle.crop(x, [2, -1, 3], [1, 1, 2]),
        paddle.crop(x, [paddle.full([1], 2, "int32"), 2, -1]),
    )
    for where, value in [
        ((slice(None), 1), 7.0),
        ((slice(1, None), slice(None), slice(None, None, 2)), x[0, :, :1]),
        ((0, None, slice(None), -1), x[1, :, 0]),
        ((slice(None), slice(None, None, -1)), x),
    ]:
        yield static.setitem(x * 1.5, where, value)
    yield from (F.embedding(ids, weight(5, 3)), F.embedding(ids, weight(5, 3), padding_idx=2))
    yield from (
        x.gather(i, 1),
        x.index_select(i, 2),
        x.gather_nd(i[None]),
        x[0, :2].index_sample(ids),
    )
    yield from (paddle.index_put(x, [i, i + 1], x[0, 0]), paddle.index_put(x, [x > 0], x.max()))
    order = x.argsort(1)[:, :2]
    yield paddle.take_along_axis(x, order, 1, broadcast=False)
    yield from (
        paddle.put_along_axis(x, order, order.astype("float32"), 1, how, broadcast=False)
        for how in ("assign", "add")
    )
    yield from (x.scatter(i, x[:2]), x.scatter(i * 0, x[:2], overwrite=False))
    yield from (x.scatter_nd_add(i[:, None], x[:2]), x.masked_select(x > 0), (x > 1).nonzero())


@case(x=real(-2, 4, -7, -8), fixed=real(1, 4, 6, 7), volume=real(1, 2, 4, 5, 4))
def convolutions(x, fixed, volume):
    w, last = weight(6, 4, 3, 2), x.transpose([0, 2, 3, 1])
    for padding in (1, [1, 2], [0, 1, 2, 3], "SAME", "VALID"):
        yield from (F.conv2d(y, w, None, 2, padding) for y in (x, fixed))
        yield F.conv2d(x, w, weight(6), 1, padding, dilation=2)
    yield F.conv2d(last, w, weight(6), 2, [1, 0], data_format="NHWC")
    yield F.conv2d(x, weight(6, 2, 1, 1), stride=2, padding="SAME", groups=2)
    yield nn.Conv2D(4, 8, 3, groups=4)(x)
    yield from (
        F.conv3d(volume, weight(3, 2, 2, 2, 2), padding=1),
        F.unfold(x, [2, 3], 2, [1, 0, 2, 1], [2, 1]),
    )
    w = weight(4, 3, 3, 3)
    yield F.conv2d_transpose(x, w, weight(3), 2, [0, 1, 2, 1], output_padding=1)
    yield F.conv2d_transpose(fixed, w, None, 2, "SAME")
    yield F.conv2d_transpose(fixed, w, None, 2, output_size=[14, 15])
    yield F.conv2d_transpose(last, w, None, 2, 1, groups=2, dilation=2, data_format="NHWC")
    yield F.conv2d_transpose(x, weight(4, 1, 2, 2), stride=2, groups=4)
    yield F.conv3d_transpose(volume, weight(2, 3, 2, 2, 2), stride=2)


@case(x=real(-2, 4, -7, 6), offsets=real(-2, 24, -4, 4), mask=real(-2, 12, -4, 4))
def deformable_convolution(x, offsets, mask):
    for given_mask in (mask, None):
        yield vision.deform_conv2d(x, offsets, weight(6, 2, 3, 2), None, 2, 1, 1, 2, 2, given_mask)


@case(x=real(-2, 3, -7, -8), fixed=real(1, 3, 7, 8), volume=real(1, 2, 4, 5, 4))
def pooling(x, fixed, volume):
    for y in (x, fixed):
        for ceil in (False, True):
            for kernel, padding in [(3, 0), (3, 1), (3, [1, 0, 0, 1]), (2, 0)]:
                yield F.max_pool2d(y, kernel, 2, padding, ceil_mode=ceil)
                yield from (
                    F.avg_pool2d(y, kernel, 2, padding, ceil, skip) for skip in (False, True)
                )
        yield from (F.max_pool2d(y, 3, 2, "SAME"), F.avg_pool2d(y, 3, 2, "SAME"))
        yield F.max_pool2d(y, 2, 2, 1, ceil_mode=True)[:, :, :4]
        yield F.max_pool2d(y, 3, 2, "VALID")
        for size in (1, [1, 4], [3, 5], [9, 2]):
            yield from (F.adaptive_avg_pool2d(y, size), F.adaptive_max_pool2d(y, size))
    yield F.avg_pool2d(fixed, 3, 2, "SAME", exclusive=False)
    yield F.max_pool2d(fixed[:, :, :1], 2, 2)
    yield F.max_pool2d(x, 2, 2, data_format="NHWC")
    yield from (F.max_pool3d(volume, 2), F.adaptive_avg_pool3d(volume, 2))


@case(x=real(-2, 4, -3, 6))
def normalization(x):
    def statistics(size):
        return weight(size), weight(size, low=0.5), weight(size), weight(size)

    yield F.batch_norm(x, *statistics(4), epsilon=1e-3)
    yield F.batch_norm(x, *statistics(6), data_format="NHWC")
    yield F.batch_norm(x[:, :, 0, 0], *statistics(4))
    yield from (F.layer_norm(x, 6, weight(6), weight(6)), F.layer_norm(x, 6))
    yield F.layer_norm(x[:, :, 0], [4, 6], weight(24), weight(24))
    yield from (F.instance_norm(x, weight=weight(4), bias=weight(4)), F.instance_norm(x))
    yield F.group_norm(x, 2, 1e-3, weight(4), weight(4))
    yield F.group_norm(x, 3, 1e-3, weight(6), weight(6), "NHWC")
    yield F.local_response_norm(x.reshape([-1, 4, 3, 6]), 3)


@case(
    x=real(-2, 2, -5, -7), size=given([8, 3], "int32"), grid=real(-2, 3, 4, 2, low=-1.2, high=1.2)
)
def resampling(x, size, grid):
    for mode, corners, align in [
        ("nearest", False, 0),
        ("bilinear", False, 0),
        ("bilinear", False, 1),
        ("bilinear", True, 0),
        ("bicubic", False, 0),
        ("bicubic", True, 0),
    ]:
        how = {"mode": mode, "align_corners": corners, "align_mode": align}
        yield from (F.interpolate(x, to, **how) for to in ([9, 4], size, [size[0], 6]))
        yield F.interpolate(x, [1, 1], **how)
        yield from (F.interpolate(x, None, by, **how) for by in (2, [1.7, 0.6]))
    yield from (F.interpolate(x, to, mode="bicubic") for to in ([4, 1], size - 2))
    yield F.interpolate(x, None, [0.3, 0.6], mode="bicubic")
    yield F.interpolate(x[:, :, :1], [1, 3], mode="bicubic")
    yield F.interpolate(x, scale_factor=2, mode="bilinear", data_format="NHWC")
    yield F.interpolate(x, scale_factor=size[1:].astype("float32"))
    yield F.interpolate(x[:, 0], [11], mode="linear", data_format="NCW")
    yield F.interpolate(x[:, None], [3, 4, 9], mode="trilinear", data_format="NCDHW")
    yield from (F.grid_sample(x, grid), F.grid_sample(x, grid, "nearest", "border", False))
    if not is_pir():
        yield raw("nearest_interp_v2", {"X": x}, out_h=9, out_w=4, interp_method="nearest")


@case(x=real(-2, -5, 3), lengths=Input(np.array([5, 3], np.int32), [-1]), state=real(1, -2, 4))
def recurrent(x, lengths, state):
    def run(layer, *arguments):
        layer.eval()
        return paddle.utils.flatten(layer(x, *arguments))

    yield from run(nn.LSTM(3, 4, 2, "bidirect"))
    yield from run(nn.GRU(3, 4, 2, "bidirect"), None, lengths)
    yield from run(nn.GRU(3, 4), state)
    yield from run(nn.SimpleRNN(3, 4, activation="relu"))


@case(LEGACY, x=real(-2, 2, 3, -5), rows=real(6, 12), state=real(2, 4))
def sequences_of_one_length(x, rows, state):
    columns = raw("im2sequence", {"X": x}, kernels=[3, 1])
    gru = "Hidden BatchGate BatchResetHiddenPrev BatchHidden"
    for flag in (False, True):
        projected = raw("mul", {"X": columns, "Y": weight(6, 12)})
        operands = {"Input": projected, "Weight": weight(4, 12), "Bias": weight(1, 12)}
        yield raw("gru", operands, gru, is_reverse=flag, activation="relu")[0]
        operands |= {"Input": raw("lod_reset", {"X": rows}, target_lod=[0, 3, 6]), "H0": state}
        yield raw("gru", operands, gru, origin_mode=flag)[0]
        projected = raw("mul", {"X": columns, "Y": weight(6, 16)})
        operands = {
            "Input": projected,
            "Weight": weight(4, 16),
            "Bias": weight(1, 28 if flag else 16),
        }
        lstm = "Hidden Cell BatchGate BatchCellPreAct"
        yield raw("lstm", operands, lstm, use_peepholes=flag, is_reverse=flag)[0]


@case(
    x=real(-2, 16, -4, -4),
    sizes=given([[100, 120], [90, 64]], "int32"),
    image=real(-2, 3, -20, -30),
    priors=boxes(5),
    codes=real(5, 5, 4),
    regions=boxes(-3, scale=8),
    counts=given([1, 2], "int32"),
)
def detection(x, sizes, image, priors, codes, regions, counts):
    anchors = [10, 13, 16, 30]
    yield from vision.yolo_box(x, sizes, anchors, 3, 0.4, 8, scale_x_y=1.1)
    yield from vision.yolo_box(x, sizes, anchors, 2, 0.4, 8, False, iou_aware=True)
    yield from vision.prior_box(x, image, [4.0, 6.0], [8.0, 9.0], [2.0, 3.0], flip=True, clip=True)
    yield from vision.prior_box(
        x, image, [4.0], [8.0], [2.0], steps=[3.0, 4.0], min_max_aspect_ratios_order=True
    )
    for variances in (priors + 0.1, [0.1, 0.1, 0.2, 0.2]):
        yield vision.box_coder(priors, variances, regions, box_normalized=False)
        for axis in (0, 1):
            yield vision.box_coder(priors, variances, codes, "decode_center_size", axis == 0, axis)
    yield vision.roi_align(x, regions, counts, (2, 3), 0.5)
    yield vision.roi_align(x, regions, counts, 2, 0.5, 2, aligned=False)


@case(found=boxes(-2, -30, scale=20), scores=real(-2, 3, -30, low=0, high=1))
def suppression(found, scores):
    names = "score_threshold nms_top_k keep_top_k nms_threshold normalized nms_eta background_label"
    for settings in [
        (0.3, 10, 7, 0.4, True, 1.0, 0),
        (0.1, -1, -1, 0.3, False, 1.0, -1),
        (2.0, 10, 7, 0.4, True, 1.0, 0),
    ]:
        if is_pir():
            yield from paddle._C_ops.multiclass_nms3(found, scores, None, *settings)
            continue
        operands, named = (
            {"BBoxes": found, "Scores": scores},
            dict(zip(names.split(), settings, strict=True)),
        )
        yield from raw("multiclass_nms3", operands, "Out Index NmsRoisNum", **named)
        yield raw("multiclass_nms", operands, **named)
    yield from vision.matrix_nms(found, scores, 0.3, 0.25, 10, 12, return_index=True)
    yield from vision.matrix_nms(found, scores, 0.5, 0.3, -1, -1, True, 2.0, -1, False, True)
    yield from vision.matrix_nms(found, scores, 2.0, 0.3, -1, 5, return_index=True)
    yield vision.nms(found[0], 0.4)


def odd_boxes():
    """An image each of boxes that are swapped, under a pixel apart, and without area."""
    random = np.random.default_rng(1)
    low, sides = random.uniform(0, 2, (3, 30, 2)), random.uniform(0, 0.5, (3, 30, 2))
    sides[0] = random.uniform(-2, 3, (30, 2))
    low[2, :, 0] = sides[2, :, 0] = 0
    scores = random.uniform(0, 1, (3, 3, 30))
    arrays = {"found": np.concatenate([low, low + sides], -1), "scores": scores}
    return {name: given(array, "float32") for name, array in arrays.items()}


@case(PIR, **odd_boxes())
def suppression_of_odd_boxes(found, scores):
    for image, normalized in [(0, True), (0, False), (1, False), (2, True)]:
        operands = found[image : image + 1], scores[image : image + 1]
        yield from paddle._C_ops.multiclass_nms3(
            *operands, None, 0.1, 25, -1, 0.2, normalized, 1.0, 0
        )
    yield from paddle._C_ops.multiclass_nms3(found, scores, None, 0.3, -1, 9, 0.2, False, 1.0, -1)
    yield from vision.matrix_nms(found, scores, 0.1, 0.2, -1, -1, True, return_index=True)
    yield vision.nms(found[0], 0.2)


@case(
    scores=real(-2, 3, -4, 5, low=0, high=1),
    deltas=real(-2, 12, -4, 5, low=-0.5, high=0.5),
    sizes=Input(np.float32([[60, 50], [2, 2]]), [-1, 2]),
    anchors=boxes(4, 5, 3, scale=60),
    by_class=boxes(-12, 3, scale=20),
    class_scores=real(-12, 3, low=0, high=1),
    counts=given([7, 5], "int32"),
)
def proposals(scores, deltas, sizes, anchors, by_class, class_scores, counts):
    for offset in (False, True):
        operands = scores, deltas, sizes, anchors, anchors * 0.01 + 0.5
        regions, *rest = vision.generate_proposals(*operands, 40, 9, 0.5, 4.0, 1.0, offset, True)
        yield from (
            regions,
            rest,
            vision.distribute_fpn_proposals(regions, 2, 5, 4, 24, offset, rest[1]),
        )
    if is_pir():
        yield paddle._C_ops.multiclass_nms3(
            by_class, class_scores, counts, 0.2, 5, 6, 0.4, False, 1.0, 0
        )
    else:
        operands = {"BBoxes": by_class, "Scores": class_scores, "RoisNum": counts}
        limits = {"score_threshold": 0.2, "nms_top_k": 5, "keep_top_k": 6}
        yield raw("multiclass_nms3", operands, "Out Index NmsRoisNum", **limits)


@case(x=real(-2, 3, low=0), n=given([3], "int64"))
def control_flow(x, n):
    cond, loop, zero = static.nn.cond, static.nn.while_loop, paddle.zeros([1], "int64")
    w = weight(3, 3)
    for sign in (1, -1):
        a, b = cond(x.sum() * sign > 0, lambda: (x @ w, x + 1), lambda: (x - 1, x))
        yield from (a.transpose([1, 0]), b)

    def step(i, y, grown):
        y = cond(i % 2 == 0, lambda: y @ w, lambda: y + 1)
        inner = loop(lambda j, z: j < i, lambda j, z: (j + 1, z * 0.5), [zero * 1, y * 1])
        return i + 1, inner[1], paddle.concat([grown, y])

    yield from loop(lambda i, *_: i < n, step, [zero * 1, x * 1, x * 2])
    yield loop(lambda i, _: i > n, lambda i, y: (i + 1, y + 1), [zero * 1, x * 1])[1]


@case(x=real(-2, 3), n=given([3], "int64"))
def arrays(x, n):
    tensor, zero = paddle.tensor, paddle.zeros([1], "int64")
    array = tensor.array_write(x, zero)

    def step(i):
        tensor.array_write(tensor.array_read(array, i) * 2, i + 1, array)
        return [i + 1]

    (count,) = static.nn.while_loop(lambda i: i < n, step, [zero * 1])
    tensor.array_write(x - 1, count - 2, array)
    yield from (tensor.array_length(array), tensor.array_read(array, count).flatten(), array[1])
    yield tensor.manipulation.tensor_array_to_tensor(array, 1, use_stack=True)[0]


# The input of each function in paddle_networks.py.
NETWORKS = {"cnn": real(-2, 3, 16, 16), "encoder": whole(-2, -7, high=20)}


def record_others(root, models):
    """For published models that come without expected outputs."""
    paddle.enable_static()
    files = {"model_filename": "__model__", "params_filename": "params"}
    record(
        root / "gesture",
        {"img": real(2, 3, 224, 224).value},
        f"{models}/gesture_rec_fluid",
        **files,
    )
    folder = f"{models}/mtcnn_rnet_per_variable"
    record(root / "rnet", {"image": real(3, 3, 24, 24).value}, folder, model_filename="__model__")
    for name, sizes in {"pnet": (12, 12), "large_pnet": (31, 40)}.items():
        record(root / name, {"x": real(2, 3, *sizes).value}, f"{models}/mtcnn_pnet/PNet")


def make(folder, form, *models):
    flags = {"FLAGS_enable_pir_api": str(int(form == "json")), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, __file__, folder, form, *models]
    subprocess.run(command, env=os.environ | flags, check=True)


make.helpers = [
    Path(__file__).with_name(f"paddle_{name}.py")
    for name in ("inputs", "legacy", "networks", "saving")
]


if __name__ == "__main__":
    destination, program_format, *published = sys.argv[1:]
    if published:
        record_others(Path(destination), *published)
    else:
        cases = {name: case for (form, name), case in CASES.items() if form == program_format}
        networks = {name: (getattr(paddle_networks, name), x) for name, x in NETWORKS.items()}
        save_all(Path(destination), cases, networks, legacy=program_format in LEGACY)
        if program_format in LEGACY:
            retire(Path(destination) / "retired_operators/model.pdmodel")
