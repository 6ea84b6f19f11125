"""Surgery in Python, judged by onnx.checker, onnxruntime and NumPy."""

import gc
import os
import re
import signal
import subprocess
import threading

import numpy as np
import onnx
import pytest
import tenon

from tests.python.conftest import BINARY

X = np.float32([[1, -2, 3], [-4, 5, 6]])
W = np.float32([[1, 2], [3, 4], [5, 6]])
Y = np.maximum(X @ W, 0)
LAYER = """g (float[N,3] x) => (float[N,2] y) <float[3,2] w = {1, 2, 3, 4, 5, 6}> {
  [product] m = MatMul(x, w)
  [act] y = Relu(m)
}"""
LOOP = """g (float[2,3] x, int64 n) => (float[2,3] y) <float[3] step = {1, 2, 3}> {
  y = Loop(n, "", x) <body = b (int64 i, bool go, float[2,3] s) => (bool on, float[2,3] t) {
    on = Identity(go)
    t = Add(s, step)
  }>
}"""


def parse(graph, opset=17, domains=""):
    header = f'<ir_version: 8, opset_import: ["": {opset}{domains}]>'
    return onnx.parser.parse_model(header + graph)


@pytest.fixture
def run(ort):
    def checked(editor, **feeds):
        model = editor.to_proto()
        onnx.checker.check_model(model, full_check=True)
        expected = ort(model, feeds)
        for name, array in tenon.create_predictor(model, threads=1).run(feeds).items():
            np.testing.assert_allclose(array, expected[name], rtol=1e-3)
        return expected

    return checked


@pytest.fixture
def editor():
    return tenon.edit(parse(LAYER))


def test_inputs_and_outputs_come_and_go(editor, run):
    bias = editor.add_input("bias", np.float32, [None, 2])
    m = editor.graph.values["m"]
    editor.replace_uses(m, lambda: editor.emit("Add", [m, bias]))
    editor.add_output(m)
    outputs = run(editor, x=X, bias=W[:2])
    assert np.array_equal(outputs["y"], np.maximum(X @ W + W[:2], 0))
    assert np.array_equal(outputs["m"], X @ W)
    editor.remove_output("y")
    editor.remove_input("bias")
    assert [node.op for node in editor.graph.nodes] == ["MatMul"]
    assert list(run(editor, x=X)) == ["m"]
    editor.add_input("other", "int64", [])
    with pytest.raises(tenon.PreconditionNotMet, match="removed"):
        repr(bias)
    editor.remove_input("x", X)
    assert np.array_equal(run(editor, other=np.array(0))["m"], X @ W)


def test_ports_are_retyped_and_renamed(editor, run):
    editor.retype("x", "int8")
    editor.retype("y", np.float64)
    editor.rename("x", "in")
    editor.rename("y", "x")
    result = run(editor, **{"in": X.astype(np.int8)})["x"]
    assert result.dtype == np.float64 and np.array_equal(result, Y)
    assert repr(editor.graph) == "<Graph of 4 nodes: (in: int8[N, 3]) -> (x: float64[N, 2])>"


def test_processing_goes_before_and_after(editor, run):
    def scaled(x):
        return editor.emit("Mul", [editor.emit("Cast", [editor.emit("Transpose", [x])], to=1), 0.5])

    editor.preprocess("x", scaled, dtype="int32", shape=[3, "rows"])
    assert editor.graph.output_ports[0].shape == ["rows", 2]
    editor.postprocess("y", lambda y: editor.emit("ReduceMax", [y, [1]], keepdims=0))
    assert np.array_equal(run(editor, x=X.T.astype(np.int32))["y"], Y.max(1) / 2)
    assert editor.to_proto().graph.output[0].type.tensor_type.shape.dim[0].dim_param == "rows"


def test_an_output_whose_rank_is_only_declared_keeps_one(run):
    model = parse("g (float[N,3] x, int64[K] s) => (float[A,B] y) { y = Reshape(x, s) }")
    feeds = {"x": X, "s": np.int64([3, 2])}
    editor = tenon.edit(model)
    editor.postprocess("y", lambda y: editor.emit("ReduceSum", [y, [1]], keepdims=0))
    assert editor.graph.output_ports[0].shape == ["A"]
    editor.declare_output("y", ["rows"])
    assert editor.graph.output_ports[0].shape == ["rows"]
    assert np.array_equal(run(editor, **feeds)["y"], X.reshape(3, 2).sum(1))
    first = parse("g (float[N,3] x) => (float[N,3] y) { y = Neg(x) }")
    joined = tenon.join(first, model, {"x": "y"})
    assert np.array_equal(run(joined, **feeds)["y"], -X.reshape(3, 2))


