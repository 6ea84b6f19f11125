"""`partition --compiler`, with shell commands for compilers, and running what it writes."""

import json
import math
import os
import shutil
import signal
import subprocess

import numpy as np
import onnx
import pytest
import tenon as module

from tests.python.small_models import normal, save
from tests.python.test_accelerators import chain
from tests.python.test_models import assert_close

OPERATORS = ["Add", "Clip", "Cos", "Erf", "Gelu", "HardSigmoid", "MatMul", "Mul", "Sin", "Tanh"]
X = {"x": normal(2, 4, seed=1)}


def has(op):
    """A shell test of whether the part has the operator, by how protobuf spells that field."""
    return f"grep -aqF '\"{chr(len(op))}{op}' {{}}"


def refusing(condition, words="no"):
    return f"echo >> runs; if {condition}; then echo '{words}' >&2; exit 1; fi; cp {{}} {{out}}"


def layers(tenon, *operators):
    """A product before each operator. The results of the nth operator are `value<n>`."""
    body = " ".join(
        f"product{n} = MatMul({f'value{n - 1}' if n else 'x'}, w{n}) value{n} = {op}(product{n})"
        for n, op in enumerate(operators)
    )
    weights = {f"w{n}": normal(4, 4, seed=n) / 2 for n in range(len(operators))}
    graph = f"g (float[2,4] x) => (float[2,4] value{len(operators) - 1}) {{ {body} }}"
    (tenon.folder / "chip.json").write_text(json.dumps(OPERATORS))
    return save(tenon.folder / "m.onnx", graph, **weights)


def partition(tenon, command, *flags, status=0):
    flags = ("--target", "chip.json", "-o", "parts", "--compiler", command, *flags)
    return tenon("partition", "m.onnx", *flags, status=status)


def compiled(tenon, ort, model, command, *flags):
    """The manifest, once its parts are seen to be right, and to be what the command was given."""
    partition(tenon, command, *flags)
    folder = tenon.folder / "parts"
    manifest = json.loads((folder / "manifest.json").read_text())
    for part in manifest["parts"]:
        part["model"] = onnx.load(folder / part["file"])
        if part["device"] != "host":
            assert (folder / part["compiled"]).read_bytes() == (folder / part["file"]).read_bytes()
    expected = ort(model, X)
    assert_close(chain(ort, manifest["parts"], X, expected), expected)
    assert_close(tenon.run("parts", X), expected)
    assert manifest["compiler"]["runs"] == len((tenon.folder / "runs").read_text())
    return manifest


def on_host(manifest):
    return [node["node"] for part in manifest["parts"] for node in part.get("why", [])]


def outcomes(manifest):
    return [(one["node"], one["outcome"]) for one in manifest["compiler"]["refusals"]]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_compiler_that_takes_all_runs_once(tenon, ort):
    manifest = compiled(tenon, ort, layers(tenon, "Sin", "Cos"), refusing("false"))
    assert manifest["compiler"] == {"runs": 1, "refusals": []}
    assert [part["compiled"] for part in manifest["parts"]] == ["part_0_chip.bin"]


@pytest.mark.parametrize("place", [0, 37, 63])
def test_a_silent_compiler_is_bisected(tenon, ort, place):
    model = layers(tenon, *["Erf" if n == place else "Sin" for n in range(64)])
    manifest = compiled(tenon, ort, model, refusing(has("Erf"), "error 17"), "--verify")
    assert on_host(manifest) == [f"value{place}"]
    assert manifest["compiler"]["refusals"] == [
        {"node": f"value{place}", "op": "Erf", "outcome": "host", "words": "error 17"}
    ]
    assert manifest["compiler"]["runs"] <= math.log2(128) + 6
    (why,) = [node for part in manifest["parts"] for node in part.get("why", [])]
    assert why["reason"] == "the compiler refuses it: error 17"


@pytest.mark.parametrize("words", ["cannot do value37", "Erf is not supported"])
def test_a_node_that_the_compiler_names_needs_no_search(tenon, ort, words):
    model = layers(tenon, *["Erf" if n == 37 else "Sin" for n in range(64)])
    manifest = compiled(tenon, ort, model, refusing(has("Erf"), words))
    assert on_host(manifest) == ["value37"]
    assert manifest["compiler"]["runs"] <= 5


