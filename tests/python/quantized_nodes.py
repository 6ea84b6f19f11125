"""Seeded nodes of ONNX Runtime's quantised operators, over their attributes and optional operands.

Each maker takes a `Draw` and returns a model.
"""

import ml_dtypes
import numpy as np

BYTES = (np.uint8, np.int8)


def levels(d, dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(d.rng.integers(limits.min, limits.max + 1, d.shape(*shape))).astype(dtype)


def weight_levels(d, dtype, *shape):
    """Signed ones have 7 bits, since onnxruntime's products saturate on processors without VNNI."""
    return np.asarray(levels(d, dtype, *shape) // (2 if dtype == np.int8 else 1), dtype)


def steps(d, *shape, around=0.02, dtype=np.float32):
    return np.asarray(d.rng.uniform(around / 2, around * 2, shape), dtype)


def parameters(d, dtype, around=0.02):
    """A scale and a zero point."""
    return [d.constant(steps(d, around=around)), d.constant(levels(d, dtype))]


def quantized(d, dtype, *sizes):
    return [d.feed(levels(d, dtype, *sizes), *sizes), *parameters(d, dtype)]


def mat_mul_n_bits(d):
    bits, block, k, n = d.pick(2, 4, 4, 8), d.pick(16, 32), d.pick(16, 37, 64, 96), d.pick(1, 5, 8)
    dtype, blocks = d.pick(np.float32, np.float32, np.float16), -(-k // block)
    sizes = d.pick(["b", "s", k], ["b", k], [k])
    x = d.feed(d.rng.standard_normal(d.shape(*sizes)).astype(dtype), *sizes)
    packed = levels(d, np.uint8, n, blocks, block * bits // 8)
    weights = d.pick(d.constant, d.constant, lambda array: d.feed(array, *array.shape))(packed)

    def stored(array):
        return d.constant(array.ravel() if d.flip() else array)

    # onnxruntime has float zero points and groups only for 4 bits.
    kind = d.pick("none", "packed", "float" if bits == 4 else "packed")
    zeros = ""
    if kind == "packed":
        zeros = stored(levels(d, np.uint8, n, -(-blocks * bits // 8)))
    elif kind == "float":
        zeros = stored(d.rng.uniform(0, 15, (n, blocks)).astype(dtype))
    groups = ""
    if bits == 4 and kind != "packed" and k % block == 0 and d.flip():
        groups = d.constant(d.rng.permutation(np.arange(k, dtype=np.int32) // block))
    scales = stored(steps(d, n, blocks, around=0.5**bits, dtype=dtype))
    bias = d.maybe(d.constant, d.rng.standard_normal(n).astype(dtype))
    inputs = [x, weights, scales, zeros, groups, bias]
    return d.model("MatMulNBits", inputs, K=k, N=n, bits=bits, block_size=block)


def mat_mul_bnb4(d):
    block, k, n = d.pick(16, 64), d.pick(7, 32, 40), d.pick(3, 8)
    packed = d.constant(levels(d, np.uint8, -(-k * n // 2)))
    inputs = [d.floats("b", "s", k), packed, d.constant(steps(d, -(-k * n // block), around=1))]
    return d.model("MatMulBnb4", inputs, K=k, N=n, block_size=block, quant_type=d.pick(0, 1))


def gather_block_quantized(d):
    dtype = d.pick(np.uint8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn)
    shape = d.pick([5, 48], [18, 2, 20], [3, 33])
    gathered, quantized_axis, bits = 0, len(shape) - 1, 4
    if dtype == np.uint8:
        bits = d.pick(2, 4, 8)
    elif d.flip():
        gathered, quantized_axis = (int(axis) for axis in d.rng.integers(len(shape), size=2))
    per_element = 8 // bits if dtype == np.uint8 else 1
    blocks = list(shape)
    blocks[quantized_axis] = -(-shape[quantized_axis] * per_element // 16)
    if dtype == ml_dtypes.float8_e4m3fn:
        data, zeros = d.rng.normal(0, 9, shape).astype(dtype), ""
    else:
        data = levels(d, dtype, *shape)
        zeros = d.maybe(d.constant, levels(d, dtype, *blocks[:-1], -(-blocks[-1] // per_element)))
    reach, sizes = shape[gathered] + 2, d.pick(["b", "s"], ["s"], [])
    indices = d.ints(-reach, reach, *sizes, dtype=d.pick(np.int32, np.int64))
    scales = d.constant(steps(d, *blocks, dtype=d.pick(np.float32, np.float16)))
    axes = {"gather_axis": gathered, "quantize_axis": quantized_axis - d.pick(0, len(shape))}
    inputs = [d.constant(data), indices, scales, zeros]
    return d.model("GatherBlockQuantized", inputs, block_size=16, bits=bits, **axes)


def weights(d, *shape, dtypes=BYTES, channels=None):
    """Levels, their scale and their zero point, which are single or for each channel."""
    dtype, each = d.pick(*dtypes), d.pick((), (shape[-1] if channels is None else channels,))
    zero = weight_levels(d, dtype, *each)
    return [d.constant(array) for array in (weight_levels(d, dtype, *shape), steps(d, *each), zero)]


def dynamic_quantize_mat_mul(d):
    w, scale, zero = weights(d, 9, 6)
    x = d.floats(*d.pick(["b", "s", 9], ["b", 9]))
    return d.model("DynamicQuantizeMatMul", [x, w, scale, d.pick(zero, ""), d.maybe(d.weight, 6)])


def mat_mul_integer_to_float(d):
    dtype = d.pick(*BYTES)
    x, x_scale, x_zero = quantized(d, dtype, "b", "s", 9)
    w, scale, zero = weights(d, 9, 6, dtypes=(np.int8, dtype))
    inputs = [x, w, x_scale, scale, d.pick(x_zero, ""), d.pick(zero, ""), d.maybe(d.weight, 6)]
    return d.model("MatMulIntegerToFloat", inputs)


def q_gemm(d):
    dtype, attributes = d.pick(*BYTES), d.some(transA=[1], transB=[1], alpha=[0.5, 3.0])
    a = quantized(d, dtype, *([9, "b"] if "transA" in attributes else ["b", 9]))
    shape = [6, 9] if "transB" in attributes else [9, 6]
    b = weights(d, *shape, dtypes=(np.int8, dtype), channels=6)
    c = d.maybe(d.constant, d.rng.integers(-9000, 9000, d.pick([6], [1, 6], [1]), np.int32))
    y = parameters(d, dtype, around=0.3) if d.flip() else []
    return d.model("QGemm", [*a, *b, c, *y], **attributes)


def dynamic_quantize_lstm(d):
    attributes = d.some(direction=["reverse", "bidirectional"], clip=[0.8], input_forget=[1])
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    if d.flip():
        attributes["activations"] = ["HardSigmoid", "Softsign", "Affine"] * count
        attributes["activation_alpha"] = [0.3, 0.9] * count
        attributes["activation_beta"] = [0.4, 0.1] * count
    dtype, each = d.pick(*BYTES), d.pick((count,), (count, 16))
    # onnxruntime takes only symmetric weights for each channel.
    zero = np.full(each, 128 if dtype == np.uint8 else 0, dtype)
    if len(each) == 1 and dtype == np.uint8:
        zero += 5
    inputs = [
        d.floats("s", "b", 7),
        d.constant(weight_levels(d, dtype, count, 7, 16)),
        d.constant(weight_levels(d, dtype, count, 4, 16)),
        d.maybe(d.weight, count, 32),
        d.maybe(d.ints, 0, d.sizes["s"] + 1, "b"),
        d.maybe(d.floats, count, "b", 4),
        d.maybe(d.floats, count, "b", 4),
        d.maybe(d.weight, count, 12),
    ]
    for _ in "WR":
        inputs += [d.constant(steps(d, *each, around=0.005)), d.constant(zero)]
    outputs = ["y", "h", "c"][: d.pick(1, 3)]
    return d.model("DynamicQuantizeLSTM", inputs, outputs, hidden_size=4, **attributes)


def q_embed_layer_normalization(d):
    with_segments = d.flip()
    shapes = [(11, 8), (6, 8), (2, 8) if with_segments else None, (8,), (8,)]
    tables = [d.constant(levels(d, np.uint8, *shape)) if shape else "" for shape in shapes]
    scales = [d.constant(steps(d)) if shape else "" for shape in shapes]
    zeros = [d.constant(levels(d, np.uint8)) if shape else "" for shape in shapes]
    ids = [d.ints(0, 11, "b", "s"), d.ints(0, 2, "b", "s") if with_segments else ""]
    inputs = [*ids, *tables, d.maybe(d.ints, 0, 2, "b", "s"), *scales, *zeros]
    return d.model("QEmbedLayerNormalization", inputs, ["y", "lengths"], epsilon=1e-5)


def q_linear_binary(d):
    dtype = d.pick(*BYTES)
    a, b = quantized(d, dtype, "b", 4, 5), quantized(d, dtype, *d.pick(["b", 4, 5], [4, 1], []))
    inputs = [*a, *b, *parameters(d, dtype, around=0.05)]
    return d.model(d.pick("QLinearAdd", "QLinearMul"), inputs)


def q_linear_activation(d):
    dtype, op = d.pick(*BYTES), d.pick("QLinearLeakyRelu", "QLinearSigmoid")
    inputs = [*quantized(d, dtype, "b", 40), *parameters(d, dtype, around=0.01)]
    return d.model(op, inputs, **(d.some(alpha=[0.3]) if op == "QLinearLeakyRelu" else {}))


def q_linear_softmax(d):
    dtype = d.pick(*BYTES)
    # Of a scale above 1/256, since onnxruntime's signed levels wrap around where they should stop.
    result = [np.float32(d.pick(1 / 255, 1 / 100.7)), dtype(np.iinfo(dtype).min)]
    inputs = [*quantized(d, dtype, "b", 3, 4), *(d.constant(np.asarray(x)) for x in result)]
    return d.model("QLinearSoftmax", inputs, opset=d.pick(11, 13), **d.some(axis=[0, 1, -2, 2]))


def q_linear_concat(d):
    dtype, axis = d.pick(*BYTES), d.pick(1, -2)
    inputs = parameters(d, dtype)
    for size in range(1, d.pick(2, 3, 4)):
        inputs += quantized(d, dtype, "b", size, 5)
    return d.model("QLinearConcat", inputs, axis=axis)


def q_linear_where(d):
    dtype = d.pick(*BYTES)
    x, y = (quantized(d, dtype, *sizes) for sizes in (["b", 6], d.pick([6], [1])))
    condition = d.ints(0, 2, "b", 6, dtype=bool)
    return d.model("QLinearWhere", [condition, *x, *y, *parameters(d, dtype)])


def window(d, rank):
    padding = d.pick(
        {}, {"pads": [1] * rank + [0] * rank}, {"auto_pad": d.pick("SAME_UPPER", "VALID")}
    )
    return {"kernel_shape": [3, 2][:rank], **padding, **d.some(strides=[[2] * rank])}


def q_linear_pool(d):
    dtype, rank = d.pick(*BYTES), d.pick(1, 2)
    x = quantized(d, dtype, "b", 6, *[7, 5][:rank])
    inputs, layout = [*x, *parameters(d, dtype)], d.some(channels_last=[0, 1, 1])
    if d.pick(True, False, False):
        return d.model("QLinearGlobalAveragePool", inputs, **layout)
    attributes = window(d, rank) | d.some(ceil_mode=[1], count_include_pad=[1])
    return d.model("QLinearAveragePool", inputs, **layout, **attributes)


def nhwc_max_pool(d):
    d.opset = max(d.opset, 12)
    x = d.feed(levels(d, d.pick(*BYTES), "b", 6, 7, 3), "b", 6, 7, 3)
    return d.model("NhwcMaxPool", [x], **window(d, 2), **d.some(ceil_mode=[1]))


def q_linear_conv(d):
    dtype, last, group = d.pick(*BYTES), d.pick(0, 1, 1), d.pick(1, 2)
    x = quantized(d, dtype, *(["b", 6, 7, 4] if last else ["b", 4, 6, 7]))
    w = [weight_levels(d, np.int8, 6, 4 // group, 3, 2), steps(d, *d.pick((), (6,))), np.int8(0)]
    inputs = [*x, *(d.constant(np.asarray(part)) for part in w)]
    inputs += parameters(d, dtype, around=0.2)
    inputs.append(d.maybe(d.constant, d.rng.integers(-9000, 9000, 6, np.int32)))
    return d.model("QLinearConv", inputs, channels_last=last, group=group, **window(d, 2))


def quantize_and_dequantize(d):
    dtype = d.pick(*BYTES, np.int16, np.uint16, ml_dtypes.int4, ml_dtypes.uint4)
    attributes = d.some(axis=[1, -1])
    each = d.pick((), (4 if attributes.get("axis") == -1 else 3,))
    both = [d.constant(steps(d, *each, around=0.2)), d.constant(levels(d, dtype, *each))]
    model = d.model("QuantizeLinear", [d.floats("b", 3, 4), *both], ["q"], **attributes)
    second = d.model("DequantizeLinear", ["q", *both], **attributes)
    second.graph.node.insert(0, model.graph.node[0])
    return second


MAKERS = [
    mat_mul_n_bits,
    mat_mul_bnb4,
    gather_block_quantized,
    dynamic_quantize_mat_mul,
    mat_mul_integer_to_float,
    q_gemm,
    dynamic_quantize_lstm,
    q_embed_layer_normalization,
    q_linear_binary,
    q_linear_activation,
    q_linear_softmax,
    q_linear_concat,
    q_linear_where,
    q_linear_pool,
    nhwc_max_pool,
    q_linear_conv,
    quantize_and_dequantize,
]
