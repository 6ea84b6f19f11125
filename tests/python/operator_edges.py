"""Random nodes with edge attributes and operands, each in the form of a given opset.

A generator returns (operator, operands, attributes, number of results) in the newest form, and
`in_form_of` moves operands into attributes as older opsets need. Many draws are invalid; those that
onnxruntime refuses are dropped by the caller.
"""

import numpy as np
import onnx

from tests.python import test_nn_operators as layers

INT32, INT64 = np.iinfo(np.int32), np.iinfo(np.int64)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, np.inf, -np.inf, np.nan, 100.0, -100.0]


class Draw(layers.Draw):
    opset = 0

    def shape(self, low=1, high=4):
        """Sizes of 1 are common, and sizes of 0 occur."""
        return self.choices([0, 1, 2, 3, 4, 5], [1, 8, 6, 6, 4, 4], k=self.randint(low, high))

    def special(self, *shape):
        """Floats, among which are infinities, NaN and ties."""
        x = self.floats(*shape, low=-3, high=3)
        for i in range(x.size):
            x.flat[i] = self.choice(SPECIAL) if self.flag() else x.flat[i]
        return x

    def whole(self, *shape, dtype=np.int64):
        low = 0 if np.dtype(dtype).kind == "u" else -9
        return self.floats(*shape, low=low, high=9).astype(dtype)

    def dtype(self):
        others = [np.float64, np.float16, np.int32, np.int64, np.int8, np.uint8]
        return self.choice([np.float32] * 8 + others)

    def data(self, *shape, dtype=None, special=True):
        dtype = dtype or self.dtype()
        if np.dtype(dtype).kind != "f":
            return self.whole(*shape, dtype=dtype)
        return (self.special if special else self.floats)(*shape).astype(dtype)

    def axis(self, rank):
        return self.randint(-rank, max(rank - 1, 0))

    def axes(self, rank):
        chosen = self.sample(range(rank), self.randint(0, rank))
        return np.int64([axis - rank * self.flag() for axis in chosen])

    def some(self, **choices):
        """Each attribute is left out, or has one of its choices."""
        return {name: self.choice(values) for name, values in choices.items() if self.randint(0, 2)}

    def broadcasting_to(self, shape):
        return [self.choice([size, size, 1]) for size in shape[self.randint(0, len(shape)) :]]


UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish Identity IsNaN
Log Mish Neg NonZero Reciprocal Relu Round Sigmoid Sign Sin Sinh Size Softplus Softsign Sqrt
Tanh"""


def unary(draw):
    return draw.choice(UNARY.split()), [draw.data(*draw.shape(0))], {}, 1


def activation(draw):
    op = draw.choice(
        ["Celu", "Elu", "Gelu", "HardSigmoid", "IsInf", "LeakyRelu", "Selu", "Shrink", "Swish"]
        + ["ThresholdedRelu"]
    )
    numbers = [0.5, 1.0, 2.0, -1.0]
    attributes = draw.some(
        **dict.fromkeys(["alpha", "beta", "gamma", "bias"], numbers),
        **dict.fromkeys(["detect_negative", "detect_positive"], (0, 1)),
        lambd=[0.0, 1.5],
        approximate=["none", "tanh"],
    )
    return op, [draw.data(*draw.shape(0))], attributes, 1


def binary(draw):
    ops = "Add Sub Mul Div Pow Mod PRelu Equal Less Greater LessOrEqual GreaterOrEqual BitwiseAnd"
    op, shape, dtype = draw.choice(ops.split()), draw.shape(0), draw.dtype()
    x = draw.data(*shape, dtype=dtype)
    y = draw.data(*draw.broadcasting_to(shape), dtype=None if op == "Pow" else dtype)
    if x.dtype.kind != "f":
        y = np.asarray(abs(draw.whole(*y.shape)) % 3 if op == "Pow" else y + (y == 0), y.dtype)
    return op, [x, y], draw.some(fmod=[0, 1]), 1


def variadic(draw):
    shape, dtype = draw.shape(0), draw.dtype()
    shapes = [shape] + [draw.broadcasting_to(shape) for _ in range(draw.randint(0, 2))]
    op = draw.choice(["Max", "Min", "Sum", "Mean"])
    return op, [draw.data(*s, dtype=dtype) for s in shapes], {}, 1


def clip(draw):
    # Where it has no kernel for float16, onnxruntime clips in float32, to that type's range.
    dtype = draw.dtype()
    x, low, high = (
        draw.data(*s, dtype=dtype, special=dtype != np.float16) for s in (draw.shape(0), [], [])
    )
    return "Clip", [x, *(draw.maybe(b) if b == b else None for b in (low, high))], {}, 1


def cast(draw):
    x, like = draw.data(*draw.shape(0)), draw.choice([draw.dtype(), bool])
    if np.dtype(like).kind in "iu" and x.dtype.kind == "f":
        x = np.asarray(abs(np.nan_to_num(x, posinf=1, neginf=2)))
    if draw.flag():
        return "CastLike", [x, np.zeros(1, like)], {}, 1
    return "Cast", [x], {"to": onnx.helper.np_dtype_to_tensor_dtype(np.dtype(like))}, 1


def reduce(draw):
    kinds = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
    x = draw.data(*draw.shape(0), special=False)
    attributes = draw.some(keepdims=[0, 1], noop_with_empty_axes=[0, 1])
    # No integer stands for the logarithm of a negative sum.
    kinds = [kind for kind in kinds if x.dtype.kind == "f" or kind != "LogSum"]
    return "Reduce" + draw.choice(kinds), [x, draw.maybe(draw.axes(x.ndim))], attributes, 1


def along_axis(draw):
    op = draw.choice(["ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"])
    x = draw.whole(*draw.shape(), dtype=draw.dtype()) // 3
    attributes = draw.some(keepdims=[0, 1], select_last_index=[0, 1], p=[1, 2])
    return op, [x], attributes | draw.some(axis=[draw.axis(x.ndim)]), 1


def cum_sum(draw):
    x = draw.data(*draw.shape())
    axis = np.array(draw.axis(x.ndim), draw.choice([np.int32, np.int64]))
    attributes = draw.some(exclusive=[0, 1], reverse=[0, 1])
    return draw.choice(["CumSum", "CumProd"]), [x, axis], attributes, 1


def top_k(draw):
    x = draw.whole(*draw.shape(), dtype=draw.dtype())
    attributes = draw.some(axis=[draw.axis(x.ndim)], largest=[0, 1])
    return "TopK", [x, np.int64([draw.randint(0, 3)])], attributes, 2


def squeeze(draw):
    x = draw.data(*draw.shape(0))
    axes = np.int64([axis for axis in draw.axes(x.ndim) if x.shape[axis] == 1])
    if draw.randint(0, 5) == 0:
        axes = np.tile(axes, 2)
    return "Squeeze", [x, draw.maybe(axes)], {}, 1


def unsqueeze(draw):
    x = draw.data(*draw.shape(0))
    axes = draw.axes(x.ndim + 1)[:2]
    return "Unsqueeze", [x, axes.reshape(()) if axes.size == 1 and draw.flag() else axes], {}, 1


def slice_(draw):
    x = draw.data(*draw.shape())
    axes = draw.axes(x.ndim)
    far = [INT32.max, INT32.min, INT64.max, INT64.min, INT64.max - 1, -INT64.max, INT32.max + 1]
    dtype = draw.choice([np.int64, np.int64, np.int32])

    def each(choices):
        fitting = [n for n in choices if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max]
        return np.array(draw.choices(fitting, k=len(axes)), dtype)

    bounds = [*range(-6, 7), *far]
    steps = draw.maybe(each([1, 2, -1, -1, -1, -2, 7, INT32.max, INT32.min]))
    return (
        "Slice",
        [x, each(bounds), each(bounds + far), draw.maybe(axes.astype(dtype)), steps],
        {},
        1,
    )


def split(draw):
    x, count = draw.data(*draw.shape()), draw.randint(1, 3)
    axis = draw.axis(x.ndim)
    cuts = sorted(draw.ints(count - 1, 0, x.shape[axis]))
    sizes = draw.choice([None, np.diff([0, *cuts, x.shape[axis]]), np.int64([])])
    return (
        "Split",
        [x, sizes],
        {"axis": axis} | ({"num_outputs": count} if sizes is None else {}),
        count,
    )


def pad(draw):
    x = draw.data(*draw.shape())
    axes = draw.maybe(draw.axes(x.ndim)) if draw.opset >= 18 else None
    count = x.ndim if axes is None else len(axes)
    pads = np.int64(draw.choices([0, 0, 0, 1, 1, 2, 6, -1, -2], k=2 * count))
    attributes = draw.some(mode=["constant", "edge", "reflect", "wrap"][: 3 + (draw.opset >= 19)])
    return "Pad", [x, pads, draw.maybe(draw.data(dtype=x.dtype)), axes], attributes, 1


def reshape(draw):
    x = draw.data(*draw.shape(0))
    sizes = [draw.choice([size, size, 0, -1]) for size in draw.sample(x.shape, x.ndim)]
    return "Reshape", [x, np.int64(sizes)], draw.some(allowzero=[0, 1]), 1


def rearrange(draw):
    x = draw.data(*draw.shape(0))
    rank = x.ndim
    return draw.choice(
        [
            ("Flatten", [x], draw.some(axis=range(-rank, rank + 1)), 1),
            ("Shape", [x], draw.some(start=range(-6, 6), end=[*range(-6, 6), INT64.max]), 1),
            ("Transpose", [x], draw.some(perm=[draw.sample(range(rank), rank)]), 1),
            ("Tile", [x, np.int64(draw.ints(rank, 0, 2))], {}, 1),
            ("Expand", [x, np.int64([2] * draw.flag() + draw.broadcasting_to(x.shape))], {}, 1),
            ("Concat", [x] * draw.randint(1, 3), {"axis": draw.axis(rank)}, 1),
            ("Trilu", [x, draw.maybe(draw.whole() // 2)], draw.some(upper=[0, 1]), 1),
            ("EyeLike", [x], draw.some(k=range(-6, 6), dtype=[1, 7]), 1),
            ("Dropout", [x, draw.maybe(np.float32(0.3))], {}, draw.randint(1, 2)),
            ("CenterCropPad", [x, np.int64(draw.ints(rank, 1, 6))], {}, 1),
        ]
    )


def blocks(draw):
    x = draw.data(draw.randint(1, 2), 4 * draw.randint(1, 2), 2, 4)
    attributes = {"blocksize": draw.randint(1, 2)} | draw.some(mode=["DCR", "CRD"])
    return draw.choice(["DepthToSpace", "SpaceToDepth"]), [x], attributes, 1


def index(draw):
    x = draw.data(*draw.shape(), special=False)
    axis = draw.axis(x.ndim)
    size = x.shape[axis]

    def places(*shape):
        return np.int64(draw.ints(int(np.prod(shape)), -size, max(size - 1, 0))).reshape(shape)

    lone = places(*[1 if i == axis % x.ndim else n for i, n in enumerate(x.shape)])
    rows = np.int64([[draw.axis(n) for n in x.shape[: draw.randint(1, x.ndim)]]])
    attributes = {"axis": axis} | draw.some(reduction=["none", "add", "mul", "max", "min"])
    scatter = "ScatterElements" if draw.opset > 10 else "Scatter"
    op, *operands = draw.choice(
        [
            ("Gather", places(*draw.shape(0, 2))),
            ("GatherElements", lone),
            ("GatherND", rows),
            (scatter, lone, draw.data(*lone.shape, dtype=x.dtype, special=False)),
            ("ScatterND", rows, draw.whole(1, *x.shape[rows.size :], dtype=x.dtype)),
            ("Compress", draw.floats(draw.randint(0, size + 1)) > 0),
        ]
    )
    return op, [x, *operands], attributes, 1


def generate(draw):
    dtype = draw.dtype()
    indices = draw.whole(*draw.shape(0, 2), dtype=draw.choice([np.int64, np.float32]))
    one_hot = [indices, np.int64(draw.randint(1, 6)), draw.data(2, dtype=dtype, special=False)]
    limits = [draw.whole(dtype=dtype) for _ in range(3)]
    lengths = np.int64(draw.ints(3, 0, 3))
    return draw.choice(
        [
            ("OneHot", one_hot, draw.some(axis=[draw.axis(indices.ndim + 1)]), 1),
            ("Range", limits, {}, 1),
            ("Range", list(np.float32([0, draw.choice([0.3, 0.6, 0.9, 1, 2.1]), 0.3])), {}, 1),
            ("Range", list(np.float32([1, draw.choice([1.3, 1.7, 2, 2.1]), 0.1])), {}, 1),
            ("ConstantOfShape", [np.int64(draw.shape(0))], {}, 1),
            ("Unique", [indices], draw.some(sorted=[0, 1], axis=[0, -1]), 4),
            ("ReverseSequence", [draw.data(3, 3, 2), lengths], {}, 1),
            ("Where", [indices > 0, draw.data(dtype=dtype), draw.data(1, dtype=dtype)], {}, 1),
        ]
    )


def product(draw):
    (m, k, n), dtype = draw.shape(3, 3), draw.dtype()
    attributes = draw.some(transA=[0, 1], transB=[0, 1], alpha=[0.0, 2.0], beta=[0.0, 2.0])
    if draw.flag():
        shapes = [draw.choice([[k], [m, k], [2, m, k]]), draw.choice([[k], [k, n], [2, 1, k, n]])]
        return "MatMul", [draw.data(*s, dtype=dtype, special=False) for s in shapes], {}, 1
    a = draw.whole(*[m, k][:: -1 if attributes.get("transA") else 1], dtype=dtype)
    b = draw.whole(*[k, n][:: -1 if attributes.get("transB") else 1], dtype=dtype)
    c = draw.maybe(draw.data(*draw.broadcasting_to([m, n]), dtype=dtype))
    return "Gemm", [a, b, c], attributes, 1


def quantize(draw):
    dtype, per_axis = draw.choice([np.int8, np.uint8]), [3] * draw.flag()
    scale, zero = draw.floats(*per_axis, low=0.01), draw.maybe(draw.whole(*per_axis, dtype=dtype))
    x, attributes = draw.floats(3, 3, low=-9, high=9), draw.some(axis=[0, 1, -1])
    return draw.choice(
        [
            ("QuantizeLinear", [x, scale, zero], attributes, 1),
            ("DequantizeLinear", [draw.whole(3, 3, dtype=dtype), scale, zero], attributes, 1),
            ("DynamicQuantizeLinear", [x], {}, 3),
        ]
    )


def norm(draw):
    x = draw.floats(2, 4, *draw.ints(draw.randint(0, 2), 2, 3))
    attributes = draw.some(epsilon=[0.1], axis=[draw.axis(x.ndim)], momentum=[0.5])
    trailing = draw.floats(*x.shape[attributes.get("axis", -1) :])
    lists = [draw.floats(4, low=0.5) for _ in range(4)]
    groups = [draw.floats(4 if draw.opset > 20 else 2) for _ in range(2)]
    training = {"training_mode": 1} | attributes
    moments = draw.some(axes=[[1], [1, 0]], across_channels=[0, 1], normalize_variance=[0, 1])
    return draw.choice(
        [
            ("BatchNormalization", [x, *lists], attributes, 1),
            ("BatchNormalization", [x, *lists], training, 3 if draw.opset >= 14 else 5),
            ("InstanceNormalization", [x, *lists[:2]], attributes, 1),
            ("GroupNormalization", [x, *groups], attributes | {"num_groups": 2}, 1),
            (
                "LayerNormalization",
                [x, trailing, draw.maybe(trailing)],
                attributes,
                draw.randint(1, 3),
            ),
            ("RMSNormalization", [x, trailing], attributes, 1),
            ("MeanVarianceNormalization", [x], moments, 1),
            ("LRN", [x], {"size": draw.choice([1, 3, 5]), "alpha": 0.5}, 1),
            (draw.choice(["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"]), [x], {}, 1),
        ]
    )


def resize(draw):
    x = draw.floats(1, 2, *draw.choices([1, 3, 4, 7, 10], k=2))
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "tf_crop_and_resize"]
    transforms += ["asymmetric"] * 3 + ["tf_half_pixel_for_nn"] * (draw.opset < 13)
    attributes = draw.some(
        mode=["nearest", "linear", "cubic"],
        coordinate_transformation_mode=transforms + ["half_pixel_symmetric"] * (draw.opset >= 19),
        nearest_mode=["round_prefer_floor", "round_prefer_ceil", "floor", "floor", "ceil"],
    )
    scales = np.float32([1, 1, *draw.choices([0.3, 0.5, 0.7, 0.9, 1, 1.05, 1.5, 2, 2, 3], k=2)])
    if draw.opset < 11:
        return draw.choice(["Upsample", "Resize"]), [x, scales], attributes, 1
    absent = np.float32([]) if draw.opset < 13 or draw.flag() else None
    crops = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    roi = np.float32([0, 0, 0.13, -0.21, 1, 1, 0.77, 1.19]) if crops else absent
    if draw.flag():
        return "Resize", [x, roi, scales], attributes, 1
    return "Resize", [x, roi, absent, np.int64(np.ceil(scales * x.shape))], attributes, 1


def window(draw):
    rank = draw.randint(1, 2)
    attributes = {"kernel_shape": draw.ints(rank, 1, 3)} | draw.some(
        strides=[draw.ints(rank, 1, 4)],
        dilations=[draw.ints(rank, 1, 2)],
        ceil_mode=[0, 1],
        count_include_pad=[0, 1],
    )
    if draw.flag():
        attributes["auto_pad"] = draw.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])
    else:
        attributes["pads"] = [draw.randrange(size) for size in attributes["kernel_shape"] * 2]
    x = draw.floats(1, 2, *draw.ints(rank, 5, 9))
    if draw.randint(0, 2) == 0:
        attributes["strides"], shape = draw.ints(rank, 1, 8), [3, 2, *attributes["kernel_shape"]]
        if draw.flag():
            return "ConvInteger", [draw.bytes(*x.shape), draw.bytes(*shape)], attributes, 1
        return "Conv", [x, draw.floats(*shape)], attributes, 1
    return draw.choice(["MaxPool", "AveragePool", "LpPool"]), [x], attributes, 1


def attention(draw):
    batch, queries, keys, past = draw.ints(4, 1, 4)
    past *= draw.flag()
    keys = queries if past else keys
    inputs = [draw.floats(batch, *shape, 2) for shape in [(2, queries), (1, keys), (1, keys)]]
    mask = draw.floats(queries, past + keys)
    inputs.append(draw.choice([None, mask, mask > -0.3]))
    inputs += [draw.floats(batch, 1, past, 2) if past else None for _ in range(2)]
    if draw.opset > 23 and not past:
        inputs.append(draw.maybe(np.int64(draw.ints(batch, 0, keys))))
    attributes = draw.some(is_causal=[0, 1, 1], softcap=[0.5], scale=[0.3])
    return "Attention", inputs, attributes, 3 if past else 1


def infinite(draw):
    """Masks put infinities into operators that work along an axis."""
    x = draw.floats(2, 3, 4)
    x[draw.floats(2, 3, 4) > draw.choice([-0.8, 0.5])] = draw.choice([-np.inf, -np.inf, np.inf])
    reductions = ["ReduceMax", "ReduceMin", "ReduceSum", "ReduceMean", "ReduceL2"]
    return draw.choice(
        [
            (draw.choice(reductions), [x, draw.axes(3)], {}, 1),
            (draw.choice(["ArgMax", "ArgMin", "Hardmax"]), [x], {"axis": draw.axis(3)}, 1),
            ("TopK", [x, np.int64([2])], {"axis": draw.axis(3)}, 2),
            ("QuantizeLinear", [x, np.float32(0.1)], {}, 1),
        ]
    )


def rare(draw):
    x, small = draw.floats(2, 3, 3), draw.whole(2, 3, dtype=np.uint8)
    equation = draw.choice(["bii->b", "...ij->...ji", "bij", "b i j -> ", "bii->bi", "...i"])
    signal = [draw.floats(2, 4, 3, draw.randint(1, 2)), draw.maybe(np.int64(draw.randint(2, 6)))]
    transform = (
        draw.some(onesided=[0, 1]) if signal[0].shape[-1] == 1 else draw.some(inverse=[0, 1])
    )
    places = np.int64([[[[0, 7], [8, 15]]]])
    unpool = [draw.floats(1, 1, 2, 2), places, draw.maybe(np.int64([1, 1, 5, 5]))]
    loss = [x, np.int64(draw.ints(6, 0, 2)).reshape(2, 3), draw.maybe(draw.floats(3, low=0.1))]
    reduction = draw.some(reduction=["none", "sum", "mean"], ignore_index=[1, -1])
    zero = draw.maybe(np.uint8(3))
    return draw.choice(
        [
            ("Einsum", [x], {"equation": equation}, 1),
            ("Det", [x], {}, 1),
            ("DFT", [*signal, np.int64(draw.choice([1, 2, -2, -3]))], transform, 1),
            ("MaxUnpool", unpool, {"kernel_shape": [2, 2], "strides": [2, 2]}, 1),
            ("BitShift", [small, small[0] % 8], {"direction": draw.choice(["LEFT", "RIGHT"])}, 1),
            ("MatMulInteger", [small, small.T.copy(), zero, draw.maybe(np.uint8(1))], {}, 1),
            (
                draw.choice(["HannWindow", "HammingWindow"]),
                [np.int64(draw.randint(2, 6))],
                draw.some(periodic=[0, 1]),
                1,
            ),
            (
                draw.choice(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"]),
                loss,
                reduction,
                1,
            ),
        ]
    )


def experimental(draw):
    """Operators that left the standard at opset 10, and that onnxruntime still runs before it."""
    x = draw.floats(2, 3, 4, 5, low=-3, high=3)
    both = {"alpha": draw.uniform(-2, 2), "beta": draw.uniform(-2, 2)}
    bounds = [np.int64(draw.ints(2, -4, 6)) for _ in range(2)]
    return draw.choice(
        [
            ("Affine", [x], both, 1),
            ("ScaledTanh", [x], both, 1),
            ("ParametricSoftplus", [x], both, 1),
            ("Scale", [x], {"scale": 2.5}, 1),
            ("ImageScaler", [x], {"scale": 2.5, "bias": [1.0, 2.0, 3.0]}, 1),
            ("Crop", [x], {"border": draw.ints(4, 0, 1)} | draw.some(scale=[[2, 3]]), 1),
            ("DynamicSlice", [x, *bounds, draw.maybe(np.int64([3, 1]))], {}, 1),
        ]
    )


def layer(draw):
    makers = [layers.conv, layers.conv_transpose, layers.rnn, layers.gru, layers.lstm]
    makers += [layers.grid_sample, layers.roi_align, layers.non_max_suppression, layers.resize]
    op, operands, attributes, count = draw.choice(makers[: None if draw.opset >= 19 else -1])(draw)
    if op == "GridSample" and draw.opset < 20 and attributes["mode"] != "nearest":
        attributes["mode"] = "bi" + attributes["mode"]
    return op, operands, attributes, count


GENERATORS = [
    *(unary, activation, binary, variadic, clip, cast, reduce, along_axis, cum_sum, top_k),
    *(squeeze, unsqueeze, slice_, split, pad, reshape, rearrange, blocks, index, generate),
    *(product, quantize, norm, resize, window, attention, infinite, rare, experimental, layer),
]


def in_form_of(opset, op, operands, attributes):
    """The operands and attributes that `op` has at `opset`."""
    if not onnx.defs.has(op):
        return operands, attributes
    newest = onnx.defs.get_schema(op)
    if not onnx.defs.has(op, opset):
        known = ["across_channels", "normalize_variance"] if "Variance" in op else newest.attributes
        return operands, {name: attributes[name] for name in known if name in attributes}
    schema = onnx.defs.get_schema(op, opset)
    attributes = {name: value for name, value in attributes.items() if name in schema.attributes}
    for formal, operand in list(zip(newest.inputs, operands, strict=False))[schema.max_input :]:
        name = {"constant_value": "value", "K": "k"}.get(formal.name, formal.name)
        if operand is not None and name in schema.attributes:
            kind = schema.attributes[name].type.name
            convert = float if kind.startswith("FLOAT") else int
            values = [convert(value) for value in np.ravel(operand)]
            attributes[name] = values if kind.endswith("S") else values[0]
    return operands[: schema.max_input], attributes