def test_a_node_that_is_named_wrongly_stays_on_the_device(tenon, ort):
    model = layers(tenon, "Sin", "Erf", "Cos", "Tanh")
    manifest = compiled(tenon, ort, model, refusing(has("Erf"), "Cos value2 Tanh"))
    assert on_host(manifest) == ["value1"]


def test_nodes_of_one_form_are_legalised_together(tenon, ort):
    model = layers(tenon, *["HardSigmoid"] * 32)
    manifest = compiled(tenon, ort, model, refusing(has("HardSigmoid")), "--verify-each")
    assert [part["device"] for part in manifest["parts"]] == ["chip"]
    assert sorted(outcomes(manifest)) == sorted((f"value{n}", "legalized") for n in range(32))
    assert manifest["compiler"]["runs"] <= math.log2(64) + 6


def test_a_piece_of_a_legalised_node_may_be_refused_in_turn(tenon, ort):
    model = layers(tenon, "Sin", "HardSigmoid", "Sin")
    manifest = compiled(tenon, ort, model, refusing(f"{has('HardSigmoid')} || {has('Clip')}"))
    refused = [(one["op"], one["outcome"]) for one in manifest["compiler"]["refusals"]]
    assert refused == [("HardSigmoid", "legalized"), ("Clip", "host")]


def test_a_legalising_pass_that_is_skipped_stays_skipped(tenon, ort):
    model = layers(tenon, "Sin", "HardSigmoid", "Sin")
    flags = ("--skip", "elementwise_legalize_pass,decompose_legalize_pass")
    manifest = compiled(tenon, ort, model, refusing(has("HardSigmoid")), *flags)
    assert outcomes(manifest) == [("value1", "host")]


def test_one_refused_node_does_not_condemn_its_twins(tenon, ort):
    model = layers(tenon, *["Sin"] * 9)
    manifest = compiled(tenon, ort, model, refusing(f"{has('Sin')} && grep -aq value3 {{}}"))
    assert outcomes(manifest)[0] == ("value3", "host")
    assert len(on_host(manifest)) <= 2


def test_nodes_that_are_refused_only_together_are_cut_apart(tenon, ort):
    model = layers(tenon, "Sin", "Erf", "Sin", "Cos", "Sin")
    manifest = compiled(tenon, ort, model, refusing(f"{has('Erf')} && {has('Cos')}"))
    assert [part["device"] for part in manifest["parts"]] == ["chip", "chip"]
    assert outcomes(manifest) == [("value3", "cut")]


def test_a_crash_is_a_refusal(tenon, ort):
    model = layers(tenon, "Sin", "Erf", "Sin")
    manifest = compiled(tenon, ort, model, refusing(f"{has('Erf')} && kill -TERM $$"))
    (refusal,) = manifest["compiler"]["refusals"]
    assert refusal["words"] == "it dies of signal 15, and prints nothing"


def test_a_long_log_is_cut_to_its_faults_and_names_no_scratch_folder(tenon, ort):
    log = "{ seq 9000; echo Error in {}; seq 9000; }"
    manifest = compiled(tenon, ort, layers(tenon, "Sin", "Erf"), refusing(f"{has('Erf')} && {log}"))
    assert manifest["compiler"]["refusals"][0]["words"] == "Error in trial.onnx"


def test_a_model_of_one_refused_node_goes_to_the_host(tenon, ort):
    layers(tenon, "Erf")
    model = save(tenon.folder / "m.onnx", "g (float[2,4] x) => (float[2,4] y) { y = Erf(x) }")
    assert on_host(compiled(tenon, ort, model, refusing(has("Erf")))) == ["y"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("echo no licence; false {}", "(External) the compiler refuses everything"),
        ("./absent", "(Unavailable) the compiler cannot be started"),
        ("./chip.json", "(Unavailable) the compiler cannot be started"),
        (
            "true {} {out}",
            "(External) the compiler succeeds on part_0_chip.onnx, but makes no file",
        ),
        ("sleep 99 & wait # {}", "(ExecutionTimeout) the compiler did not finish part_0_chip.onnx"),
    ],
)
def test_a_broken_compiler_is_an_error_and_changes_nothing(tenon, command, message):
    layers(tenon, *["Sin", "Cos", "Erf", "Tanh"] * 8)
    partition(tenon, "cp {} {out}")
    before = contents(tenon.folder / "parts")
    result = partition(tenon, f"echo >> runs; {command}", "--compiler-timeout", 1, status=1)
    assert result.stderr.startswith(message)
    assert len((tenon.folder / "runs").read_text()) <= 6
    assert contents(tenon.folder / "parts") == before


