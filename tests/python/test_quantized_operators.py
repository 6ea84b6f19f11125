"""ONNX Runtime's quantised operators and the narrow types, with onnxruntime as the oracle."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import tenon as module
from onnx import helper, numpy_helper

from tests.python.contrib_nodes import Draw
from tests.python.quantized_nodes import (
    MAKERS,
    dynamic_quantize_lstm,
    levels,
    parameters,
    quantized,
    steps,
)

SEEDS = range(10)


def run(model, feeds, **settings):
    return module.create_predictor(model, threads=1, **settings).run(feeds)


def lowered(model, **settings):
    config = module.Config(model, **settings)
    config.pass_builder().insert_pass(0, "contrib_lower_pass")
    result = module.optimize(config)
    assert [node.op_type for node in result.graph.node if node.domain] == []
    onnx.checker.check_model(result, full_check=True)
    return result


def assert_agree(outputs, expected, note=""):
    for name, wanted in expected.items():
        actual = outputs[name]
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), note
        errors = np.abs(actual.astype(float) - wanted.astype(float))
        if wanted.dtype.kind == "f":
            share = 4e-3 if wanted.dtype == np.float16 else 1e-4
            assert errors.max() <= share * max(1, np.abs(wanted).max()), note
        else:
            # What lies near a tie may take the other level.
            assert errors.max() <= 1 and errors.sum() <= 1 + 0.03 * errors.size, note


@pytest.mark.parametrize("make", MAKERS)
def test_it_runs_and_is_kept_and_is_lowered(ort, make):
    for seed in SEEDS:
        d = Draw(seed)
        model = make(d)
        expected = ort(model, d.feeds)
        for target in ("reference", "cpu"):
            assert_agree(run(model, d.feeds, target=target), expected, (seed, target))
        kept = module.optimize(model)
        assert [node.op_type for node in kept.graph.node] == [n.op_type for n in model.graph.node]
        assert_agree(ort(kept, d.feeds), expected, (seed, "kept"))
        assert_agree(ort(lowered(model), d.feeds), expected, (seed, "lowered"))


def test_a_lowered_lstm_verifies_with_several_threads():
    """onnxruntime's own results for a batch depend on its number of threads."""
    model = dynamic_quantize_lstm(Draw(10))
    result = module.run_passes(model, passes=["contrib_lower_pass"], verify=True, threads=2)
    assert result.report.verified


