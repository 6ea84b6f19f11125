"""--precision int8 and int4, and --max-error, with onnxruntime as the judge."""

import collections
import logging

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon as tn
from onnx import numpy_helper


def model_of(text, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]>\n{text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()
    )
    return model


def weights(rng, *shape, fan_in=None):
    return rng.normal(size=shape) / np.sqrt(fan_in or np.prod(shape[1:]))


def network(opset=17):
    rng = np.random.default_rng(0)
    text = """g (float[1,3,16,16] x) => (float[1,40] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w1, b) r = Relu(a)
        c = Conv<pads = [1, 1, 1, 1], group = 16>(r, w2) g = Sigmoid(c) m = Mul(c, g)
        d = Conv(m, w3, b) s = Add(d, r) p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(s)
        e = Conv<strides = [2, 2]>(p, w4) f = Flatten(e) y = Gemm<transB = 1>(f, w5, b5) }"""
    shapes = [(16, 3, 3, 3), (16, 1, 3, 3), (16, 16, 1, 1), (16, 16, 2, 2), (40, 256)]
    named = {f"w{i + 1}": weights(rng, *shape) for i, shape in enumerate(shapes)}
    return model_of(text, opset, b=rng.normal(size=16), b5=rng.normal(size=40), **named)


def transformer(layers=2):
    """Its norms give one channel thirty times the size of the others."""
    rng = np.random.default_rng(0)
    scale = np.ones(64)
    scale[5] = 30
    body, named = "h0 = Identity(x)", {"scale": scale}
    for i in range(layers):
        body += f""" n{i} = LayerNormalization(h{i}, scale) u{i} = MatMul(n{i}, up{i})
            r{i} = Relu(u{i}) d{i} = MatMul(r{i}, down{i}) h{i + 1} = Add(h{i}, d{i})"""
        named[f"up{i}"] = weights(rng, 64, 96, fan_in=64) / scale[:, None]
        named[f"down{i}"] = weights(rng, 96, 64, fan_in=96)
    text = f"g (float[1,T,64] x) => (float[1,T,64] h{layers}) {{ {body} }}"
    return model_of(text, **named)


def samples(shape, count=8, seed=1):
    rng = np.random.default_rng(seed)
    return [{"x": rng.normal(size=shape).astype(np.float32)} for _ in range(count)]


IMAGES, TOKENS = (1, 3, 16, 16), (1, 48, 64)


def optimize(model, **settings):
    return tn.run_passes(model, threads=1, **settings)