@pytest.mark.parametrize("good_runs", [2, 4])
def test_a_compiler_that_breaks_halfway_is_not_taken_to_refuse_nodes(tenon, good_runs):
    layers(tenon, *["Sin", "Cos", "Tanh"] * 4, "Erf")
    full = f"[ $(wc -l < runs) -gt {good_runs} ] && echo disk full"
    message = partition(tenon, refusing(f"{full} || {has('Erf')}"), status=1).stderr
    assert message.startswith("(External) the compiler has stopped working")
    assert "disk full" in message
    assert not (tenon.folder / "parts").exists()


def test_a_command_that_would_not_compile_refuses_the_flag(tenon):
    tenon("opt", "m.onnx", "-o", "o.onnx", "--compiler", "true", status=2)


def test_the_compiler_ends_with_the_job(tenon):
    layers(tenon, "Sin")
    os.mkfifo(tenon.folder / "alive")
    line = [tenon.binary, "partition", "m.onnx", "--target", "chip.json", "-o", "parts"]
    command = "{ echo started; sleep 50; echo survived; } > alive & wait # {}"
    with (
        subprocess.Popen([*line, "--compiler", command], cwd=tenon.folder) as job,
        (tenon.folder / "alive").open() as alive,
    ):
        assert alive.readline() == "started\n"
        job.send_signal(signal.SIGTERM)
        assert alive.read() == ""


def test_ctrl_c_in_python_stops_the_compiler(tenon):
    model, pipe = layers(tenon, "Sin"), tenon.folder / "alive"
    os.mkfifo(pipe)
    command = f"{{ kill -INT $PPID; sleep 20; echo survived; }} > {pipe} & wait # {{}}"
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as alive:
        try:
            with pytest.raises(KeyboardInterrupt):
                module.partition(model, tenon.folder / "parts", target="tensorrt", compiler=command)
        finally:
            signal.signal(signal.SIGINT, earlier)
        os.set_blocking(alive.fileno(), True)
        assert alive.read() == ""
    assert not (tenon.folder / "parts").exists()


@pytest.mark.parametrize("command", ['test -d "$(dirname "{}")"', "(test -s {})", "test -s\n"])
def test_a_path_with_spaces_is_one_word(tenon, command):
    layers(tenon, "Sin")
    (scratch := tenon.folder / "my  files").mkdir()
    flags = ("--target", "chip.json", "-o", "parts", "--compiler", command)
    tenon("partition", "m.onnx", *flags, TMPDIR=str(scratch))


@pytest.mark.parametrize("command", ["cp {} {out}", "cp '{}' \"{out}\"", "sh -c 'cp {} {out}'"])
def test_a_name_reaches_no_shell(tenon, command):
    layers(tenon, "Sin")
    name = "a b$(touch made);'`touch made`"
    (tenon.folder / "chip.json").write_text(json.dumps({"name": name, "operators": OPERATORS}))
    partition(tenon, command)
    assert (tenon.folder / f"parts/part_0_{name}.bin").is_file()
    assert not (tenon.folder / "made").exists()


def test_only_an_earlier_runs_compiled_files_are_replaced(tenon):
    layers(tenon, "Sin")
    folder = tenon.folder / "parts"
    partition(tenon, "cp {} {out}")
    partition(tenon, "test -s")
    assert set(contents(folder)) == {"manifest.json", "part_0_chip.onnx"}
    (folder / "part_0_chip.bin").write_text("mine")
    assert partition(tenon, "cp {} {out}", status=1).stderr.startswith("(AlreadyExists)")
    assert (folder / "part_0_chip.bin").read_text() == "mine"


def test_python_compiles_and_runs_the_parts(tenon, ort):
    model = layers(tenon, "Sin", "Erf", "Cos")
    settings = {"target": tenon.folder / "chip.json", "compiler": f"! {has('Erf')}"}
    manifest = module.partition(model, tenon.folder / "parts", **settings)
    assert outcomes(manifest) == [("value1", "host")]
    shutil.move(tenon.folder / "parts", tenon.folder / "moved")
    for path in ("moved", "moved/manifest.json"):
        predictor = module.create_predictor(tenon.folder / path)
        assert_close(predictor.run(X), ort(model, X))
        assert [fallback.node for fallback in predictor.fallbacks] == ["value1"]


