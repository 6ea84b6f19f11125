"""Configs, predictors, records and errors in other processes."""

import copy
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
import tenon

from tests.python.paddle_files import operator, program, record, variable
from tests.python.small_models import normal, parse
from tests.python.test_owned_weights import W, X, caffe, embedded, external, onnx_model, paddle
from tests.python.test_plugins import BUILT

ROOT = Path(__file__).resolve().parents[2]
MODEL = ROOT / "examples/model.onnxtxt"
IMAGE = {"image": normal(2, 1, 2, 2)}


def sent(thing):
    return pickle.loads(pickle.dumps(thing))


def rewrites(predictor):
    return [(record.name, record.rewrites) for record in predictor.report.passes]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The working folder. `travel` deletes it."""
    for name in ("home", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "home"


def travel(predictor, home):
    os.chdir(home.parent)
    shutil.rmtree(home)
    arrived = sent(sent(predictor))
    assert rewrites(arrived) == rewrites(predictor)
    return arrived


def proto(folder):
    return onnx_model()


def serialized(folder):
    return onnx_model().SerializeToString()


def nested_data(folder):
    (folder / "a/data").mkdir(parents=True)
    onnx.save(onnx_model(), folder / "a/m.onnx", save_as_external_data=True, location="data/w")
    return "a/data/../m.onnx"


def linked_blobs(folder):
    """As Hugging Face's cache has them."""
    external(folder)
    (folder / "blobs").mkdir()
    for index, name in enumerate(["m.onnx", "m.data"]):
        (folder / name).rename(folder / f"blobs/{index}")
        (folder / name).symlink_to(f"blobs/{index}")
    return "m.onnx"


def paddle_folder(folder):
    paddle(folder)
    return "."


def paddle_file_per_weight(folder):
    product = operator("mul", {"X": "x", "Y": "w"}, {"Out": "y"})
    (folder / "__model__").write_bytes(program(variable("w", W.shape, True), product, batch=1))
    (folder / "w").write_bytes(record(W))
    return folder


@pytest.mark.parametrize(
    "write",
    [
        *(proto, serialized, embedded, external, nested_data, linked_blobs),
        *(paddle, paddle_folder, paddle_file_per_weight, caffe),
    ],
)
def test_a_predictor_travels_without_its_files(home, write):
    arrived = travel(tenon.create_predictor(write(home), threads=1).clone(), home)
    assert os.listdir(home.parent / "scratch") == []
    for rows in (1, 3):
        np.testing.assert_allclose(arrived.run({"x": X[:rows]})["y"], X[:rows] @ W, atol=1e-5)


def test_it_runs_in_another_process_and_errors_come_back(home):
    data = pickle.dumps(tenon.create_predictor(external(home), threads=1))
    os.chdir(home.parent)
    shutil.rmtree(home)
    script = """
import pickle, sys, tenon
predictor, x = pickle.load(sys.stdin.buffer), pickle.load(sys.stdin.buffer)
try:
    predictor.run({"xx": x})
except tenon.Error as error:
    pickle.dump((predictor.run({"x": x}), error), sys.stdout.buffer)
"""
    command = [sys.executable, "-c", script]
    reply = subprocess.check_output(command, input=data + pickle.dumps(X), cwd="/")
    outputs, error = pickle.loads(reply)
    np.testing.assert_allclose(outputs["y"], X @ W, atol=1e-5)
    assert type(error) is tenon.NotFound and error.category == "NotFound"
    assert "'xx'" in error.summary and "'x'" in error.hint


def test_files_that_settings_name_travel(home):
    (home / "elsewhere").mkdir()
    paddle(home)
    shutil.move("p.pdiparams", "elsewhere/weights")
    arrived = travel(tenon.create_predictor("p.pdmodel", weights="elsewhere/weights"), home)
    np.testing.assert_allclose(arrived.run({"x": X})["y"], X @ W, atol=1e-5)