def session(model, save_as=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if save_as:
        options.optimized_model_filepath = str(save_as)
    proto = model if isinstance(model, onnx.ModelProto) else model.to_proto()
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def error(result, source, data):
    """On the worst sample, as a share of the L2 norm."""
    runs = [[opened.run(None, x)[0] for x in data] for opened in (session(result), session(source))]
    return max(np.linalg.norm(a - e) / np.linalg.norm(e) for a, e in zip(*runs, strict=True))


def kernels(result, folder):
    session(result, folder / "fused.onnx")
    return collections.Counter(n.op_type for n in onnx.load(folder / "fused.onnx").graph.node)


@pytest.mark.parametrize("opset", [9, 11, 17, 21])
def test_onnxruntime_runs_a_static_network_in_integers_throughout(tmp_path, opset):
    source = network(opset)
    result = optimize(source, precision="int8", calibration=samples(IMAGES))
    onnx.checker.check_model(result.to_proto(), full_check=True)
    fused = kernels(result, tmp_path)
    assert (fused["QLinearConv"], fused["QGemm"], fused["QuantizeLinear"]) == (4, 1, 1)
    assert fused["DequantizeLinear"] == 0
    assert error(result, source, samples(IMAGES, seed=2)) < 0.04


@pytest.mark.parametrize(
    ("precision", "kernel", "limit"),
    [("int8", "DynamicQuantizeMatMul", 0.2), ("int4", "MatMulNBits", 0.9)],
)
def test_onnxruntime_fuses_the_products(tmp_path, precision, kernel, limit):
    source = transformer()
    result = optimize(source, precision=precision)
    onnx.checker.check_model(result.to_proto(), full_check=True)
    assert kernels(result, tmp_path)[kernel] == 4
    assert error(result, source, samples(TOKENS)) < limit


@pytest.mark.parametrize("opset", [8, 10])
def test_an_old_model_gets_the_opset_of_dynamic_int8(tmp_path, opset):
    text = "g (float[8,64] x) => (float[8,64] y) { y = MatMul(x, w) }"
    source = model_of(text, opset, w=weights(np.random.default_rng(0), 64, 64))
    assert kernels(optimize(source, precision="int8"), tmp_path)["DynamicQuantizeMatMul"] == 1


@pytest.mark.parametrize("shape", ["8,64", "1,8,64"])
def test_onnxruntime_fuses_a_static_product_with_a_bias(tmp_path, shape):
    rng = np.random.default_rng(0)
    text = f"g (float[{shape}] x) => (float[{shape}] y) {{ a = MatMul(x, w) y = Add(a, b) }}"
    source = model_of(text, w=weights(rng, 64, 64), b=rng.normal(size=64))
    data = samples([int(size) for size in shape.split(",")])
    result = optimize(source, precision="int8", calibration=data)
    assert kernels(result, tmp_path)["QGemm"] == 1
    assert error(result, source, data) < 0.02


@pytest.mark.parametrize("addend", [(64,), (8, 1)])
@pytest.mark.parametrize(
    ("precision", "limit"), [("int8", 0.02), ("int8_dynamic", 0.02), ("int4", 0.1)]
)
def test_a_gemm_with_factors_is_quantised(precision, limit, addend):
    rng = np.random.default_rng(0)
    text = """g (float[8,64] x) => (float[8,64] y) {
        y = Gemm<alpha = -3.0, beta = 2.0, transB = 1>(x, w, c) }"""
    source = model_of(text, w=weights(rng, 64, 64), c=rng.normal(size=addend))
    data = samples((8, 64))
    assert (
        1e-3 < error(optimize(source, precision=precision, calibration=data), source, data) < limit
    )


@pytest.mark.parametrize(("offset", "halves"), [(0, 2), (1000.1, 1)])
def test_dynamic_scales_and_biases_are_float16_where_that_loses_nothing(tmp_path, offset, halves):
    rng = np.random.default_rng(0)
    text = "g (float[1,8,64] x) => (float[1,8,2048] y) { a = MatMul(x, w) y = Add(a, b) }"
    bias = rng.normal(size=2048) / 10 + offset
    source = model_of(text, w=weights(rng, 64, 2048, fan_in=64), b=bias)
    result, (data,) = optimize(source, precision="int8"), samples((1, 8, 64), 1)
    types = [tensor.data_type for tensor in result.to_proto().graph.initializer]
    assert types.count(onnx.TensorProto.FLOAT16) == halves
    assert kernels(result, tmp_path) == {"DynamicQuantizeMatMul": 1}
    (expected,) = session(source).run(None, data)
    assert np.abs(session(result).run(None, data)[0] - expected).max() < 0.06
    predictor = tn.create_predictor(result.to_proto(), threads=1)
    assert np.abs(predictor.run(data)["y"] - expected).max() < 0.06


@pytest.mark.parametrize(("target", "kept"), [("onnx", ["a"]), ("tensorrt", [])])
def test_a_first_layer_that_onnxruntime_would_run_slowly_stays(target, kept):
    rng = np.random.default_rng(0)
    text = """g (float[1,3,80,80] x) => (float[1,64,76,76] y) {
        a = Conv(x, w) r = Relu(a) y = Conv(r, v) }"""
    source = model_of(text, w=weights(rng, 16, 3, 3, 3), v=weights(rng, 64, 16, 3, 3))
    data = samples((1, 3, 80, 80), 1)
    layers = optimize(source, precision="int8", calibration=data, target=target).report.layers
    assert [layer.node for layer in layers if "slower" in (layer.reason or "")] == kept


def test_a_result_that_no_layer_reads_is_dequantised_plainly():
    text = """g (float[1,4,4,4] x) => (float[1,128] y) {
        a = Conv(x, w) f = Flatten(a) y = Tanh(f) }"""
    source = model_of(text, w=weights(np.random.default_rng(0), 8, 4, 1, 1))
    result = optimize(source, precision="int8", calibration=samples((1, 4, 4, 4)))
    operators = {node.op_type for node in result.to_proto().graph.node}
    assert "QuantizeLinear" in operators
    assert "Cast" not in operators


@pytest.mark.parametrize(
    ("dtype", "product", "cause"),
    [("float16", "x, w", "start from the float32 model"), ("float", "w, x", "its first operand")],
)
def test_a_model_that_is_left_as_it_is_says_why(caplog, dtype, product, cause):
    source = model_of(f"g ({dtype}[8,8] x) => ({dtype}[8,8] y) {{ y = MatMul({product}) }}")
    matrix = weights(np.random.default_rng(0), 8, 8).astype("e" if dtype == "float16" else "f")
    source.graph.initializer.append(numpy_helper.from_array(matrix, "w"))
    optimize(source, precision="int8")
    assert "changed nothing" in caplog.text
    assert cause in caplog.text


@pytest.mark.parametrize("precision", ["int8", "int8_dynamic"])
def test_rescaling_outliers_lowers_the_error(precision):
    source, others = transformer(), samples(TOKENS, seed=2)
    config = tn.Config(source, precision=precision, calibration=samples(TOKENS))
    rescaled = tn.run_passes(config)
    config.pass_builder().append_pass("outlier_rescale_pass")
    config.pass_builder().delete_pass("outlier_rescale_pass")
    assert error(rescaled, source, others) < 0.6 * error(tn.run_passes(config), source, others)


def test_correlated_inputs_let_weights_make_up_for_each_other():
    rng = np.random.default_rng(0)
    text = "g (float[1,T,64] x) => (float[1,T,64] y) { y = MatMul(x, w) }"
    source, mixing = model_of(text, w=weights(rng, 64, 64)), weights(rng, 8, 64).astype(np.float32)
    data = [{"x": sample["x"] @ mixing} for sample in samples((1, 256, 8), 12)]
    informed = optimize(source, precision="int4", calibration=data[:8])
    blind = optimize(source, precision="int4")
    assert error(informed, source, data[8:]) < 0.5 * error(blind, source, data[8:])


@pytest.mark.parametrize(
    ("make", "shape", "precision"),
    [
        (network, IMAGES, "int8"),
        (network, IMAGES, "fp16"),
        *((transformer, TOKENS, each) for each in ("int8", "int8_dynamic", "int4", "fp16")),
    ],
)
def test_a_budget_holds_in_onnxruntime(make, shape, precision):
    source, data = make(), samples(shape)
    loose = optimize(source, precision=precision, calibration=data, max_error=10).report
    assert all(layer.error > 0 and not layer.reason for layer in loose.layers)
    budget = 0.85 * max(loose.output_errors.values())

    result = optimize(source, precision=precision, calibration=data, max_error=budget)
    assert error(result, source, data) <= budget
    kept = [layer for layer in result.report.layers if layer.reason]
    assert 0 < len(kept) < len(loose.layers)
    assert max(layer.error for layer in kept) > min(layer.error for layer in loose.layers)


def test_onnxruntime_leaves_a_kept_layer_in_float(tmp_path):
    config = tn.Config(network(), precision="int8", calibration=samples(IMAGES))
    config.pass_builder().append_pass("static_quantize_pass")
    config.pass_builder().set_option("static_quantize_pass", "keep_nodes", ["e"])
    config.target = "onnx"
    assert kernels(tn.run_passes(config), tmp_path)["QLinearConv"] == 3


@pytest.mark.parametrize("precision", ["int8", "int8_dynamic", "int4"])
def test_the_cpu_runs_what_it_quantises_without_fallbacks(precision):
    source, data = transformer(), samples(TOKENS)
    predictor = tn.create_predictor(source, precision=precision, calibration=data, threads=1)
    (expected,) = session(source).run(None, data[0])
    loss = np.linalg.norm(predictor.run(data[0])["h2"] - expected) / np.linalg.norm(expected)
    assert 1e-3 < loss < (0.3 if precision == "int4" else 0.04)
    assert not predictor.fallbacks


def test_tensorrt_gets_symmetric_int8():
    source, data = network(), samples(IMAGES)
    result = optimize(source, target="tensorrt", precision="int8", calibration=data)
    graph = result.to_proto().graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zeros = [constants[node.input[2]] for node in graph.node if "uantizeLinear" in node.op_type]
    assert len(zeros) > 10
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert error(result, source, data) < 0.05
    with pytest.raises(tn.InvalidArgument, match="needs fixed scales"):
        optimize(source, target="tensorrt", precision="int8")


def test_every_source_of_data_gives_the_same_model(tmp_path, caplog):
    data = samples(IMAGES)
    (tmp_path / "folder").mkdir()
    for index, sample in enumerate(data):
        np.savez(tmp_path / "folder" / f"{index}.npz", **sample)
    stacked = {"x": np.concatenate([sample["x"] for sample in data])}
    np.savez(tmp_path / "all.npz", **stacked)
    with caplog.at_level(logging.INFO, "tenon"):
        models = {
            optimize(network(), precision="int8", calibration=given).to_proto().SerializeToString()
            for given in (data, iter(data), stacked, tmp_path / "folder", tmp_path / "all.npz")
        }
    assert len(models) == 1
    assert "calibrating: batch 1 of 8" in caplog.text


def test_bad_data_is_named(tmp_path):
    def refusal(data, **more):
        with pytest.raises(tn.Error) as caught:
            optimize(network(), precision="int8", calibration=data, **more)
        return str(caught.value)

    good, bad = samples(IMAGES, 2)
    assert "no .npz file" in refusal(tmp_path)
    bad["x"][0, 0, 0, 7] = np.nan
    np.savez(tmp_path / "a.npz", **good)
    np.savez(tmp_path / "b.npz", **bad)
    assert "b.npz': 'x' has a NaN at element 7" in refusal(tmp_path)
    bad["x"][0, 0, 0, 7] = np.inf
    assert "'batch 1': it makes an infinity" in refusal([good, bad])
    wrong = refusal([good, *samples((1, 3, 16, 15), 1)])
    assert all(part in wrong for part in ("batch 1", "'x'", "15"))
    assert "is empty" in refusal(iter([]))
    assert "batch 0 is a ndarray" in refusal([good["x"]])
    assert "cannot be met" in refusal([good], max_error=1e-7)
    assert "needs data" in refusal(None, max_error=0.1)


def test_the_command_prints_each_layer_and_writes_nothing_over_budget(tenon, tmp_path):
    onnx.save(network(), tmp_path / "model.onnx")
    np.savez(tmp_path / "data.npz", **samples(IMAGES)[0])
    job = ["opt", tmp_path / "model.onnx", "-o", tmp_path / "out.onnx", "--precision", "int8"]
    job += ["--calibration", tmp_path / "data.npz", "--max-error"]
    assert "cannot be met" in tenon(*job, "1e-7", status=1).stderr
    assert not (tmp_path / "out.onnx").exists()
    assert "leaves no room" in tenon(*job, "0.006").stdout
