"""The reference kernels of the layer operators agree with onnxruntime on random attributes."""

import os
import random
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

CASES_PER_OPERATOR = 120
OPSETS = {"Attention": 23}


class Draw(random.Random):
    """Random attributes and operands."""

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def floats(self, *shape, low=-1.0, high=1.0):
        generator = np.random.default_rng(self.getrandbits(32))
        return generator.uniform(low, high, shape).astype(np.float32)

    def bytes(self, *shape):
        return self.floats(*shape, low=0, high=256).astype(np.uint8)

    def flag(self):
        return self.randint(0, 1)

    def maybe(self, operand):
        return operand if self.flag() else None


def window(draw, rank, kind):
    """The attributes of a window, and spatial sizes that it fits."""
    kernel = draw.ints(rank, 1, 4)
    attributes = {"kernel_shape": kernel, "strides": draw.ints(rank, 1, 3)}
    auto_pad = draw.choice(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    dilations = draw.ints(rank, 1, 2)
    if auto_pad == "NOTSET":
        attributes["pads"] = [draw.randrange(size) for size in kernel * 2]
    elif auto_pad != "VALID":
        # Under SAME padding, onnxruntime refuses a dilated Conv. Its pools depart from the
        # standard: they leave dilation out of the padding, and let the padding go negative.
        if kind != "transpose":
            dilations = [1] * rank
        if kind == "pool":
            attributes["strides"] = [draw.randint(1, size) for size in kernel]
    sizes = [(k - 1) * d + draw.randint(1, 6) for k, d in zip(kernel, dilations, strict=True)]
    return attributes | {"auto_pad": auto_pad, "dilations": dilations}, sizes


def convolution(draw, rank, operand):
    attributes, sizes = window(draw, rank, "conv")
    group, channels, filters = draw.ints(3, 1, 3)
    x = operand(2, group * channels, *sizes)
    w = operand(group * filters, channels, *attributes["kernel_shape"])
    return x, w, attributes | {"group": group}


def conv(draw):
    x, w, attributes = convolution(draw, draw.randint(1, 4), draw.floats)
    return "Conv", [x, w, draw.maybe(draw.floats(len(w)))], attributes, 1


def conv_integer(draw):
    x, w, attributes = convolution(draw, draw.randint(1, 3), draw.bytes)
    return "ConvInteger", [x, w, draw.maybe(draw.bytes()), draw.maybe(draw.bytes())], attributes, 1


def q_linear_conv(draw):
    x, w, attributes = convolution(draw, draw.randint(1, 3), draw.bytes)
    x_scale, y_scale = draw.floats(low=0.01, high=0.02), draw.floats(low=0.05, high=0.1)
    w_scale = draw.floats(*draw.choice([[], [len(w)]]), low=0.01, high=0.02)
    bias = draw.maybe(draw.floats(len(w), low=-999, high=999).astype(np.int32))
    inputs = [x, x_scale, draw.bytes(), w, w_scale, draw.bytes(), y_scale, draw.bytes(), bias]
    return "QLinearConv", inputs, attributes, 1


def deform_conv(draw):
    group, offset_group, batch = draw.ints(3, 1, 2)
    kernel, strides, dilations = (draw.ints(2, 1, 2) for _ in range(3))
    pads, sizes = draw.ints(4, 0, 1), draw.ints(2, 3, 6)
    spans = (np.array(kernel) - 1) * dilations + 1
    output = (np.array(sizes) + pads[:2] + pads[2:] - spans) // strides + 1
    taps = offset_group * kernel[0] * kernel[1]
    inputs = [
        draw.floats(batch, 4, *sizes),
        draw.floats(6, 4 // group, *kernel),
        draw.floats(batch, 2 * taps, *output, low=-3, high=3),
        draw.maybe(draw.floats(6)),
        draw.maybe(draw.floats(batch, taps, *output)),
    ]
    attributes = {"strides": strides, "dilations": dilations, "pads": pads}
    return "DeformConv", inputs, attributes | {"group": group, "offset_group": offset_group}, 1


def conv_transpose(draw):
    rank = draw.randint(1, 3)
    attributes, sizes = window(draw, rank, "transpose")
    sizes = [size + 3 for size in sizes]
    kernel, strides = attributes["kernel_shape"], attributes["strides"]
    if not attributes["auto_pad"].startswith("SAME") and draw.flag():
        attributes["output_padding"] = [draw.randrange(stride) for stride in strides]
    elif draw.flag():
        spans = (np.array(kernel) - 1) * attributes["dilations"] + 1
        full = (np.array(sizes) - 1) * strides + spans
        attributes["output_shape"] = (full - [draw.randrange(s) for s in strides]).tolist()
    group, channels, filters = draw.ints(3, 1, 3)
    x, w = draw.floats(2, group * channels, *sizes), draw.floats(group * channels, filters, *kernel)
    bias = draw.maybe(draw.floats(group * filters))
    return "ConvTranspose", [x, w, bias], attributes | {"group": group}, 1


def pool(draw, op, outputs=1, **extra):
    attributes, sizes = window(draw, draw.randint(1, 3), "pool")
    # A window that lay wholly on padding would have no defined result.
    sizes = [max(size, 2) for size in sizes]
    attributes["ceil_mode"] = draw.flag()
    return op, [draw.floats(2, 2, *sizes)], attributes | extra, outputs


def max_pool(draw):
    return pool(draw, "MaxPool", draw.randint(1, 2), storage_order=draw.flag())


def average_pool(draw):
    return pool(draw, "AveragePool", count_include_pad=draw.flag())


def lp_pool(draw):
    return pool(draw, "LpPool", p=draw.randint(1, 3))


def resize(draw):
    mode = draw.choice(["nearest", "linear", "cubic"])
    transform = draw.choice(
        [
            "half_pixel",
            "half_pixel_symmetric",
            "pytorch_half_pixel",
            "align_corners",
            "asymmetric",
            "tf_crop_and_resize",
        ]
    )
    attributes = {"mode": mode, "coordinate_transformation_mode": transform, "axes": [2, 3]}
    if mode == "nearest":
        roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        attributes["nearest_mode"] = draw.choice(roundings)
    else:
        attributes["antialias"] = draw.flag()
    if mode == "cubic":
        attributes |= {"exclude_outside": draw.flag(), "cubic_coeff_a": draw.choice([-0.5, -0.75])}
    roi = scales = sizes = None
    if transform == "tf_crop_and_resize":
        roi = np.float32([-0.15, -0.15, 0.85, 0.85]) + draw.floats(4, low=0, high=0.3)
        attributes["extrapolation_value"] = 9.0
    if draw.flag():
        scales = np.float32(draw.choices([0.3, 0.5, 0.6, 0.7, 1.5, 1.7, 2, 3], k=2))
    else:
        sizes = np.int64(draw.ints(2, 2, 16))
        policies = ["stretch", "stretch", "not_larger", "not_smaller"]
        attributes["keep_aspect_ratio_policy"] = draw.choice(policies)
    shape = draw.ints(2, 5, 11)
    return "Resize", [draw.floats(1, 2, *shape), roi, scales, sizes], attributes, 1


def recurrent(draw, op, gates, functions):
    steps, batch, width, hidden = draw.ints(4, 1, 4)
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    count = 2 if direction == "bidirectional" else 1
    attributes = {"direction": direction, "hidden_size": hidden}
    if draw.flag():
        attributes["clip"] = draw.uniform(0.3, 2)
    if draw.flag():
        plain = ["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"]
        tuned = ["Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh", "HardSigmoid", "Elu"]
        attributes["activations"] = draw.choices(plain + tuned, k=count * functions)
        for name in ("activation_alpha", "activation_beta"):
            attributes[name] = draw.floats(count * functions, low=0.1).tolist()
    inputs = [
        draw.floats(steps, batch, width),
        draw.floats(count, gates * hidden, width) / 2,
        draw.floats(count, gates * hidden, hidden) / 2,
        draw.maybe(draw.floats(count, 2 * gates * hidden) / 2),
        draw.maybe(np.int32(draw.ints(batch, 0, steps))),
        draw.maybe(draw.floats(count, batch, hidden)),
    ]
    if op == "LSTM":
        inputs.append(draw.maybe(draw.floats(count, batch, hidden)))
        inputs.append(draw.maybe(draw.floats(count, 3 * hidden)))
    return inputs, attributes


def rnn(draw):
    return "RNN", *recurrent(draw, "RNN", 1, 1), 2


def gru(draw):
    inputs, attributes = recurrent(draw, "GRU", 3, 2)
    return "GRU", inputs, attributes | {"linear_before_reset": draw.flag()}, 2


def lstm(draw):
    inputs, attributes = recurrent(draw, "LSTM", 4, 3)
    return "LSTM", inputs, attributes | {"input_forget": draw.flag()}, 3


def grid_sample(draw):
    rank = draw.randint(2, 3)
    attributes = {
        "mode": draw.choice(["nearest", "linear", "cubic"][: 5 - rank]),
        "padding_mode": draw.choice(["zeros", "border", "reflection"]),
        "align_corners": draw.flag(),
    }
    grid = draw.floats(2, *draw.ints(rank, 1, 4), rank, low=-3, high=3)
    return "GridSample", [draw.floats(2, 2, *draw.ints(rank, 2, 5)), grid], attributes, 1


def boxes(draw, *shape):
    corners = draw.floats(*shape, 2, low=-2, high=8)
    return np.concatenate([corners, corners + draw.floats(*shape, 2, low=0, high=8)], axis=-1)


def roi_align(draw):
    attributes = {
        "mode": draw.choice(["avg", "max"]),
        "coordinate_transformation_mode": draw.choice(["half_pixel", "output_half_pixel"]),
        "output_height": draw.randint(1, 3),
        "output_width": draw.randint(1, 3),
        "sampling_ratio": draw.randint(0, 2),
        "spatial_scale": draw.choice([0.5, 1.0]),
    }
    inputs = [draw.floats(2, 2, 7, 9), boxes(draw, 3), np.int64(draw.ints(3, 0, 1))]
    return "RoiAlign", inputs, attributes, 1


def max_roi_pool(draw):
    regions = np.hstack([np.float32([[0], [1], [1]]), boxes(draw, 3)])
    attributes = {"pooled_shape": draw.ints(2, 1, 3), "spatial_scale": draw.choice([0.5, 1.0])}
    return "MaxRoiPool", [draw.floats(2, 2, 7, 9), regions], attributes, 1


def non_max_suppression(draw):
    limits = [np.int64([draw.randint(1, 12)]), draw.floats(1, low=0), draw.maybe(draw.floats(1))]
    inputs = [boxes(draw, 2, 12) + 2, draw.floats(2, 3, 12).round(1), *limits]
    return "NonMaxSuppression", inputs, {"center_point_box": draw.flag()}, 1


def attention(draw):
    batch, queries, kv_heads, repeats = draw.ints(4, 1, 3)
    past = draw.choice([0, 0, 1, 3])
    keys = queries if past else draw.randint(1, 3)
    heads = kv_heads * repeats
    shapes = [(heads, queries, 4), (kv_heads, keys, 4), (kv_heads, keys, 3)]
    attributes = {"is_causal": draw.flag(), "softcap": draw.choice([0.0, 0.5])}
    if draw.flag():
        inputs = [draw.floats(batch, *shape) for shape in shapes]
    else:
        inputs = [draw.floats(batch, length, count * size) for count, length, size in shapes]
        attributes |= {"q_num_heads": heads, "kv_num_heads": kv_heads}
    mask = draw.floats(*draw.choice([(), (heads,), (batch, 1)]), queries, past + keys)
    inputs.append(draw.choice([None, mask, mask > -0.5]))
    if past:
        inputs += [draw.floats(batch, kv_heads, past, size) for size in (4, 3)]
    return "Attention", inputs, attributes, 3 if past else 1


def model_of(cases):
    """One model with a node for each case. Its only input is the first operand of each."""
    nodes, constants, inputs, outputs, feeds = [], [], [], [], {}
    for index, (op, operands, attributes, output_count) in enumerate(cases):
        names = ["" if x is None else f"x{index}_{i}" for i, x in enumerate(operands)]
        results = [f"y{index}_{i}" for i in range(output_count)]
        nodes.append(helper.make_node(op, names, results, **attributes))
        first = feeds[names[0]] = operands[0]
        element = helper.np_dtype_to_tensor_dtype(first.dtype)
        inputs.append(helper.make_tensor_value_info(names[0], element, first.shape))
        for name, operand in zip(names[1:], operands[1:], strict=True):
            if name:
                constants.append(numpy_helper.from_array(operand, name))
        outputs += [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph(nodes, "cases", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", OPSETS.get(cases[0][0], 21))]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11), feeds


@pytest.mark.parametrize(
    "make_case",
    [
        *(conv, conv_integer, q_linear_conv, deform_conv, conv_transpose),
        *(max_pool, average_pool, lp_pool),
        *(rnn, gru, lstm),
        *(resize, grid_sample, roi_align, max_roi_pool, non_max_suppression),
        attention,
    ],
)
def test_reference_agrees_with_onnxruntime(make_case, tmp_path):
    draw = Draw(make_case.__name__)
    cases = [make_case(draw) for _ in range(CASES_PER_OPERATOR)]
    model, feeds = model_of(cases)
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", **feeds)
    command = "run model.onnx --data in.npz -o out.npz --target reference --no-passes --quiet"
    tenon = os.path.abspath(os.environ["TENON_BIN"])
    subprocess.run([tenon, *command.split()], cwd=tmp_path, check=True)
    actual = np.load(tmp_path / "out.npz")

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    faults = []
    for output, expected in zip(session.get_outputs(), session.run(None, feeds), strict=True):
        got = actual[output.name]
        same_type = (got.dtype, got.shape) == (expected.dtype, expected.shape)
        rtol = 1e-3 if got.dtype == np.float32 else 0
        if not (same_type and np.allclose(got, expected, rtol=rtol, atol=1e-4)):
            _, operands, attributes, _ = cases[int(output.name[1:].split("_")[0])]
            shapes = [x if x is None else x.shape for x in operands]
            faults.append(f"{output.name}: {shapes} {attributes}")
    assert not faults, "\n".join(faults)