def test_a_constants_file_lasts_as_long_as_the_predictor(home):
    graph = "g (float[N] a, float[N] b, float[1] c) => (y, z) { y = Mul(a, c) z = Neg(b) }"
    np.save("c.npy", np.float32([3]))
    arrived = travel(tenon.create_predictor(parse(graph), const={"c": "c.npy"}), home).clone()
    # Sizes of one name differ, so the program is built again.
    outputs = arrived.run({"a": np.float32([1, 2]), "b": np.float32([1])})
    assert outputs["y"].tolist() == [3, 6]
    del arrived
    assert os.listdir(home.parent / "scratch") == []


def test_a_profile_and_its_parts_travel(home, ort):
    expected = ort(onnx.parser.parse_model(MODEL.read_text()), IMAGE)["scores"]
    shutil.copy(ROOT / "formats/profile/builtin/tensorturbo.json", "chip.json")
    config = tenon.Config(MODEL, shape={"image": [2, 1, 2, 2]})
    config.target = "chip.json"
    tenon.partition(config, "parts")
    predictors = [tenon.create_predictor(config), tenon.create_predictor("parts")]
    shutil.rmtree(home)
    os.chdir(home.parent)
    for predictor in predictors:
        scores = sent(predictor).run(IMAGE)["scores"]
        np.testing.assert_array_equal(scores, predictor.run(IMAGE)["scores"])
        np.testing.assert_allclose(scores, expected, atol=0.05)


def twice_negated(op, x):
    return op.Neg(op.Neg(x))


def operand(op, x):
    return x


def sine_to_cosine(graph, rewriter):
    for node in graph.nodes:
        if node.op == "Sin":
            rewriter.replace(node, lambda node=node: rewriter.emit("Cos", node.inputs))


def extended_config():
    graph = "g (float[3] x) => (y) { a = Neg(x) b = Neg(a) c = Sin(b) y = Exp(c) }"
    rule = {
        "name": "to_abs",
        "match": "(x) => (y) { y = Exp(x) }",
        "replace": "(x) => (y) { y = Abs(x) }",
    }
    Path("base.json").write_text(json.dumps({"rules": [rule], "passes": ["to_abs"]}))
    Path("job.json").write_text('{"extends": "base.json"}')
    config = tenon.Config(
        parse(graph), pipeline="job.json", rules=[tenon.Rule(twice_negated, operand)]
    )
    config.add_pass("cosine_pass", sine_to_cosine)
    config.pass_builder().insert_pass(0, "repeat(twice_negated+cosine_pass)")
    return config


def test_rules_passes_and_pipeline_files_travel(home):
    config = extended_config()
    predictor = tenon.create_predictor(config)
    config.pass_builder().clear_passes()
    arrived = travel(predictor, home)
    assert ("twice_negated", 1) in rewrites(arrived)
    x = np.float32([1, 2, 3])
    np.testing.assert_allclose(arrived.run({"x": x})["y"], np.abs(np.cos(x)), atol=1e-6)


def test_a_lambda_travels(home):
    config = tenon.Config(parse("g (float[1] x) => (y) { y = Sin(x) }"))
    config.add_pass("cosine_pass", lambda graph, rewriter: sine_to_cosine(graph, rewriter))
    config.pass_builder().insert_pass(0, "cosine_pass")
    assert sent(tenon.create_predictor(config)).run({"x": np.float32([0])})["y"].tolist() == [1]


def test_a_plugin_travels(home):
    shutil.copyfile(BUILT / "libmy_passes.so", "libmy_passes.so")
    shutil.copy(ROOT / "examples/plugin/pipeline.json", home)
    model = parse("g (float[2] x) => (y) { r = Relu(x) y = Mul(r, r) }")
    predictor = tenon.create_predictor(model, pipeline="pipeline.json")
    for arrived in (sent(predictor), travel(predictor, home)):
        assert ("squared_relu_fuse_pass", 1) in rewrites(arrived)
        assert arrived.run({"x": np.float32([-2, 3])})["y"].tolist() == [0, 9]