def test_a_weight_keeps_its_name_and_its_readers_follow_its_shape(editor, run):
    old = editor.graph.values["w"]
    assert editor.set_constant(old, old.constant[:, :1] * 2) == editor.graph.values["w"]
    assert np.array_equal(run(editor, x=X)["y"], Y[:, :1] * 2)
    assert [weight.name for weight in editor.to_proto().graph.initializer] == ["w"]
    assert "erased" in repr(old)


def test_a_default_is_edited_as_a_weight(run):
    editor = tenon.edit(parse(LAYER.replace(" x)", " x, float[3,2] w)")))
    editor.set_constant(editor.graph.values["w"], W * 2)
    assert [port.has_default for port in editor.graph.input_ports] == [False, True]
    assert np.array_equal(run(editor, x=X)["y"], Y * 2)
    editor.remove_input("w")
    assert np.array_equal(run(editor, x=X)["y"], Y * 2)


def test_a_node_keeps_its_names_when_its_attributes_change(run):
    editor = tenon.edit(parse("g (float[2,3] x) => (float[3,2] y) { [t] y = Transpose(x) }"))
    editor.set_attributes(editor.graph.nodes[0], perm=[0, 1])
    assert np.array_equal(run(editor, x=X)["y"], X)
    assert editor.to_proto().graph.node[0].name == "t"


def test_operators_of_any_domain_are_emitted(editor, ort):
    def scaler(y):
        scaled = editor.emit("ai.onnx.ml.Scaler", [y], offset=[1.0], scale=[2.0])
        return editor.declare(scaled, "float32", ["N", 2])

    editor.postprocess("y", scaler)
    editor.postprocess("y", lambda y: editor.emit("com.microsoft.QuickGelu", [y], alpha=0))
    assert np.array_equal(ort(editor.to_proto(), {"x": X})["y"], Y - 1)

    attributes = {"i": 1, "f": 0.5, "s": "a", "ints": [1, 2], "fs": [1, 0.5], "ss": ["a"]}
    act = editor.graph.nodes[1]
    editor.import_domain("com.vendor", 3)
    editor.replace(act, lambda: editor.emit("com.vendor.Act", act.inputs, t=W, **attributes))
    model = editor.to_proto()
    onnx.checker.check_model(model)
    kinds = {
        a.name: onnx.AttributeProto.AttributeType.Name(a.type)
        for a in model.graph.node[1].attribute
    }
    assert [kinds[name] for name in [*attributes, "t"]] == (
        ["INT", "FLOAT", "STRING", "INTS", "FLOATS", "STRINGS", "TENSOR"]
    )
    assert {o.domain: o.version for o in model.opset_import}["com.vendor"] == 3


def test_a_standard_operator_that_tenon_cannot_run_is_emitted(ort):
    editor = tenon.edit(parse("g (string[1] x) => (string[1] y) { y = Identity(x) }", 20))
    editor.postprocess("y", lambda y: editor.emit("StringConcat", [y, y]))
    assert ort(editor.to_proto(), {"x": np.array(["a"], object)})["y"].tolist() == ["aa"]


def test_a_nested_graph_is_edited(run):
    editor = tenon.edit(parse(LOOP))
    loop = editor.graph.outputs["y"].producer
    body = loop.bodies["body"]
    add = body.nodes[-1]
    assert add.graph == body and body.parent == loop
    editor.set_operand(add, 0, lambda: editor.emit("Mul", [add.inputs[0], 2.0]))
    editor.set_constant(body.values["step"], np.float32([1, 1, 1]))
    assert np.array_equal(run(editor, x=X, n=np.array(2))["y"], X * 4 + 3)

    before = editor.to_proto()
    for edit in [
        lambda: editor.set_constant(body.values["step"], np.float32([1, 1])),
        lambda: editor.set_operand(add, 1, lambda: editor.emit("Add", [add.inputs[0], W])),
        lambda: editor.add_output(add.outputs[0]),
    ]:
        with pytest.raises(tenon.InvalidArgument):
            edit()
        assert editor.to_proto() == before
    editor.replace(loop, editor.graph.inputs["x"])
    assert body.outputs == {} and "erased" in repr(body.inputs["s"])


def test_models_of_other_opsets_and_the_same_names_are_joined(ort, run):
    first = parse(LAYER.replace("Relu", "Softmax"), 11)
    second = parse(
        """g (float[B,2] x, float[B,2] gain) => (float[B,2] y) <float[2] w = {1, 2}> {
          m = local.Twice(x)
          a = Mul(m, gain)
          b = Add(a, w)
          y = Mish(b)
        }
        <domain: "local", opset_import: ["": 18]> Twice (p) => (q) { q = Add(p, p) }""",
        18,
        ', "local": 1',
    )
    joined = tenon.join(first, second, {"x": "y"})
    gc.collect()
    expected = ort(second, {"x": ort(first, {"x": X})["y"], "gain": W[:2]})["y"]
    np.testing.assert_allclose(run(joined, x=X, gain=W[:2])["y"], expected, rtol=1e-5)
    with pytest.raises(tenon.NotFound, match="no output 'z'"):
        tenon.join(first, second, {"x": "z"})
    with pytest.raises(tenon.AlreadyExists):
        tenon.join(first, second, {})
    with pytest.raises(tenon.InvalidArgument, match="takes 'x' as"):
        tenon.join(first, first, {"x": "y"})


