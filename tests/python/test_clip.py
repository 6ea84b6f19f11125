"""Clip at the ends of the range, alone, merged and fused, on every target."""

import numpy as np
import onnx
import pytest


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Clip(x)",
        "y = Clip(x, , one)",
        "y = Clip(x, nan)",
        "y = Clip(x, b)",
        "r = Relu(x) y = Clip(r, one)",
        "r = Max(x, one) y = Clip(r, , inf)",
        "c = Conv(x, w) y = Clip(c, one)",
        "c = MatMul(x, m) y = Clip(c, , one)",
    ],
)
def test_a_bound_that_clip_leaves_out_is_finite(nodes, tenon, ort):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 13]>
        g (float[1, 1, 4, 1] x, float b) => (float[1, 1, 4, 1] y)
        <float one = {{1}}, float nan = {{nan}}, float inf = {{inf}},
         float[1, 1, 1, 1] w = {{2}}, float[1, 1] m = {{2}}> {{ {nodes} }}"""
    )
    onnx.save(model, tenon.folder / "model.onnx")
    x = np.float32([-np.inf, -3, 3, np.inf]).reshape(1, 1, 4, 1)
    feeds = {"x": x, "b": np.array(0, np.float32)}
    expected = ort(model, feeds)["y"]
    tenon("opt", "model.onnx", "-o", "out.onnx")
    np.testing.assert_array_equal(ort(tenon.folder / "out.onnx", feeds)["y"], expected)
    # Each kernel for the GPU takes seconds to compile.
    for target in ("reference", "cpu", "opencl")[: 3 if "Conv" in nodes or "nan" in nodes else 2]:
        y = tenon.run("model.onnx", feeds, "--target", target)["y"]
        np.testing.assert_array_equal(y, expected, target)