def test_what_cannot_travel_is_named(home, monkeypatch):
    lock = threading.Lock()
    config = tenon.Config(MODEL)
    config.add_pass("locked_pass", lambda graph, rewriter: lock.locked())
    predictor = tenon.create_predictor(config)
    for thing in (config, predictor):
        with pytest.raises(tenon.InvalidArgument, match="'locked_pass' cannot be pickled"):
            pickle.dumps(thing)
        assert type(copy.deepcopy(thing)) is type(thing)

    data = pickle.dumps(extended_config())
    monkeypatch.delattr(sys.modules[__name__], "sine_to_cosine")
    with pytest.raises(tenon.NotFound, match="'cosine_pass' needs code that this process lacks"):
        pickle.loads(data)

    data = pickle.dumps(tenon.Config(MODEL))
    monkeypatch.setattr(tenon._core, "version", "99.0")
    with pytest.raises(tenon.PreconditionNotMet, match="this is 99.0"):
        pickle.loads(data)


def test_a_model_from_a_pipe_cannot_travel():
    reader, writer = os.pipe()
    os.write(writer, parse("g (float[1] x) => (y) { y = Neg(x) }").SerializeToString())
    os.close(writer)
    predictor = tenon.create_predictor(f"/dev/fd/{reader}")
    os.close(reader)
    with pytest.raises(tenon.PreconditionNotMet, match="no regular file"):
        pickle.dumps(predictor)


def test_the_receiver_draws_nothing(home):
    arrived = travel(tenon.create_predictor(MODEL, passes=[]), home)
    drawing = tenon.create_predictor(MODEL, passes=["fc_fuse_pass"], debug=home / "drawings")
    shutil.rmtree(home)
    np.testing.assert_allclose(
        sent(drawing).run(IMAGE)["scores"], arrived.run(IMAGE)["scores"], atol=1e-6
    )
    assert not home.exists()


BATCHES = [{"x": normal(8, 64) * (index + 1)} for index in range(3)]
DENSE = parse("g (float[N,64] x) => (y) { y = MatMul(x, w) }", w=normal(64, 64))


def in_a_folder():
    os.mkdir("typical")
    for index, batch in enumerate(BATCHES):
        np.savez(f"typical/{index}", **batch)
    return "typical"


@pytest.mark.parametrize("data", [lambda: BATCHES, lambda: iter(BATCHES), in_a_folder])
def test_calibration_data_travels(home, data):
    predictor = tenon.create_predictor(DENSE, precision="int8", calibration=data())
    arrived = travel(predictor, home)
    assert [layer.precision for layer in arrived.report.layers] == ["int8"]
    np.testing.assert_array_equal(arrived.run(BATCHES[0])["y"], predictor.run(BATCHES[0])["y"])


def test_calibration_data_that_has_changed_is_refused():
    batches = copy.deepcopy(BATCHES)
    predictor = tenon.create_predictor(DENSE, precision="int8", calibration=batches)
    batches[1]["x"] *= 10
    with pytest.raises(tenon.PreconditionNotMet, match="calibration batch 1 has changed"):
        pickle.dumps(predictor)


def lookup_table(rows, value):
    table = np.full((rows, 1024), value, np.float32)
    return parse("g (int64[1] i) => (y) { y = Gather(t, i) }", t=table)


@pytest.mark.parametrize("rows", [1, 2100], ids=["small", "large"])
@pytest.mark.parametrize("change", ["deleted", "replaced", "overwritten"])
def test_a_changed_file_never_gives_another_model(home, rows, change):
    onnx.save(lookup_table(rows, 1), "m.onnx")
    predictor = tenon.create_predictor("m.onnx")
    if change != "overwritten":
        os.remove("m.onnx")
    if change != "deleted":
        onnx.save(lookup_table(rows, 2), "m.onnx")
    if change == "overwritten" and rows > 1:
        with pytest.raises(tenon.PreconditionNotMet, match="m.onnx' has changed since"):
            pickle.dumps(predictor)
        arrived = copy.deepcopy(predictor)
    else:
        arrived = sent(sent(predictor))
    assert (arrived.run({"i": np.int64([0])})["y"] == 1).all()
    assert os.listdir(home.parent / "scratch") == []


