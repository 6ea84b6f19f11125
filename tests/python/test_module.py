"""The Python module, with onnxruntime and NumPy as oracles."""

import logging
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import tenon
from nanobind.stubgen import StubGen

ROOT = Path(__file__).resolve().parents[2]
MODEL = ROOT / "examples/model.onnxtxt"
IMAGE = np.random.default_rng(0).normal(size=(3, 1, 2, 2)).astype(np.float32)


def parse(graph, opset=17):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {graph}')


def operators(model):
    return [node.op_type for node in model.graph.node]


@pytest.fixture
def proto():
    return onnx.parser.parse_model(MODEL.read_text())


def test_optimize_takes_a_path_or_a_proto(proto, ort):
    small = tenon.optimize(proto)
    assert operators(small) == operators(tenon.optimize(MODEL))
    assert "BatchNormalization" not in operators(small)
    feeds = {"image": IMAGE}
    np.testing.assert_allclose(ort(small, feeds)["scores"], ort(proto, feeds)["scores"], atol=1e-6)


def test_keywords_are_the_keys_of_a_pipeline_file():
    small = tenon.optimize(
        MODEL, shape={"image": (5, 1, 2, 2)}, edits=[{"delete": "conv_bn_fuse_pass"}]
    )
    assert small.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 5
    assert "BatchNormalization" in operators(small)
    with pytest.raises(tenon.InvalidArgument, match="threads"):
        tenon.optimize(MODEL, thraeds=2)


def test_the_builder_outlives_its_config_and_edits_the_job(tmp_path):
    builder = tenon.Config().pass_builder()
    builder.set_passes(["attention_lstm_fuse_pass", "fc_gru_fuse_pass"])
    builder.turn_on_debug()
    builder.delete_pass(0)
    assert (
        builder.debug_string() == "  - graph_viz_pass\n  - fc_gru_fuse_pass\n  - graph_viz_pass\n"
    )

    config = tenon.Config(MODEL)
    config.pass_builder().set_passes(["conv_bn_fuse_pass"])
    result = tenon.run_passes(config)
    assert [(run.name, run.rewrites) for run in result.report.passes] == [("conv_bn_fuse_pass", 1)]
    result.save(tmp_path / "小 model.onnx")
    onnx.checker.check_model(onnx.load(tmp_path / "小 model.onnx"))


@pytest.mark.parametrize("index", [-1, 1000])
def test_a_bad_index_is_out_of_range(index):
    builder = tenon.Config().pass_builder()
    with pytest.raises(tenon.OutOfRange):
        builder.delete_pass(index)
    with pytest.raises(tenon.OutOfRange):
        builder.insert_pass(index, "fc_fuse_pass")


def test_a_predictor_takes_arrays_however_they_lie(proto, ort):
    predictor = tenon.create_predictor(tenon.Config(proto))
    expected = ort(proto, {"image": IMAGE})["scores"]
    unaligned = np.frombuffer(b"x" + IMAGE.tobytes(), np.float32, offset=1).reshape(IMAGE.shape)
    for image in (
        IMAGE,
        np.asfortranarray(IMAGE),
        IMAGE.astype(">f4"),
        IMAGE.repeat(2, 0)[::2],
        unaligned,
    ):
        np.testing.assert_allclose(predictor.run({"image": image})["scores"], expected, atol=1e-6)
    assert predictor.run({"image": IMAGE[:0]})["scores"].shape == (0, 2)
    assert predictor.fallbacks == []


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("bool", bool), ("int8", np.int8), ("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)],
)
@pytest.mark.parametrize("shape", [(), (2,)])
def test_element_types_go_in_and_out(name, dtype, shape):
    sizes = "[2]" if shape else ""
    predictor = tenon.create_predictor(
        parse(f"g ({name}{sizes} x) => ({name}{sizes} y) {{ y = Identity(x) }}")
    )
    y = predictor.run({"x": np.ones(shape, dtype)})["y"]
    assert (y.dtype, y.shape) == (np.dtype(dtype), shape)
    assert (y == 1).all()