def test_written_parts_take_the_sources_inputs(tenon, ort):
    graph = """g (float[n,4] x, float[n,4] z, float[4] bias, float[1] unread)
        => (float[n,4] y, float[n,4] other, float[n,4] x) {
      a = MatMul(x, w)  b = Erf(a)  c = MatMul(b, w)  y = Add(c, bias)  other = Erf(z)
    }"""
    model = save(tenon.folder / "m.onnx", graph, w=normal(4, 4), bias=normal(4))
    (tenon.folder / "chip.json").write_text('["MatMul", "Add"]')
    tenon("partition", "m.onnx", "--target", "chip.json", "-o", "parts", "--external-data")
    inputs = {"x": normal(3, 4), "z": normal(5, 4), "unread": normal(1)}
    for feed in (inputs, inputs | {"bias": normal(4, seed=2)}):
        for flags in ((), ("--target", "cpu")):
            assert_close(tenon.run("parts/", feed, *flags), ort(model, feed))


def test_written_parts_run_on_the_simulated_device_and_keep_their_assumptions(tenon):
    graph = "g (float[1,2] x) => (float[1,2] y) { h = MatMul(x, w) y = Asin(h) }"
    save(tenon.folder / "m.onnx", graph, w=np.eye(2, dtype=np.float32) * 2)
    x = np.float32([[-0.25, 0.125]])
    np.savez(tenon.folder / "typical.npz", x=x)
    limits = [{"limit": "range", "min": -1, "max": 1}]
    chip = {"float_type": "float16", "operators": ["MatMul", {"names": ["Asin"], "limits": limits}]}
    (tenon.folder / "chip.json").write_text(json.dumps(chip))
    tenon("partition", "m.onnx", "--target=chip.json", "--calibration=typical.npz", "-o", "parts")
    (tenon.folder / "chip.json").unlink()
    assert (tenon.run("parts", {"x": x})["y"] == np.float16(np.arcsin(2 * x))).all()
    np.savez(tenon.folder / "wild.npz", x=3 * x)
    message = tenon("run", "parts", "--data", "wild.npz", status=1).stderr
    assert "'h' holds -1.5, but Asin 'y' needs it in [-1, 1]" in message


def test_a_manifest_may_leave_a_built_in_chips_float_type_unsaid(tenon):
    x, w = normal(99), normal(99, seed=1)
    save(tenon.folder / "m.onnx", "g (float[99] x) => (float[99] y) { y = Mul(x, w) }", w=w)
    manifest = tenon.json("partition", "m.onnx", "--target", "tensorturbo", "-o", "parts")
    del manifest["float_type"]
    (tenon.folder / "parts/manifest.json").write_text(json.dumps(manifest))
    assert (tenon.run("parts", {"x": x})["y"] == np.float16(x) * np.float16(w)).all()


def test_parts_are_not_held_to_a_built_in_profile_of_the_same_name(tenon, ort):
    graph = """g (float[2,4] x) => (int64[4] y) {
      r = ReduceMax<axes=[0], keepdims=0>(x)  a = ArgMax(r)  y = Tile(a, n)
    }"""
    model = save(tenon.folder / "m.onnx", graph, n=np.int64([4]))
    (tenon.folder / "tensorrt.json").write_text('["ArgMax", "ReduceMax", "Tile"]')
    tenon("partition", "m.onnx", "--target", "tensorrt.json", "-o", "parts")
    assert_close(tenon.run("parts", X), ort(model, X))


DETECTOR = """g (float[1,2,8,8] x) => (float[n,2,2,2] y, float[4] sums, float[m] kept) {
  c = Conv<pads=[1,1,1,1]>(x, w)  r = Relu(c)  p = Reshape(r, rows)  top = Slice(p, first, four)
  scores = ReduceMax<axes=[1], keepdims=0>(top)  keep = Greater(scores, half)
  found = NonZero(keep)  at = Squeeze(found, first)  b = Gather(boxes, at)  images = Sub(at, at)
  rois = RoiAlign<output_height=2, output_width=2, sampling_ratio=2>(r, b, images)
  count = Size(at)  none = Equal(count, zero)
  y = If(none) <then_branch = t () => (float[n,2,2,2] i) { i = Identity(rois) },
                else_branch = e () => (float[n,2,2,2] s) { s = Sigmoid(rois) }>
  picked = Gather(scores, at)  pairs = Div(at, two)
  added = ScatterElements<reduction="add">(scores, pairs, picked)
  sums, kept = Loop(count, , added) <body = l (int64 k, bool go, float[4] v)
    => (bool on, float[4] u, float o) { on = Identity(go) u = Mul(v, half) o = Gather(picked, k) }>
}"""