def test_a_model_of_many_large_files_travels_on(home, monkeypatch):
    monkeypatch.setattr("tenon._source_files._COPIED_BYTES", 0)
    weights = {f"w{index}": np.full(512, index, np.float32) for index in range(6)}
    model = parse(f"g (float[512] x) => (y) {{ y = Sum(x, {', '.join(weights)}) }}", **weights)
    onnx.save(model, "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    predictor = tenon.create_predictor("m.onnx")
    arrived = sent(predictor)
    assert (travel(arrived, home).run({"x": np.ones(512, np.float32)})["y"] == 16).all()
    with pytest.raises(tenon.PreconditionNotMet, match="cannot be read now"):
        pickle.dumps(predictor)


@pytest.mark.parametrize("duplicate", [sent, copy.copy, copy.deepcopy])
def test_a_config_keeps_its_edits_for_any_target(home, duplicate):
    shutil.copy(MODEL, "m.onnxtxt")
    config = tenon.Config("m.onnxtxt", shape={"image": ["n", 1, 2, 2]}, atol=0.5, data=IMAGE)
    config.update(
        edits=[{"insert": {"repeat": ["mish_fuse_pass"], "max": 3}, "after": "fc_fuse_pass"}],
        skip=["conv_bn_fuse_pass"],
    )
    builder = config.pass_builder()
    builder.delete_pass(1)
    builder.insert_pass(4, "dead_code_elimination_pass")
    builder.append_pass("graph_viz_pass")
    builder.set_option("graph_viz_pass", "format", "dot")
    builder.append_analysis_pass("op_stats_pass")
    other = duplicate(config)
    assert type(other) is tenon.Config and repr(other) == repr(config)
    assert other.pass_builder().get_all_deleted_passes() == {"conv_bn_fuse_pass"}
    for target in ("onnx", "tensorturbo", "cpu"):
        assert other.pipeline_json() == config.pipeline_json()
        other.target = target
        assert config.target != target
        config.target = target
        other = duplicate(other)


def test_a_pickled_config_names_its_files_from_anywhere(home):
    shutil.copy(MODEL, "m.onnxtxt")
    data = pickle.dumps(tenon.Config("m.onnxtxt", verify=True, judge="tenon", data=IMAGE))
    os.chdir("/")
    assert len(tenon.run_passes(pickle.loads(data)).report.verified.inputs) == 1


def test_a_pickled_config_still_names_the_place_of_a_fault():
    with pytest.raises(tenon.NotFound, match=r"settings: \$\.edits\[0\]\.delete"):
        tenon.optimize(sent(tenon.Config(MODEL, edits=[{"delete": "no_such_pass"}])))


def fields(thing):
    """All that Python can see of a record."""
    if isinstance(thing, list):
        return [fields(item) for item in thing]
    if type(thing).__module__ != "tenon._core":
        return thing
    names = [name for name in dir(thing) if name[0] != "_"]
    return repr(thing), {name: fields(getattr(thing, name)) for name in names}


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_records_pickle(protocol):
    settings = {"precision": "int8", "calibration": BATCHES, "max_error": 0.5}
    on_evaluator = tenon.create_predictor(parse("g (float[N,2,2] x) => (y) { y = Det(x) }"))
    for records in [
        [tenon.run_passes(MODEL, verify=True, judge="tenon").report],
        [tenon.run_passes(DENSE, **settings).report],
        tenon.explain(MODEL),
        tenon.check(MODEL, target="tensorturbo"),
        on_evaluator.fallbacks,
        on_evaluator.input_ports + on_evaluator.output_ports,
    ]:
        assert records
        assert fields(pickle.loads(pickle.dumps(records, protocol))) == fields(records)
        assert fields(copy.deepcopy(records)) == fields(records)


def test_errors_keep_their_class_category_and_hint():
    for kind in tenon.Error.__subclasses__():
        error = sent(kind("summary", "hint"))
        assert (type(error), error.category, error.hint) == (kind, kind.__name__, "hint")
    assert type("RayTaskError(NotFound)", (tenon.NotFound,), {})("").category == "NotFound"


def test_a_failed_verification_keeps_its_findings(home):
    config = extended_config()
    config.update(verify=True, judge="tenon")
    with pytest.raises(tenon.OutputsChanged) as caught:
        tenon.optimize(config)
    error = sent(caught.value)
    assert type(error) is tenon.OutputsChanged and error.category == "PreconditionNotMet"
    assert str(error) == str(caught.value)
    assert error.findings.judge == "tenon"
    assert fields(error.findings) == fields(caught.value.findings)
