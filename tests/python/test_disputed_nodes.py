"""Where the standard and onnxruntime differ, `run` follows onnxruntime and `opt` keeps the node."""

import numpy as np
import onnx
import pytest
import tenon

INT_MAX = 2**63 - 1
IMAGE = (1, 1, 1, 10)

# Each makes `d` of `x`: its opset, the shape of `x`, and the nodes, of which the last is disputed.
DISPUTES = {
    "squeeze_of_no_axes": (13, (1, 4, 1), "a = Constant<value = int64[0] {}>() d = Squeeze(x, a)"),
    "slice_back_to_int_max": (
        13,
        (5,),
        f"s = Constant<value_ints = [-1]>() e = Constant<value_ints = [{INT_MAX}]>()"
        "d = Slice(x, s, e, s, s)",
    ),
    "slice_back_to_a_computed_int_max": (
        13,
        (5,),
        "s = Constant<value_ints = [-1]>() f = Constant<value = double[1] {2147483647}>()"
        "e = Cast<to = 7>(f) d = Slice(x, s, e, s, s)",
    ),
    "resize_that_rounds_up": (
        13,
        IMAGE,
        "s = Constant<value_floats = [1.0, 1.0, 1.0, 0.7]>() d = Resize(x, , s)",
    ),
    "resize_by_computed_scales": (
        13,
        IMAGE,
        "f = Constant<value_floats = [-1.0, -1.0, -1.0, -0.9]>() s = Neg(f) d = Resize(x, , s)",
    ),
    "resize_that_keeps_the_shape": (
        13,
        IMAGE,
        's = Constant<value_floats = [1.0, 1.0, 1.0, 1.05]>() d = Resize<mode = "linear">(x, , s)',
    ),
    "crop_at_scale_one": (
        13,
        (2, 4),
        "r = Constant<value_floats = [0.0, 0.5, 1.0, 1.0]>() s = Constant<value_ints = [3, 4]>()"
        'd = Resize<coordinate_transformation_mode = "tf_crop_and_resize">(x, r, , s)',
    ),
    "non_zero_of_a_scalar": (13, (), "d = NonZero(x)"),
    "dilated_pool": (
        13,
        IMAGE,
        'd = MaxPool<kernel_shape = [1, 3], dilations = [1, 2], auto_pad = "SAME_UPPER">(x)',
    ),
    "negative_padding": (
        13,
        IMAGE,
        "w = Constant<value = float[1, 1, 1, 1] {2}>()"
        'd = Conv<strides = [1, 5], auto_pad = "SAME_UPPER">(x, w)',
    ),
}


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("name", DISPUTES)
def test_a_disputed_node_runs_as_in_onnxruntime_and_stays(name, is_constant, ort):
    opset, shape, nodes = DISPUTES[name]
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}]> g () => (d, n) {{ {nodes} n = Size(d) }}'
    )
    feeds = {"x": np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)}
    if is_constant:
        model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop("x"), "x"))
    else:
        model.graph.input.append(onnx.helper.make_tensor_value_info("x", 1, shape))
    expected = ort(model, feeds)

    written = tenon.optimize(model)
    (kept,) = (node for node in written.graph.node if "d" in node.output)
    source = model.graph.node[-2]
    assert kept.op_type == source.op_type
    assert sorted(map(str, kept.attribute)) == sorted(map(str, source.attribute))
    for results in (ort(written, feeds), tenon.create_predictor(model).run(feeds)):
        for output, want in expected.items():
            np.testing.assert_allclose(results[output], want, 1e-6, strict=True)


@pytest.mark.parametrize("name", ["squeeze_of_no_axes", "resize_that_rounds_up", "dilated_pool"])
def test_nothing_relies_on_a_disputed_size(name):
    opset, shape, nodes = DISPUTES[name]
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": {opset}]>
        g (float{list(shape)} x) => (int64[?] n) {{ {nodes} n = Shape(d) }}"""
    )
    assert model.graph.node[-2].op_type in {n.op_type for n in tenon.optimize(model).graph.node}