@pytest.mark.parametrize("target", ["tensorrt", "tensorrt_rtx", "migraphx"])
def test_a_detectors_parts_keep_its_opset_and_load(tenon, ort, target):
    ints = {"rows": [-1, 4], "first": [0], "four": [4], "zero": 0, "two": 2}
    boxes = np.float32([[0, 0, 4, 4], [1, 1, 6, 7], [2, 0, 5, 5], [0, 3, 7, 7]])
    constants = {"w": normal(2, 2, 3, 3), "half": np.float32(0.5), "boxes": boxes}
    constants |= {name: np.int64(numbers) for name, numbers in ints.items()}
    model = save(tenon.folder / "m.onnx", DETECTOR, **constants)
    parts = module.partition(model, tenon.folder / "parts", target=target)["parts"]
    for part in parts:
        part["model"] = onnx.load(tenon.folder / "parts" / part["file"])
        assert {one.domain: one.version for one in part["model"].opset_import}[""] == 17
    assert (len(parts) == 1) == (target == "tensorrt")
    for x, finds in ((normal(1, 2, 8, 8), True), (np.zeros((1, 2, 8, 8), np.float32), False)):
        expected = ort(model, {"x": x})
        assert (expected["y"].size > 0) == finds
        for actual in (chain(ort, parts, {"x": x}, expected), tenon.run("parts", {"x": x})):
            for name, array in expected.items():
                np.testing.assert_allclose(actual[name], array, atol=1e-5)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.update(version=2), "$.version"),
        (lambda m: m.update(parts=[]), "$.parts: the list is empty"),
        (lambda m: m["parts"].pop(0), "part_1_host.onnx reads 'product1', which is no input"),
        (lambda m: m["parts"].pop(), "the model returns 'value2', which is no input"),
        (lambda m: m["parts"][0].update(file="../m.onnx"), "lies in the folder of its manifest"),
        (lambda m: m["parts"][0].update(file="gone.onnx"), "gone.onnx"),
    ],
)
def test_a_faulty_manifest_is_refused(tenon, edit, message):
    layers(tenon, "Sin", "Atan", "Cos")
    manifest = tenon.json("partition", "m.onnx", "--target", "chip.json", "-o", "parts")
    edit(manifest)
    (tenon.folder / "parts/manifest.json").write_text(json.dumps(manifest))
    assert message in tenon("run", "parts", status=1).stderr


@pytest.mark.parametrize(
    ("opsets", "flags", "written"),
    [((9, 21), (), 17), ((9, 13), (), 13), ((19, 21), (), 19), ((9, 21), ("--opset", 9), 9)],
)
def test_a_part_keeps_the_sources_opset_unless_it_must_not(tenon, ort, opsets, flags, written):
    graph = "g (float[2,4] x) => (float[2,2] y) { a = MatMul(x, w) y = Slice(a, b, e, one, two) }"
    ints = {name: np.int64([n]) for name, n in {"b": 0, "e": 4, "one": 1, "two": 2}.items()}
    model = save(tenon.folder / "m.onnx", graph, w=normal(4, 4), **ints)
    chip = {"opset": dict(zip(("min", "max"), opsets, strict=True))}
    chip["operators"] = ["Concat", "MatMul", "Slice"]
    (tenon.folder / "chip.json").write_text(json.dumps(chip))
    tenon("partition", "m.onnx", "--target", "chip.json", "-o", "parts", *flags)
    tenon("opt", "m.onnx", "--target", "chip.json", "-o", "whole.onnx", *flags)
    for file in ("parts/part_0_chip.onnx", "whole.onnx"):
        part = onnx.load(tenon.folder / file)
        assert part.opset_import[0].version == written
        assert part.graph.node[-1].op_type == ("Concat" if written == 9 else "Slice")
        assert_close(ort(part, X), ort(model, X))
