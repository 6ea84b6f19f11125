"""Statically quantised layers, lowered for the CPU. onnxruntime on the original is the oracle."""

import numpy as np
import onnx
import onnxruntime
import pytest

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