def test_a_joined_model_s_old_operators_outlive_it(ort, run):
    second = parse("g (float[B,2,1] a) => (float[B,2,1] z) { z = Softmax<axis = 0>(a) }", 11)
    first = tenon.edit(parse(LAYER))
    first.postprocess("y", lambda y: first.emit("Unsqueeze", [y, [2]]))
    joined = tenon.join(first.to_proto(), second, {"a": "y"})
    gc.collect()
    np.testing.assert_allclose(run(joined, x=X)["z"], ort(second, {"a": Y[..., None]})["z"], 1e-5)


def test_a_pass_changes_the_interface(ort):
    def negate(graph, rewriter):
        rewriter.postprocess("y", lambda y: rewriter.emit("Neg", [y]))
        rewriter.retype("x", "float64")

    config = tenon.Config(parse(LAYER), threads=1)
    config.add_pass("negate_pass", negate)
    config.pass_builder().insert_pass(0, "negate_pass")
    feeds = {"x": X.astype(np.float64)}
    assert np.array_equal(ort(tenon.optimize(config), feeds)["y"], -Y)
    assert np.array_equal(tenon.create_predictor(config).run(feeds)["y"], -Y)


@pytest.mark.parametrize(
    ("edit", "error"),
    [
        (lambda e, v: e.add_input("y", "float32", [1]), tenon.AlreadyExists),
        (lambda e, v: e.add_input("a", "real", [1]), tenon.InvalidArgument),
        (lambda e, v: e.add_input("a", "int8", [-2]), tenon.InvalidArgument),
        (lambda e, v: e.remove_input("x"), tenon.PreconditionNotMet),
        (lambda e, v: e.remove_input("x", W), tenon.InvalidArgument),
        (lambda e, v: e.remove_input("z"), tenon.NotFound),
        (lambda e, v: e.remove_output("y"), tenon.InvalidArgument),
        (lambda e, v: e.add_output(v["m"], "x"), tenon.AlreadyExists),
        (lambda e, v: e.add_output(v["y"]), tenon.AlreadyExists),
        (lambda e, v: e.add_output("m"), tenon.InvalidArgument),
        (lambda e, v: e.declare_output("y", [1]), tenon.InvalidArgument),
        (lambda e, v: e.rename("x", "y"), tenon.AlreadyExists),
        (lambda e, v: e.retype("m", "int8"), tenon.NotFound),
        (lambda e, v: e.preprocess("x", lambda x: x, dtype="int8"), tenon.InvalidArgument),
        (lambda e, v: e.preprocess("x", lambda x: v["y"]), tenon.InvalidArgument),
        (lambda e, v: e.preprocess("x", lambda x: 1 / 0, shape=[7]), ZeroDivisionError),
        (lambda e, v: e.postprocess("y", lambda y: None), tenon.InvalidArgument),
        (lambda e, v: e.postprocess("y", lambda y: e.emit("a.B", [y])), tenon.InvalidArgument),
        (lambda e, v: e.postprocess("y", lambda y: e.emit("Rleu", [y])), tenon.NotFound),
        (lambda e, v: e.postprocess("y", lambda y: e.emit("If", [y])), tenon.InvalidArgument),
        (lambda e, v: e.postprocess("y", lambda y: e.remove_input("x", X)), tenon.Error),
        (lambda e, v: e.postprocess("y", lambda y: e.to_proto()), tenon.PreconditionNotMet),
        (lambda e, v: e.set_constant(v["w"], X), tenon.InvalidArgument),
        (lambda e, v: e.set_constant(v["w"], W.astype(np.float64)), tenon.InvalidArgument),
        (lambda e, v: e.set_constant(v["m"], W), tenon.InvalidArgument),
        (lambda e, v: e.set_operand(v["m"].producer, 0, v["y"]), tenon.InvalidArgument),
        (lambda e, v: e.set_operand(v["m"].producer, 2, v["x"]), tenon.OutOfRange),
        (lambda e, v: e.set_attributes(v["m"].producer, axis=1), tenon.InvalidArgument),
        (lambda e, v: e.replace(v["m"].producer, v["x"]), tenon.InvalidArgument),
        (lambda e, v: e.replace_uses(v["x"], lambda: e.emit("Neg", [v["m"]])), tenon.Error),
        (lambda e, v: e.declare(v["m"], "int8"), tenon.InvalidArgument),
        (lambda e, v: e.emit("Neg", [v["x"]]), tenon.PreconditionNotMet),
        (lambda e, v: e.set_outputs(lambda: e.inline(e.graph, {})), tenon.InvalidArgument),
        (lambda e, v: tenon.edit(parse(LAYER), verify=True), tenon.InvalidArgument),
    ],
)
def test_an_edit_that_fails_changes_nothing(editor, edit, error):
    text, model = str(editor.graph), editor.to_proto()
    with pytest.raises(error):
        edit(editor, editor.graph.values)
    assert (str(editor.graph), editor.to_proto()) == (text, model)