def test_results_are_the_callers_to_write_to():
    model = parse("""g (float[n] x) => (float[2000] w2, float[n] a, float[n] b, float[n] x2)
        { w2 = Identity(w)  a = Neg(x)  b = Identity(a)  x2 = Identity(x) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2000, np.float32), "w"))
    predictor, x = tenon.create_predictor(model), np.full(2000, 2, np.float32)
    for _ in range(2):
        outputs = predictor.run({"x": x})
        assert list(outputs) == ["w2", "a", "b", "x2"]
        for array, value in zip(outputs.values(), [1, -2, -2, 2], strict=True):
            assert (array == value).all()
            array[:] = 9


def test_threads_share_a_predictor_or_clone_it(proto, ort):
    predictor = tenon.create_predictor(proto, threads=1)
    expected = ort(proto, {"image": IMAGE})["scores"]

    def work(runner):
        for step in range(300):
            rows = step % 3 + 1
            scores = runner.run({"image": IMAGE[:rows]})["scores"]
            assert np.allclose(scores, expected[:rows], atol=1e-6)

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, [predictor, predictor, predictor.clone()]))


def lets_another_thread_run(work):
    # With so long an interval, the other thread gets the GIL only if `work` gives it up.
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(100_000):
            work()
            if ran:
                return True
        return False
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_the_gil_is_released_while_tenon_works():
    config, predictor = tenon.Config(MODEL), tenon.create_predictor(MODEL)
    assert not lets_another_thread_run(lambda: None)
    assert lets_another_thread_run(lambda: tenon.run_passes(config))
    assert lets_another_thread_run(lambda: predictor.run({"image": IMAGE}))


def test_errors_have_their_category_and_hint():
    with pytest.raises(tenon.NotFound, match="missing.onnx"):
        tenon.optimize("missing.onnx")
    with pytest.raises(ValueError) as caught:
        tenon.create_predictor(MODEL).run({"image": IMAGE.astype(np.float64)})
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.category == "InvalidArgument"
    assert "float64 by default" in error.hint
    with pytest.raises(tenon.InvalidArgument, match="input 'image' is string"):
        tenon.create_predictor(MODEL).run({"image": np.array(["a"])})


@pytest.mark.parametrize("path", [f"{MODEL}\0.txt", os.fsdecode(b"\xff.onnx")], ids=["NUL", "FF"])
def test_a_path_that_cannot_be_passed_on_is_refused(path):
    for use in (tenon.load, tenon.Config().update, tenon.run_passes(MODEL).save):
        with pytest.raises(tenon.InvalidArgument, match="NUL, or is not UTF-8"):
            use(path)


def test_an_infinite_constant_goes_through_a_file(tmp_path):
    model = parse("g (float[1] x, float[1] mask) => (float[1] y) { y = Add(x, mask) }")
    mask = np.float32([-np.inf])
    with pytest.raises(tenon.InvalidArgument, match=r"path of a \.npy file"):
        tenon.Config(model, const={"mask": mask})
    np.save(tmp_path / "mask.npy", mask)
    predictor = tenon.create_predictor(model, const={"mask": tmp_path / "mask.npy"})
    assert predictor.run({"x": np.float32([1])})["y"] == -np.inf


@pytest.mark.large
def test_a_proto_past_two_gigabytes_is_refused(proto):
    for name in "ab":
        proto.graph.initializer.add(name=name).raw_data = bytes(1100 << 20)
    with pytest.raises(tenon.ResourceExhausted, match="external data"):
        tenon.load(proto)


def test_warnings_go_to_pythons_logging(caplog):
    with caplog.at_level(logging.WARNING, "tenon"):
        tenon.optimize(MODEL, passes=["is_test_pass"])
    assert "is_test_pass is skipped" in caplog.text


def test_check_and_partition(tmp_path):
    model = parse(
        "g (float[1,1,16,16] x, float[1,1,11,11] w) => (float[1,1,6,6] y) { y = Conv(x, w) }"
    )
    (verdict,) = tenon.check(model, target="tensorturbo")
    assert (verdict.op, verdict.verdict) == ("Conv", "unsupported")
    (part,) = tenon.partition(MODEL, tmp_path, target="tensorturbo", dim={"batch": 1})["parts"]
    assert part["device"] == "tensorturbo"
    onnx.checker.check_model(onnx.load(tmp_path / part["file"]))


def test_a_graph_shows_as_a_picture():
    graph = tenon.load(MODEL)
    assert graph.inputs["image"].shape == ["batch", 1, 2, 2]
    assert graph.nodes[1].attributes["epsilon"] == 0
    assert "<svg" in graph._repr_svg_()
    assert "BatchNormalization" in graph._repr_svg_()
    assert not graph.nodes[0].inputs[1].constant.flags.writeable


def leaky_relu(graph, rewriter):
    """Max(x, x * alpha) is LeakyRelu(x) for alpha below 1."""
    for node in graph.nodes:
        if node.op != "Max":
            continue
        x, scaled = node.inputs
        if not scaled.producer or scaled.producer.op != "Mul" or scaled.producer.inputs[0] != x:
            continue
        alpha = scaled.producer.inputs[1].constant.item()
        if rewriter.require(node, "gentle_slope", alpha < 1, f"the slope is {alpha}"):
            rewriter.replace(
                node, lambda x=x, alpha=alpha: rewriter.emit("LeakyRelu", [x], alpha=alpha)
            )


def with_pass(function):
    config = tenon.Config(
        parse("""g (float[4] x) => (float[4] y) <float half = {0.5}, float two = {2}>
        { a = Mul(x, half)  b = Max(x, a)  c = Mul(b, two)  y = Max(b, c) }""")
    )
    config.add_pass("my_pass", function)
    config.pass_builder().set_passes(["my_pass"])
    return config


def test_a_pass_written_in_python_edits_and_explains(ort):
    small = tenon.optimize(with_pass(leaky_relu))
    assert operators(small) == ["LeakyRelu", "Mul", "Max"]
    assert ort(small, {"x": np.float32([-2, 0, 1, 3])})["y"].tolist() == [-1, 0, 2, 6]
    remarks = [(r.node, r.applied, r.condition) for r in tenon.explain(with_pass(leaky_relu))]
    assert remarks == [("b", True, ""), ("y", False, "gentle_slope")]


def reuses_an_erased_value(graph, rewriter):
    a, b, _, y = graph.nodes
    rewriter.replace(b, lambda: graph.inputs["x"])
    rewriter.replace(y, lambda: a.outputs[0])


@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (lambda g, r: 1 / 0, ZeroDivisionError, "division"),
        (lambda g, r: r.replace(g.nodes[0], lambda: 1 / 0), ZeroDivisionError, "division"),
        (
            lambda g, r: r.emit("Relu", [g.inputs["x"]]),
            tenon.PreconditionNotMet,
            "inside a rewrite",
        ),
        (
            lambda g, r: r.replace(g.nodes[0], lambda: g.outputs["y"]),
            tenon.InvalidArgument,
            "comes after",
        ),
        (
            lambda g, r: r.replace(g.nodes[0], lambda: r.emit("Elu", [g.inputs["x"]], alpha="a")),
            tenon.InvalidArgument,
            "'alpha'",
        ),
        (
            lambda g, r: r.replace(g.nodes[0], lambda: tenon.load(MODEL).inputs["image"]),
            tenon.InvalidArgument,
            "another graph",
        ),
        (reuses_an_erased_value, tenon.PreconditionNotMet, "erased"),
    ],
)
def test_a_faulty_pass_is_an_exception(function, error, text):
    with pytest.raises(error, match=text):
        tenon.optimize(with_pass(function))


def test_a_node_that_is_kept_after_its_pass_cannot_be_used():
    kept = []
    tenon.optimize(with_pass(lambda graph, rewriter: kept.extend(graph.nodes)))
    with pytest.raises(tenon.PreconditionNotMet, match="after their pass"):
        repr(kept[0])


def test_the_stubs_are_those_of_the_module():
    stubs = StubGen(tenon._core, include_private=True)
    stubs.put(tenon._core)
    path = ROOT / "python/tenon/_core.pyi"
    if "TENON_UPDATE_GOLDENS" in os.environ:
        path.write_text(stubs.get())
    assert path.read_text() == stubs.get()


def test_editing_a_view_of_a_graph_raises():
    graph = tenon.load(MODEL)
    conv = graph.nodes[0]
    for view, key in [
        (graph.nodes, 0),
        (graph.inputs, "image"),
        (graph.outputs, "scores"),
        (conv.inputs, 0),
        (conv.outputs, 0),
        (conv.attributes, "group"),
        (conv.outputs[0].users, 0),
        (conv.outputs[0].shape, 0),
    ]:
        with pytest.raises(TypeError, match="read-only"):
            view[key] = None
        with pytest.raises(TypeError, match="read-only"):
            view.clear()
        copy = view.copy()
        assert copy == view
        copy[key] = None
    for owner, name in [(conv, "inputs"), (conv, "attributes"), (graph, "outputs")]:
        with pytest.raises(AttributeError):
            setattr(owner, name, [])


def test_a_long_list_of_nodes_is_made_again_only_when_the_graph_changes():
    chain = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(40))
    config = tenon.Config(parse(f"g (float[2] t0) => (float[2] t40) {{ {chain} }}"))

    def drop_one(graph, rewriter):
        nodes = graph.nodes
        assert graph.nodes is nodes
        rewriter.replace(nodes[1], lambda: nodes[0].inputs[0])
        assert (len(nodes), len(graph.nodes)) == (40, 38)

    config.add_pass("drop_one_pass", drop_one)
    config.pass_builder().set_passes(["drop_one_pass"])
    assert len(tenon.optimize(config).graph.node) == 38


def test_an_index_means_one_pass():
    builder = tenon.Config().pass_builder()
    expected = builder.all_passes()
    expected.remove("constant_folding_pass")
    builder.delete_pass(builder.get_pass_index("constant_folding_pass"))
    assert builder.all_passes() == expected
