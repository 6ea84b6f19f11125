"""Statically quantised layers, lowered for the CPU. onnxruntime on the original is the oracle."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

from benchmarks.make_quantized import Samples

LAYERS = {
    # Two such products pass what the 8-bit instructions of a processor without VNNI can sum.
    "saturating": """g (uint8[1,2] x) => (float[1,2] y)
        <int8[2,2] w = {127, 127, 127, -128}, float s = {0.5}>
        { a = DequantizeLinear(x, s)  b = DequantizeLinear(w, s)  y = MatMul(a, b) }""",
    "per channel": """g (uint8[1,1,2,2] x) => (float[1,2,4,2] y)
        <int8[2,1,1,1] w = {1, 2}, float s = {1}, uint8 z = {7}, float[2] ws = {1, 2},
         int8[2] wz = {3, -4}, float[2] bias = {5, 6}>
        { a = DequantizeLinear(x, s, z)  b = DequantizeLinear<axis = 0>(w, ws, wz)
          y = Conv<pads = [1, 0, 1, 0]>(a, b, bias) }""",
}


def unoptimized(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


@pytest.mark.parametrize("layer", LAYERS)
def test_it_runs_right_here_and_in_onnxruntime(tenon, layer):
    source, lowered = tenon.folder / "in.onnx", tenon.folder / "out.onnx"
    header = '<ir_version: 8, opset_import: ["": 17]>'
    onnx.save(onnx.parser.parse_model(header + LAYERS[layer]), source)
    original = unoptimized(source)
    inputs = {"x": np.full(original.get_inputs()[0].shape, 255, np.uint8)}
    [expected] = original.run(None, inputs)

    tenon("opt", source, "--target", "cpu", "-o", lowered)
    assert any("Quantized" in node.op_type for node in onnx.load(lowered).graph.node)
    np.testing.assert_array_equal(unoptimized(lowered).run(None, inputs)[0], expected)

    np.savez(tenon.folder / "in.npz", **inputs)
    tenon("run", source, "--data", "in.npz", "-o", "out.npz")
    np.testing.assert_array_equal(np.load(tenon.folder / "out.npz")["y"], expected)


# A stem, a pool, a gated depthwise block with a residual, two joined branches and a classifier.
NETWORK = """g (float[2,3,21,19] x, float[20,3,3,3] stem, float[20] bias, float[20,1,5,5] depthwise,
               float[20,20,1,1] squeeze, float[20,20,1,1] project, float[18,10,3,3] grouped,
               float[7,38] classes) => (float[2,7] y, float[2,38,6,5] j) {
    c = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, stem, bias)  r = Relu(c)
    p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(r)
    d = Conv<group = 20, pads = [2, 2, 2, 2]>(p, depthwise)  ds = Sigmoid(d)  s = Mul(d, ds)
    m = GlobalAveragePool(s)  e = Conv(m, squeeze)  gate = Sigmoid(e)  gated = Mul(gate, s)
    o = Conv(gated, project, bias)  a = Add(o, p)
    left = Conv<group = 2, pads = [1, 1, 1, 1]>(a, grouped)
    right = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(a)
    j = Concat<axis = 1>(left, right)
    n = GlobalAveragePool(j)  f = Flatten(n)  y = Gemm<transB = 1>(f, classes) }"""


def save_network(path, rng):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + NETWORK)
    for weight in list(model.graph.input[1:]):
        shape = [dim.dim_value for dim in weight.type.tensor_type.shape.dim]
        values = rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(values.astype(np.float32), weight.name)
        )
        model.graph.input.remove(weight)
    onnx.save(model, path)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations", "weights"),
    [
        ("QDQ", "QUInt8", "QInt8"),
        ("QDQ", "QInt8", "QInt8"),
        ("QDQ", "QUInt8", "QUInt8"),
        ("QOperator", "QUInt8", "QUInt8"),
    ],
)
def test_a_quantised_network_stays_in_8_bits(tenon, form, activations, weights, per_channel):
    rng = np.random.default_rng(0)
    source, lowered = tenon.folder / "in.onnx", tenon.folder / "out.onnx"
    save_network(source, rng)
    inputs = {"x": rng.normal(size=(2, 3, 21, 19)).astype(np.float32)}
    quantization.quantize_static(
        source,
        source,
        Samples([inputs]),
        quant_format=quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
    )
    expected = unoptimized(source).run(None, inputs)

    tenon("opt", source, "--target", "cpu", "-o", lowered)
    operators = [node.op_type for node in onnx.load(lowered).graph.node]
    assert not {"Add", "Mul", "Sigmoid", "Conv", "Gemm"} & set(operators)
    # As an operator, the pool changes the scale.
    assert ("AveragePool" in operators) == (form == "QOperator")
    np.savez(tenon.folder / "in.npz", **inputs)
    tenon("run", source, "--data", "in.npz", "-o", "out.npz")
    ran = np.load(tenon.folder / "out.npz")
    for results in (unoptimized(lowered).run(None, inputs), [ran["y"], ran["j"]]):
        for actual, wanted in zip(results, expected, strict=True):
            # A sum within rounding of a tie may take the other level, which later layers pass on.
            step = np.ptp(wanted) / 255
            assert np.abs(actual - wanted).max() < 2.5 * step
            assert np.abs(actual - wanted).mean() < 0.2 * step
