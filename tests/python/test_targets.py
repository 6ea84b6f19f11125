"""A chip's maker brings a target, by examples/target or by a profile."""

import json
import shutil
from collections import Counter

import numpy as np
import onnx
import pytest

from tests.python.small_models import normal, save
from tests.python.test_plugins import BUILT, ROOT

FLAGS = ("--pipeline", "pipeline.json")
X = {"x": normal(2, 4, 9, 7)}


@pytest.fixture
def chip(tenon):
    """Three convolutions, of which the chip takes the two that are not dilated."""
    shutil.copy(ROOT / "examples/target/pipeline.json", tenon.folder)
    shutil.copyfile(BUILT.parent / "target/libnpu.so", tenon.folder / "libnpu.so")
    return save(
        tenon.folder / "m.onnx",
        """g (float[n, 4, h, w] x) => (float[n, 6, ?, ?] y) {
            a = Conv<group = 2, pads = [1, 0, 2, 1], strides = [2, 1]>(x, w1, b)
            r = Relu(a)
            c = Conv(r, w2)
            y = Conv<dilations = [2, 2]>(c, w3)
        }""",
        w1=normal(6, 2, 3, 2),
        b=normal(6),
        w2=normal(6, 6, 1, 1),
        w3=normal(6, 6, 2, 2),
    )


def operators(path):
    return Counter(f"{n.domain}.{n.op_type}".lstrip(".") for n in onnx.load(path).graph.node)


def after(table):
    rows = [line.split() for line in table.splitlines()]
    return {r[0]: int(r[2]) for r in rows if len(r) == 3 and r[2].isdigit() and r[2] != "0"}


def test_its_convolutions_run_on_its_backend(tenon, ort, chip):
    expected = ort(chip, X)["y"]
    np.testing.assert_allclose(tenon.run("m.onnx", X, *FLAGS)["y"], expected, 1e-4, 1e-4)
    result = tenon.json("bench", "m.onnx", "--data", "run_inputs.npz", "--runs", 1, *FLAGS)
    convolutions = [kernel["backend"] for kernel in result["kernels"] if "Conv" in kernel["op"]]
    assert Counter(convolutions) == {"npu": 2, "cpu": 1}


def test_it_runs_a_real_model(tenon, shared, chip):
    folder = shared / "models/onnx/ppocr_cls_paddle2onnx"
    results = tenon.run(folder / "model.onnx", folder / "inputs.npz", *FLAGS)
    for name, expected in np.load(folder / "expected.npz").items():
        np.testing.assert_allclose(results[name], expected, 1e-3, 1e-4)
    tenon("opt", folder / "model.onnx", "-o", "o.onnx", *FLAGS)
    source, written = operators(folder / "model.onnx"), operators(tenon.folder / "o.onnx")
    assert (written["npu.ConvAct"], written["Conv"]) == (source["Conv"], 0)


def test_its_operator_is_written_as_itself_and_reads_back(tenon, ort, chip):
    printed = tenon("opt", "m.onnx", "-o", "o.onnx", "--verify", *FLAGS).stdout
    assert "npu_conv_relu_pass took 1 convolutions\nnpu_conv_pass took 1 convolutions" in printed
    assert after(printed) == operators(tenon.folder / "o.onnx") == {"npu.ConvAct": 2, "Conv": 1}
    out = onnx.load(tenon.folder / "o.onnx")
    onnx.checker.check_model(out)
    assert not out.functions
    first = {a.name: onnx.helper.get_attribute_value(a) for a in out.graph.node[0].attribute}
    assert first == {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1], "relu": 1}
    np.testing.assert_allclose(tenon.run("o.onnx", X, *FLAGS)["y"], ort(chip, X)["y"], 1e-4, 1e-4)


def test_the_table_describes_a_file_that_spells_the_operator_out(tenon, chip):
    tenon("opt", "m.onnx", "-o", "o.onnx", *FLAGS)
    (tenon.folder / "chip.json").write_text('{"operators": ["Conv", "Relu"]}')
    printed = tenon("opt", "o.onnx", "-o", "p.onnx", *FLAGS, "--target", "chip.json").stdout
    assert after(printed) == operators(tenon.folder / "p.onnx")