@pytest.mark.parametrize("keepdims", [0, 1])
def test_a_mean_of_levels_is_numpys(keepdims):
    """onnxruntime has the schema of QLinearReduceMean, but no kernel."""
    d = Draw(1)
    inputs = [*quantized(d, np.uint8, 2, 3, 7), *parameters(d, np.uint8)]
    model = d.model("QLinearReduceMean", inputs, axes=[1, -1], keepdims=keepdims)
    scale, zero, y_scale, y_zero = (numpy_helper.to_array(w).item() for w in d.weights)
    mean = ((d.feeds["x0"].astype(float) - zero) * scale).mean((1, 2), keepdims=bool(keepdims))
    expected = np.clip(np.round(mean / y_scale) + y_zero, 0, 255).astype(np.uint8)
    np.testing.assert_array_equal(run(model, d.feeds)["y"], expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_zero_point_that_is_left_out_is_zero(ort, dtype):
    d = Draw(1)
    x, scale, zero = d.feed(levels(d, dtype, 40), 40), d.constant(steps(d)), d.constant(dtype(0))
    expected = ort(d.model("QLinearMul", [x, scale, zero] * 2 + [scale, zero]), d.feeds)
    assert_agree(run(d.model("QLinearMul", [x, scale, ""] * 2 + [scale]), d.feeds), expected)


def large_product(d, k=256, n=192, bits=4, **attributes):
    packed = d.constant(levels(d, np.uint8, n, k // 32, 4 * bits))
    inputs = [d.floats("b", k), packed, d.constant(steps(d, n, k // 32))]
    return d.model("MatMulNBits", inputs, K=k, N=n, bits=bits, block_size=32, **attributes)


@pytest.mark.parametrize(("asked", "written", "growth"), [(0, 21, 1.2), (14, 14, 2.2)])
def test_lowered_weights_stay_small(ort, asked, written, growth):
    d = Draw(0)
    model = large_product(d)
    result = lowered(model, **({"opset": asked} if asked else {}))
    assert (d.opset, result.opset_import[0].version) == (11, written)
    assert module.optimize(result).ByteSize() < growth * model.ByteSize()
    assert_agree(ort(result, d.feeds), ort(model, d.feeds))


@pytest.mark.parametrize(
    ("form", "cause"), [({"bits": 3}, "'bits' is 3"), ({"weight_prepacked": 1}, "weight_prepacked")]
)
def test_a_form_that_is_not_done_is_refused_by_name_and_carried(form, cause):
    d = Draw(0)
    model = large_product(d, **form)
    assert module.optimize(model).graph.node[0].attribute == model.graph.node[0].attribute
    for attempt in (lowered, lambda model: run(model, d.feeds, target="reference")):
        with pytest.raises(module.Unimplemented, match=cause):
            attempt(model)


def test_groups_with_packed_zero_points_are_refused_unless_those_are_the_default(ort):
    def product(d, pair):
        model = large_product(d)
        zeros, groups = np.full((192, 4), pair, np.uint8), np.arange(256, dtype=np.int32) % 8
        inputs = [*model.graph.node[0].input, d.constant(zeros), d.constant(groups)]
        return d.model("MatMulNBits", inputs, K=256, N=192, block_size=32), d.feeds

    default = product(Draw(0), 0x88)
    assert_agree(run(*default, target="reference"), ort(*default))
    with pytest.raises(module.Unimplemented, match="g_idx and packed zero points"):
        run(*product(Draw(0), 0x87), target="reference")


def test_weights_of_the_wrong_size_are_named():
    d = Draw(0)
    model = large_product(d)
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(steps(d, 5), "w1"))
    with pytest.raises(module.InvalidArgument, match="scales must have 1536 elements"):
        run(model, d.feeds)


FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
NARROW = [
    np.dtype(getattr(ml_dtypes, name)) for name in [*FLOATS, "int4", "uint4", "int2", "uint2"]
]


def single_node(op, source, result, shape, **attributes):
    x, y = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), sizes)
        for name, dtype, sizes in (("x", source, shape), ("y", result, None))
    )
    graph = helper.make_graph([helper.make_node(op, ["x"], ["y"], **attributes)], op, [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)])


def every_value(dtype):
    bits = (ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_a_narrow_type_converts_as_in_ml_dtypes(dtype):
    codes = every_value(dtype)
    widen = single_node("Cast", dtype, np.float32, ["n"], to=onnx.TensorProto.FLOAT)
    values = run(widen, {"x": codes})["y"]
    np.testing.assert_array_equal(values, codes.astype(np.float32))

    x = np.unique(values[np.isfinite(values)])
    if "float" in dtype.name:
        ties = (x[1:] + x[:-1]) / 2
        x = np.concatenate([x, ties, np.nextafter(ties, 0), ties * np.float32(1.001), x * 3])
    to = helper.np_dtype_to_tensor_dtype(dtype)
    y = run(single_node("Cast", np.float32, dtype, ["n"], to=to, saturate=0), {"x": x})["y"]
    assert y.dtype == dtype
    np.testing.assert_array_equal(y.astype(np.float32), x.astype(dtype).astype(np.float32))


def test_a_cast_to_4_bits_rounds_as_in_onnxruntime_and_is_not_folded(ort):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g () => (float[7] y) <float[7] x = {0.5, 0.6, 1.5, 2.5, -0.5, -2.7, 9}>
        { q = Cast<to = 22>(x)  y = Cast<to = 1>(q) }""")
    np.testing.assert_array_equal(run(model, {})["y"], ort(model, {})["y"])
    assert len(module.optimize(model).graph.node) == 2


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_an_archive_holds_a_narrow_tensor_in_a_wider_type(tenon, dtype):
    wide = np.resize(every_value(dtype)[::-1], (3, 5)).astype(np.float32)
    onnx.save(single_node("Transpose", dtype, dtype, [3, 5]), tenon.folder / "in.onnx")
    y = tenon.run("in.onnx", {"x": wide})["y"]
    assert y.dtype == (np.float32 if "float" in dtype.name else dtype.name[:-1] + "8")
    np.testing.assert_array_equal(y, wide.T)
    np.savez(tenon.folder / "other.npz", x=np.full((3, 5), 0.3, np.float32))
    refusal = tenon("run", "in.onnx", "--data", "other.npz", "-o", "y.npz", status=1)
    assert dtype.name.replace("_", "").removesuffix("fn") in refusal.stderr