def test_a_predictor_shows_the_ports_that_onnxruntime_does():
    import onnxruntime

    model = parse(
        "g (float[N,?] x, int32[N,1] k) => (float[N,?] y, int32[N,1] j) { y = Relu(x) j = Neg(k) }"
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    predictor = tenon.create_predictor(model, threads=1).clone()
    ports = predictor.input_ports + predictor.output_ports
    theirs = session.get_inputs() + session.get_outputs()
    assert [(p.name, p.shape) for p in ports] == [(p.name, p.shape) for p in theirs]
    assert [p.dtype for p in ports] == ["float32", "int32"] * 2
    assert "k: int32[N, 1]" in repr(predictor)


def test_every_class_has_a_repr():
    classes = [c for c in map(vars(tenon).get, tenon.__all__) if isinstance(c, type)]
    assert [c for c in classes if c.__repr__ is object.__repr__] == []


def test_every_flag_of_a_job_is_a_keyword():
    text = subprocess.check_output([BINARY, "opt", "--help"], text=True)
    flags = set(re.findall(r"^ +(?:-\w, +)?--([\w-]+)", text, re.M))
    for flag in flags - {"help", "json", "quiet", "verbose", "output", "report", "pipeline"}:
        try:
            tenon.Config(**{flag.replace("-", "_"): [[0]]})
        except tenon.Error as error:
            assert "key" not in error.summary, error
    with pytest.raises(tenon.Error, match="key"):
        tenon.Config(no_such_flag=[[0]])

    model = parse("g (float[2] x) => (float[2] y) { a = Neg(x) b = Neg(x) y = Add(a, b) }")
    busy = [p.name for p in tenon.run_passes(model).report.passes if p.rewrites]
    assert not {p.name for p in tenon.run_passes(model, skip=busy).report.passes} & set(busy)
    assert not {p.name for p in tenon.run_passes(model, skip=set(busy)).report.passes} & set(busy)
    assert set(busy) <= {
        p.name for p in tenon.run_passes(model, skip=None, no_passes=None).report.passes
    }
    assert busy and tenon.run_passes(model, no_passes=True).report.passes == []
    with pytest.raises(tenon.NotFound):
        tenon.optimize(model, skip="no_such_pass")


@pytest.fixture
def ctrl_c():
    """Presses it shortly after the call. A shell may have started the tests with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_ctrl_c_stops_an_endless_run(target, ctrl_c):
    predictor = tenon.create_predictor(parse(LOOP), target=target, threads=1)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        predictor.run({"x": X, "n": np.array(2**62)})
    assert np.array_equal(predictor.run({"x": X, "n": np.array(1)})["y"], X + [1, 2, 3])


def test_ctrl_c_stops_passes_that_never_settle(ctrl_c, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rules = [
        {
            "name": f"{a}_pass",
            "match": f"(x) => (y) {{ y = {a}(x) }}",
            "replace": f"(x) => (y) {{ y = {b}(x) }}",
        }
        for a, b in [("Relu", "Abs"), ("Abs", "Relu")]
    ]
    passes = [{"repeat": ["Relu_pass", "Abs_pass"], "max": 1000}]
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        tenon.run_passes(parse(LAYER), rules=rules, passes=[*passes * 1000, "graph_viz_pass"])
    assert list(tmp_path.iterdir()) == []


def test_a_loop_may_come_to_carry_another_rank(run):
    editor = tenon.edit(parse(LOOP))
    loop, x = editor.graph.outputs["y"].producer, editor.graph.inputs["x"]
    editor.set_operand(loop, 2, lambda: editor.emit("Unsqueeze", [x, np.array([0])]))
    np.testing.assert_array_equal(run(editor, x=X, n=np.array(2))["y"], [X + np.float32([2, 4, 6])])

    editor = tenon.edit(parse(LOOP))
    editor.set_constant(editor.graph.values["step"], np.ones((4, 1, 3), np.float32))
    editor.declare_output("y", [4, 2, 3])
    np.testing.assert_array_equal(run(editor, x=X, n=np.array(2))["y"], [X + 2] * 4)