def test_a_refusal_names_its_condition(tenon, chip):
    assert "plain_window" in tenon("explain", "m.onnx", "--node", "y", *FLAGS).stdout


def test_a_flag_selects_the_plugins_target(tenon, chip):
    (tenon.folder / "pipeline.json").write_text('{"plugins": ["./libnpu.so"]}')
    assert tenon.json("passes", "--target", "npu", *FLAGS)["passes"][-1] == "npu_conv_pass"
    assert "Did you mean 'npu'" in tenon("passes", "--target", "npuu", *FLAGS, status=1).stderr


def test_a_profile_takes_a_plugins_operator(tenon, chip):
    (tenon.folder / "chip.json").write_text('{"operators": ["npu.ConvAct", "ai.onnx.Conv"]}')
    edits = [{"insert": "npu_conv_relu_pass", "at": 0}]
    pipeline = {"plugins": ["./libnpu.so"], "target": "chip.json", "edits": edits}
    (tenon.folder / "pipeline.json").write_text(json.dumps(pipeline))
    tenon("opt", "m.onnx", "-o", "o.onnx", "--verify", *FLAGS)
    assert operators(tenon.folder / "o.onnx") == {"npu.ConvAct": 1, "Conv": 2}


@pytest.mark.parametrize("plugins", [[], ["./libnpu.so"]])
def test_a_rule_emits_an_operator_that_the_profile_lists(tenon, chip, plugins):
    graph = "g (float[1,4,3,3] x) => (float[1,6,3,3] y) { c = Conv(x, w) y = Relu(c) }"
    save(tenon.folder / "m.onnx", graph, w=normal(6, 4, 1, 1))
    (tenon.folder / "chip.json").write_text('{"operators": ["npu.ConvAct"]}')
    rule = {
        "name": "my_pass",
        "match": "(x, w) => (y) { c = Conv(x, w) y = Relu(c) }",
        "replace": "(x, w) => (y) { y = npu.ConvAct<relu = 1>(x, w) }",
    }
    edits = [{"insert": "my_pass", "at": 0}]
    pipeline = {"plugins": plugins, "target": "chip.json", "rules": [rule], "edits": edits}
    (tenon.folder / "pipeline.json").write_text(json.dumps(pipeline))
    tenon("opt", "m.onnx", "-o", "o.onnx", *FLAGS)
    assert operators(tenon.folder / "o.onnx") == {"npu.ConvAct": 1}


def test_a_profiles_list_has_the_fusions_for_its_operators(tenon):
    save(
        tenon.folder / "m.onnx",
        """g (float[2, 4] x) => (float[2, 3] y)
            <float zero = {0}, float three = {3}, float six = {6}> {
            m = MatMul(x, w)  a = Add(m, b)
            s = Add(a, three)  c = Clip(s, zero, six)  p = Mul(a, c)  y = Div(p, six)
        }""",
        w=normal(4, 3),
        b=normal(3),
    )
    (tenon.folder / "chip.json").write_text('{"operators": ["Gemm", "HardSwish"]}')
    tenon("opt", "m.onnx", "-o", "o.onnx", "--target", "chip.json", "--verify")
    assert operators(tenon.folder / "o.onnx") == {"Gemm": 1, "HardSwish": 1}


@pytest.mark.parametrize(
    ("pipeline", "said"),
    [
        ({"edits": [{"insert": "op_stats_pass", "at": 0}]}, '"append_analysis"'),
        ({"target": "channels"}, "The choices are: onnx, reference, cpu, cuda"),
    ],
)
def test_a_wrong_name_gets_a_useful_hint(tenon, pipeline, said):
    (tenon.folder / "pipeline.json").write_text(json.dumps(pipeline))
    assert said in tenon("passes", *FLAGS, status=1).stderr
