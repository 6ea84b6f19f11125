"""`check`, `partition`, `opt` and `run` for a profile, with onnxruntime and NumPy as oracles."""

import json
import re
from pathlib import Path

import jsonschema
import numpy as np
import onnx
import pytest

from benchmarks.accelerator_error import shape_flags
from benchmarks.zoo import NAMES, zoo_model
from tests.python.small_models import normal, save
from tests.python.test_models import TOLERANCES, assert_close, files

ROOT = Path(__file__).resolve().parents[2]
TURBO = ("--target", "tensorturbo")
HEAVY = {"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "LSTM", "GRU", "RNN"}
QUANTISED = ("cinecla_qdq", "minifas_dynamic_int8")
# The IR version of the ONNX release that brought each opset.
IR_VERSIONS = {9: 4, 10: 5, 11: 6, 12: 7, 13: 7, 14: 7, 15: 8, 16: 8, 17: 8, 18: 8}

CLASSIFIER = """g (float[1,2,12,12] x) => (float[1,4] y) {
  c = Conv(x, w)
  r = Relu(c)
  n = LRN<size=3>(r)
  f = Flatten(n)
  y = MatMul(f, m)
}"""


def classifier(tenon, kernel=3):
    weights = {"w": normal(3, 2, kernel, kernel), "m": normal(3 * (13 - kernel) ** 2, 4)}
    return save(tenon.folder / "m.onnx", CLASSIFIER, **weights)


def write_profile(tenon, profile):
    (tenon.folder / "chip.json").write_text(json.dumps(profile))
    return "--target", "chip.json"


def partition(tenon, model, *flags):
    """The manifest's parts, each with its model, once all that holds of any part is checked."""
    tenon("partition", model, "-o", "parts", *flags)
    parts = json.loads((tenon.folder / "parts/manifest.json").read_text())["parts"]
    target = flags[flags.index("--target") + 1]
    for part in parts:
        path = tenon.folder / "parts" / part["file"]
        onnx.checker.check_model(path, full_check=True)
        written = part["model"] = onnx.load(path)
        part["ops"] = [node.op_type for node in written.graph.node]
        assert [output.name for output in written.graph.output] == part["outputs"]
        if part["device"] != "host":
            tenon("check", path, "--target", target)
            (opset,) = written.opset_import
            assert (opset.domain, len(written.functions)) == ("", 0)
            assert written.ir_version == IR_VERSIONS[opset.version]
            read = {name for node in written.graph.node for name in node.input}
            assert {assumed["tensor"] for assumed in part["assumes"]} <= read
    return parts


def chain(ort, parts, inputs, outputs):
    values = dict(inputs)
    for part in parts:
        values |= ort(part["model"], {name: values[name] for name in part["inputs"]})
    return {name: values[name] for name in outputs}


def assert_splits_right(tenon, ort, model, inputs, *flags):
    expected = ort(model, inputs)
    np.savez(tenon.folder / "in.npz", **inputs)
    parts = partition(tenon, "m.onnx", *flags, "--verify", "--data", "in.npz")
    assert_close(chain(ort, parts, inputs, expected), expected, 1e-5)
    assert_close(tenon.run("m.onnx", inputs, *flags), expected, 1e-2)
    return parts


def test_check_judges_each_node_and_names_the_legalising_pass(tenon):
    classifier(tenon, kernel=11)
    nodes = tenon.json("check", "m.onnx", *TURBO, status=3)["nodes"]
    refused = {node["op"]: node for node in nodes if node["verdict"] == "unsupported"}
    assert [node["name"] for node in nodes] == ["c", "r", "n", "f", "y"]
    assert set(refused) == {"Conv", "LRN"}
    assert refused["Conv"]["reason"] == "its kernel size is 11, and must be at most 9"
    text = tenon("check", "m.onnx", *TURBO, status=3).stdout
    assert text.startswith("tensorturbo: 3 supported, 0 conditional, 2 unsupported")
    for node in refused.values():
        (legalizer,) = node["mends"]
        assert f"may be legalized by {legalizer}" in text
        tenon("opt", "m.onnx", "-o", "o.onnx", *TURBO, "--skip", legalizer, status=3)


@pytest.mark.parametrize("target", ["tensorrt", "migraphx", "onnx", "reference", "cpu", "cuda"])
def test_check_takes_every_target(tenon, target):
    save(tenon.folder / "m.onnx", "g (float[2] x) => (float[2] y) { r = Relu(x) y = my.Odd(r) }")
    result = tenon.json("check", "m.onnx", "--target", target, status=0 if target == "onnx" else 3)
    odd = "supported" if target == "onnx" else "unsupported"
    assert [node["verdict"] for node in result["nodes"]] == ["supported", odd]


def test_check_says_what_an_opset_cannot_hold(tenon):
    graph = "g (float[2] x) => (float[2] y, float[1,1] d) { y = HardSwish(x) d = Det(m) }"
    save(tenon.folder / "m.onnx", graph, m=normal(1, 1, 2, 2))
    nodes = tenon.json("check", "m.onnx", "--opset", 9, status=3)["nodes"]
    assert [node["verdict"] for node in nodes] == ["supported", "unsupported"]


def test_the_report_pass_judges_the_graph_where_it_stands(tenon):
    classifier(tenon)
    stages = tenon.json("passes")["analysis_passes"]
    pipeline = {"analysis_passes": [*stages[:2], "target_check_pass", *stages[2:]]}
    pipeline["edits"] = [{"append_analysis": "target_check_pass"}]
    (tenon.folder / "p.json").write_text(json.dumps(pipeline))
    text = tenon("opt", "m.onnx", "-o", "o.onnx", *TURBO, "--pipeline", "p.json").stdout
    assert re.findall(r"(\d+) unsupported", text) == ["1", "0"]


@pytest.mark.parametrize("command", [["check"], ["partition", "-o", "parts", "--no-passes"]])
def test_a_limit_on_a_dynamic_size_asks_for_the_shape(tenon, command):
    graph = "g (float[b,n] x) => (float[b,1] y) { y = ReduceMean<axes=[1]>(x) }"
    save(tenon.folder / "m.onnx", graph)
    message = tenon(*command, "m.onnx", *TURBO, status=1).stderr
    assert message.startswith("(InvalidArgument)")
    assert "--shape x=b,n" in message
    tenon(*command, "m.onnx", *TURBO, "--shape", "x=b,100")


def test_a_profile_lies_beside_its_pipeline_as_windows_saves_it(tenon):
    classifier(tenon)
    folder = tenon.folder / "芯片 a"
    folder.mkdir()
    (folder / "my chip.json").write_bytes(b'\xef\xbb\xbf["Conv", // Only.\r\n "Relu"]\r\n')
    (folder / "p.json").write_text('{"target": "my chip.json"}')
    result = tenon.json("check", "m.onnx", "--pipeline", folder / "p.json", status=3)
    assert result["target"] == "my chip"
    assert [node["verdict"] == "supported" for node in result["nodes"]] == [1, 1, 0, 0, 0]


def test_the_schema_and_the_reader_agree(tenon):
    schema = json.loads((ROOT / "docs/profile.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    for path in (ROOT / "formats/profile/builtin").glob("*.json"):
        validator.validate(json.loads(re.sub(r"^\s*//.*", "", path.read_text(), flags=re.M)))
    (example,) = re.findall(
        r"```jsonc\n(.*?)```", (ROOT / "docs/accelerators.md").read_text(), re.S
    )
    good = [
        ["Conv"],
        {"extends": "migraphx"},
        {"opset": 11, "operators": []},
        json.loads(re.sub("//.*", "", example)),
    ]
    limits = [{"limit": "kernel"}, {"limit": "x"}, {"limit": "last_axis", "max": 1}, {"max": 1}]
    bad = [[{"names": ["Conv"], "limits": [limit]}] for limit in limits]
    bad += [{}, [3], {"version": 2, "operators": []}, {"types": ["float"], "operators": []}]
    for profile in good + bad:
        assert validator.is_valid(profile) == (profile in good), profile
        tenon("passes", "--all", *write_profile(tenon, profile), status=int(profile in bad))


def test_a_refused_node_splits_the_model_and_the_picture_says_why(tenon, ort):
    model = classifier(tenon)
    flags = (*TURBO, "--passes", "accelerator_partition_pass")
    parts = assert_splits_right(tenon, ort, model, {"x": normal(1, 2, 12, 12)}, *flags)
    assert [part["device"] for part in parts] == ["tensorturbo", "host", "tensorturbo"]
    assert parts[0]["model"].opset_import[0].version == 17
    assert parts[1]["why"][0]["reason"] == "tensorturbo has no operator LRN"
    tenon("viz", "m.onnx", "-o", "m.dot", *flags)
    picture = (tenon.folder / "m.dot").read_text()
    assert "part 1, on host: tensorturbo has no operator LRN" in picture
    assert len(set(re.findall(r'part \d, on .*fillcolor="(#\w+)"', picture))) == 3


def test_an_earlier_run_leaves_no_parts_and_a_failed_one_changes_nothing(tenon):
    classifier(tenon)
    folder = tenon.folder / "parts"
    assert len(partition(tenon, "m.onnx", *TURBO, "--host", "r")) == 3
    (folder / "part_notes.txt").write_text("mine")
    tenon("partition", "m.onnx", "-o", "parts/", *TURBO)
    kept = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert set(kept) == {"manifest.json", "part_0_tensorturbo.onnx", "part_notes.txt"}
    rule = {"name": "wrong", "match": "(x) => (y) { y = Relu(x) }"}
    rule["replace"] = "(x) => (y) { y = Neg(x) }"
    (tenon.folder / "p.json").write_text(json.dumps({"rules": [rule], "passes": ["wrong"]}))
    tenon("partition", "m.onnx", "-o", folder, *TURBO, "--pipeline", "p.json", "--verify", status=3)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == kept
    assert "--target" in tenon("partition", "m.onnx", "-o", folder, status=1).stderr


@pytest.mark.parametrize("operators", [["MatMul", "Identity"], ["MatMul"], []])
def test_outputs_may_be_inputs_constants_and_duplicates(tenon, ort, operators):
    graph = """g (float[2,2] x, float[2] unused) => (float[2,2] a, float[2,2] b, float[2,2] x,
                                                     float[2,2] same, float[2,2] k) {
      a = MatMul(x, w)  b = Identity(a)  same = Identity(x)  k = Neg(w)
    }"""
    model = save(tenon.folder / "m.onnx", graph, w=normal(2, 2))
    inputs = {"x": normal(2, 2, seed=1), "unused": normal(2)}
    parts = assert_splits_right(tenon, ort, model, inputs, *write_profile(tenon, operators))
    assert {name for part in parts for name in part["outputs"]} == {"a", "b", "x", "same", "k"}
    assert {op for part in parts if part["device"] == "chip" for op in part["ops"]} == {*operators}


def test_a_part_is_cut_where_its_operators_share_no_opset(tenon, ort):
    graph = """g (float[1,1,2,2] x) => (float[1,1,4,4] y) {
      u = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , s)
      y = Round(u)
    }"""
    model = save(tenon.folder / "m.onnx", graph, s=np.float32([1, 1, 2, 2]))
    flags = (*write_profile(tenon, ["Upsample", "Round"]), "--no-passes")
    parts = assert_splits_right(tenon, ort, model, {"x": normal(1, 1, 2, 2) * 9}, *flags)
    assert [part["ops"] for part in parts] == [["Upsample"], ["Round"]]
    tenon("opt", "m.onnx", "-o", "o.onnx", *flags, status=3)


CONTROL = {
    "If": """m = If(flag) <then_branch = t () => (float[2,4] p) { p = MatMul(a, w) },
                          else_branch = e () => (float[2,4] q) { q = Sub(a, x) }>""",
    "Loop": """m = Loop(trips, , a) <body = b (int64 i, bool c, float[2,4] v)
                 => (bool d, float[2,4] z) { d = Identity(c) s = Add(v, x) z = Tanh(s) }>""",
}


@pytest.mark.parametrize("op", CONTROL)
@pytest.mark.parametrize("flag", [False, True])
def test_a_model_splits_around_its_control_flow(tenon, ort, op, flag):
    graph = f"""g (float[2,4] x, bool flag, int64 trips) => (float[2,4] y) {{
      a = MatMul(x, w)  {CONTROL[op]}  n = MatMul(m, w)  y = Add(n, a)
    }}"""
    model = save(tenon.folder / "m.onnx", graph, w=normal(4, 4))
    inputs = {"x": normal(2, 4, seed=1), "flag": np.array(flag), "trips": np.array(3 * flag)}
    parts = assert_splits_right(tenon, ort, model, inputs, *TURBO)
    assert [part["device"] for part in parts] == ["tensorturbo", "host", "tensorturbo"]
    assert parts[1]["ops"] == [op]
    assert len(assert_splits_right(tenon, ort, model, inputs, "--target", "tensorrt")) == 1


def test_no_border_crosses_a_tensor_of_unknown_rank(tenon, ort):
    graph = """g (float[2,2] x, int64[n] s) => (float[2,2] y) {
      a = MatMul(x, x)  r = Reshape(a, s)  t = Tan(r)  b = Reshape(t, two)  y = MatMul(b, x)
    }"""
    model = save(tenon.folder / "m.onnx", graph, two=np.int64([2, 2]))
    inputs = {"x": normal(2, 2), "s": np.int64([1, 4, 1])}
    parts = assert_splits_right(tenon, ort, model, inputs, *TURBO, "--no-passes")
    assert [part["ops"] for part in parts] == [
        ["MatMul"],
        ["Reshape", "Tan", "Reshape"],
        ["MatMul"],
    ]


def test_opt_writes_the_whole_model_or_says_what_is_in_the_way(tenon, ort):
    model = classifier(tenon)
    result = tenon("opt", "m.onnx", "-o", "o.onnx", *TURBO, "--no-passes", status=3)
    assert "LRN 'n' is in the way" in result.stderr
    assert not (tenon.folder / "o.onnx").exists()
    tenon("opt", "m.onnx", "-o", "o.onnx", *TURBO, "--verify")
    tenon("check", "o.onnx", *TURBO)
    written, inputs = onnx.load(tenon.folder / "o.onnx"), {"x": normal(1, 2, 12, 12)}
    assert (written.ir_version, written.opset_import[0].version) == (8, 17)
    assert_close(ort(written, inputs), ort(model, inputs))


def test_an_observed_range_is_listed_and_its_breach_is_trapped(tenon):
    graph = "g (float[1,2] x) => (float[1,2] y) { h = MatMul(x, w) y = Asin(h) }"
    save(tenon.folder / "m.onnx", graph, w=np.eye(2, dtype=np.float32) * 2)
    np.savez(tenon.folder / "typical.npz", x=np.float32([[-0.25, 0.125]]))
    assert [part["assumes"] for part in partition(tenon, "m.onnx", *TURBO)] == [[], []]
    flags = (*TURBO, "--calibration", "typical.npz")
    (part,) = partition(tenon, "m.onnx", *flags)
    assert part["assumes"] == [
        {"tensor": "h", "node": "y", "op": "Asin", "range": [-1, 1], "observed": [-0.5, 0.25]}
    ]
    assert_close(
        tenon.run("m.onnx", {"x": np.float32([[0.5, 0]])}, *flags),
        {"y": np.float32([[np.pi / 2, 0]])},
    )
    np.savez(tenon.folder / "wild.npz", x=np.float32([[0, -0.75]]))
    message = tenon("run", "m.onnx", "--data", "wild.npz", *flags, status=1).stderr
    assert (
        "Asin 'y': trapped on tensorturbo (simulated): 'h' holds -1.5, outside [-1, 1]" in message
    )


def test_the_simulated_device_rounds_and_overflows_as_float16_does(tenon):
    graph = "g (float[99] x) => (float[99] y) { a = Mul(x, w) y = Sub(a, x) }"
    x, w = normal(99), normal(99, seed=1)
    save(tenon.folder / "m.onnx", graph, w=w)
    halves = np.float16(x) * np.float16(w) - np.float16(x)
    np.testing.assert_array_equal(tenon.run("m.onnx", {"x": x}, *TURBO)["y"], halves)
    on_host = tenon.run("m.onnx", {"x": x}, *TURBO, "--host", "a,y")["y"]
    np.testing.assert_array_equal(on_host, x * w - x)

    run = ("run", "m.onnx", "--data", "run_inputs.npz", *TURBO)
    assert "simulated" in tenon(*run).stdout
    error = tenon.json(*run, "--verify")["verify"]["max_error"]
    assert error == pytest.approx(np.abs(halves - (x * w - x)).max(), rel=1e-3)
    np.savez(tenon.folder / "run_inputs.npz", x=np.full(99, 60000, np.float32))
    assert re.search(r"Mul 'a': .* 'a' holds .* overflows float16", tenon(*run, status=1).stderr)
    wary = tenon.json(*run, "--calibration", "run_inputs.npz", "--verify")
    assert [fallback["node"] for fallback in wary["fallbacks"]] == ["a", "y"]
    assert "simulated" in tenon("bench", "m.onnx", *TURBO, status=1).stderr


LENGTHS = {
    "clipped": "n = ReduceL2<axes=[1]>(a) c = Clip(n, e) d = Expand(c, shape)",
    "added": "n = ReduceL2<axes=[1]>(a) d = Add(n, e)",
    "bounded_square": "q = Mul(a, a) s = ReduceSum(q, one) g = Max(s, e) d = Sqrt(g)",
    "added_square": "q = Mul(a, a) s = ReduceSum(q, one) g = Add(s, e) d = Sqrt(g)",
}


@pytest.mark.parametrize("form", LENGTHS)
def test_a_line_of_zeros_keeps_the_epsilon_that_float16_lacks(tenon, ort, form):
    graph = f"""g (float[2,4] x) => (float[2,4] y) {{
      a = MatMul(x, w)  {LENGTHS[form]}  y = Div(a, d)
    }}"""
    constants = {"e": np.array(1e-16, np.float32), "one": np.int64([1]), "shape": np.int64([2, 4])}
    model = save(tenon.folder / "m.onnx", graph, w=normal(4, 4), **constants)
    inputs = {"x": np.float32([[0] * 4, [500] * 4])}
    parts = assert_splits_right(tenon, ort, model, inputs, *TURBO)
    assert [part["device"] for part in parts] == ["tensorturbo"]


def test_a_variance_beyond_float16_is_folded_away(tenon, ort):
    graph = "g (float[1,2,3] x) => (float[1,2,3] y) { y = BatchNormalization(x, w, w, w, v) }"
    model = save(tenon.folder / "m.onnx", graph, w=normal(2), v=np.float32([1e6, 1]))
    parts = assert_splits_right(tenon, ort, model, {"x": normal(1, 2, 3)}, *TURBO)
    assert [part["device"] for part in parts] == ["tensorturbo"]


def test_a_kernel_is_cut_into_the_sizes_that_a_profile_lists(tenon, ort):
    graph = "g (float[1,1,9,9] x) => (float[1,1,5,1] y) { y = Conv<dilations=[1,2]>(x, w) }"
    model = save(tenon.folder / "m.onnx", graph, w=normal(1, 1, 5, 5))
    limits = [{"limit": "kernel", "among": [1, 3]}, {"limit": "dilation", "among": [1, 4]}]
    flags = write_profile(tenon, ["Add", "Slice", {"names": ["Conv"], "limits": limits}])
    parts = assert_splits_right(tenon, ort, model, {"x": normal(1, 1, 9, 9)}, *flags)
    assert [part["device"] for part in parts] == ["chip"]


@pytest.mark.parametrize(("top", "verdict"), [(0.999, "supported"), (0.9999, "conditional")])
def test_a_value_may_not_round_to_the_open_end_of_a_range(tenon, top, verdict):
    graph = "g (float[2] x) => (float[2] y) { c = Clip(x, low, top) y = Atanh(c) }"
    save(tenon.folder / "m.onnx", graph, low=np.array(0, np.float32), top=np.array(top, np.float32))
    assert tenon.json("check", "m.onnx", *TURBO)["nodes"][1]["verdict"] == verdict
    assert np.isfinite(tenon.run("m.onnx", {"x": np.float32([0, 2])}, *TURBO)["y"]).all()


def split_real_model(tenon, ort, folder, tolerance=1e-2):
    model, inputs, expected = files(folder)
    flags = (*TURBO, "--calibration", inputs, *shape_flags(inputs))
    parts = partition(tenon, model, *flags)
    assert_close(chain(ort, parts, np.load(inputs), expected), expected, tolerance)
    if folder.name == "basic_pitch":
        # It takes the logarithm of powers that are too small for float16.
        assert_close(tenon.run(model, inputs, *flags), expected, 1e-1)
        blind = (model, *TURBO, *shape_flags(inputs), "--data", inputs)
        assert "trapped" in tenon("run", *blind, status=1).stderr
        tenon("partition", *blind, "-o", "blind", "--verify", status=3)
    else:
        assert_close(tenon.run(model, inputs, *flags, "--verify"), expected, max(tolerance, 2e-2))
    return parts


def large_but(quick, names):
    return [n if n in quick else pytest.param(n, marks=pytest.mark.large) for n in names]


@pytest.mark.parametrize("name", large_but({"crnn"}, NAMES))
def test_a_zoo_model_is_one_part_and_traps_nothing(tenon, ort, name):
    parts = split_real_model(tenon, ort, zoo_model(name))
    assert [part["device"] for part in parts] == ["tensorturbo"]


@pytest.mark.parametrize("name", large_but({"cinecla_qdq", "silero_vad_16k"}, TOLERANCES))
def test_a_public_model_leaves_no_product_on_the_host(tenon, ort, shared, name):
    parts = split_real_model(tenon, ort, shared / "models/onnx" / name, max(TOLERANCES[name], 1e-2))
    on_host = {op for part in parts if part["device"] == "host" for op in part["ops"]}
    assert name in (*QUANTISED, "basic_pitch") or not on_host & HEAVY
