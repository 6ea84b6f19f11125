"""`tenon test`: a folder of models and pipelines against stored graphs."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.python.caffe_files import layer, write_net
from tests.python.paddle_files import operator, program, record, variable
from tests.python.small_models import normal, save

LAYER = "g (float[2,4] x) => (float[2,4] y) { i = Identity(x) y = MatMul(i, w) }"


@pytest.fixture
def cases(tmp_path):
    folder = tmp_path / "cases"
    folder.mkdir()
    save(folder / "层 a.onnx", LAYER, w=normal(4, 4))
    return folder


def statuses(tenon, *flags, status=0):
    result = tenon.json("test", "cases", *flags, status=status)
    return {case["name"]: case["status"] for case in result["cases"]}


def test_a_graph_is_missing_then_stored_then_matched(tenon, cases):
    assert statuses(tenon, status=3) == {"层 a.onnx": "missing"}
    assert not (cases / "层 a.golden").exists()
    assert statuses(tenon, "--update") == {"层 a.onnx": "updated"}
    assert statuses(tenon) == statuses(tenon, "--update") == {"层 a.onnx": "passed"}
    stored = (cases / "层 a.golden").read_text()
    assert stored.startswith("# tenon golden graph, format 2\n")
    assert "MatMul" in stored and "Identity" not in stored


def test_another_pipeline_or_weight_shows_as_a_diff(tenon, cases):
    tenon("test", "cases", "--update")
    (cases / "pipeline.json").write_text('{"passes": []}')
    assert "+   i: float32[2, 4] = Identity(x)" in tenon("test", "cases", status=3).stdout
    (cases / "pipeline.json").unlink()
    save(cases / "层 a.onnx", LAYER, w=normal(4, 4, seed=1))
    assert "+   const w = float32[4, 4] hash" in tenon("test", "cases", status=3).stdout


def test_cases_are_chosen_by_name_folder_or_pattern(tenon, cases):
    (cases / "sub").mkdir()
    for name in ("a.onnx", "data.onnx", "sub/b.onnx"):
        shutil.copy(cases / "层 a.onnx", cases / name)
    assert statuses(tenon, "--update", "--case", "a") == {"a.onnx": "updated"}
    chosen = statuses(tenon, "--case", "sub", "--case", "d*", status=3)
    assert chosen == {"data.onnx": "missing", "sub/b.onnx": "missing"}
    assert "no case fits 'c'" in tenon("test", "cases", "--case", "c", status=1).stderr


def test_junit_holds_each_case_and_its_diff(tenon, cases):
    shutil.copy(cases / "层 a.onnx", cases / "<&>.onnx")
    tenon("test", "cases", "--update")
    (cases / "<&>.json").write_text('{"passes": []}')
    (cases / "broken.onnx").write_text("?")
    tenon("test", "cases", "--junit", "r.xml", status=1)
    (suite,) = ElementTree.parse(tenon.folder / "r.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    faults = {case.get("name"): [fault.tag for fault in case] for case in suite}
    assert faults == {"<&>.onnx": ["failure"], "broken.onnx": ["error"], "层 a.onnx": []}
    assert suite[0][0].get("message") == "1 line removed and 2 added. Operators: +1 Identity."
    assert "\n  5 +   i: float32[2, 4] = Identity(x)" in suite[0][0].text
    refusal = tenon("test", "cases", "--junit", "cases/broken.onnx", status=1).stderr
    assert "would overwrite" in refusal


def test_each_model_takes_the_nearest_pipeline(tenon, cases):
    (cases / "pipeline.json").write_text('{"passes": []}')
    (cases / "层 a.json").write_text("{}")
    for name in ("inherits", "own"):
        (cases / name).mkdir()
        save(cases / name / "model.onnx", LAYER, w=normal(4, 4))
    (cases / "own/pipeline.json").write_text("{}")
    (cases / "text.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["": 17]> ' + LAYER.replace("x)", "x, float[4,4] w)", 1)
    )
    tenon("test", "cases", "--update")
    kept = {
        str(path.relative_to(cases)): "Identity" in path.read_text()
        for path in cases.rglob("*.golden")
    }
    assert kept == {
        "层 a.golden": False,
        "inherits/model.golden": True,
        "own/model.golden": False,
        "text.golden": True,
    }


def test_windows_line_ends_pass_and_a_later_format_is_refused(tenon, cases):
    tenon("test", "cases", "--update")
    golden = cases / "层 a.golden"
    stored = golden.read_bytes()
    golden.write_bytes(b"\xef\xbb\xbf" + stored.replace(b"\n", b"\r\n"))
    tenon("test", "cases")
    golden.write_bytes(stored.replace(b"format 2", b"format 3"))
    assert "format 3" in tenon("test", "cases", status=1).stderr


def test_a_broken_case_does_not_stop_the_others(tenon, cases):
    (cases / "broken.onnx").write_text("not a model")
    assert statuses(tenon, "--update", status=1) == {"broken.onnx": "error", "层 a.onnx": "updated"}


def test_no_cases_is_an_error(tenon, tmp_path):
    (tmp_path / "empty").mkdir()
    for folder in ("empty", "absent"):
        assert "(NotFound)" in tenon("test", folder, status=1).stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [(np.float32(1000001), np.float32(1000004)), (np.float64(0.1), np.nextafter(0.1, 1))],
)
def test_the_last_digit_of_a_constant_counts(tenon, cases, before, after):
    kind = "float" if before.dtype == np.float32 else "double"
    graph = f"g ({kind}[2] x) => ({kind}[2] y) {{ y = Add(x, k) }}"
    save(cases / "sum.onnx", graph, k=before)
    tenon("test", "cases", "--update")
    save(cases / "sum.onnx", graph, k=after)
    assert statuses(tenon, status=3)["sum.onnx"] == "differs"


@pytest.fixture
def old_cases(tmp_path):
    """Stored by tenon 0.3.0."""
    return shutil.copytree(Path(__file__).parent / "goldens_format_1", tmp_path / "cases")


def test_format_1_is_still_read(tenon, old_cases):
    assert set(statuses(tenon).values()) == {"passed"}
    assert "format 1" in tenon("test", "cases").stdout
    model = old_cases / "arithmetic.onnxtxt"
    model.write_text(model.read_text().replace("9.5", "9.25"))
    assert statuses(tenon, status=3) == {"arithmetic.onnxtxt": "differs", "call.onnxtxt": "passed"}
    assert set(statuses(tenon, "--update").values()) == {"updated"}
    assert "format 1" not in tenon("test", "cases").stdout


@pytest.mark.parametrize(("old", "new"), [("Mul(a, a)", "Add(a, a)"), ('"": 17', '"": 18')])
def test_the_body_of_a_function_and_the_opset_count(tenon, old_cases, old, new):
    tenon("test", "cases", "--update")
    model = old_cases / "call.onnxtxt"
    model.write_text(model.read_text().replace(old, new))
    assert statuses(tenon, status=3)["call.onnxtxt"] == "differs"


def test_paddle_and_caffe_models_are_cases(tenon, cases):
    def write(seed):
        product = operator("mul", {"X": "x", "Y": "w"}, {"Out": "y"})
        for graph, weights in (("net.pdmodel", "net.pdiparams"), ("fluid/__model__", "fluid/w")):
            (cases / graph).write_bytes(program(variable("w", (2, 2), True), product))
            (cases / weights).write_bytes(record(normal(2, 2, seed=seed)))
        dense = layer("InnerProduct", "inner_product_param { num_output: 2 bias_term: false }")
        write_net(cases, {"x": (1, 2)}, dense, {"it": [normal(2, 2, seed=seed)]})

    (cases / "fluid").mkdir()
    write(0)
    shutil.copy(Path(__file__).parents[1] / "cases/paddle-squeeze-without-axes/model.json", cases)
    tenon("test", "cases", "--update")
    assert set(statuses(tenon).values()) == {"passed"}
    write(1)
    (cases / "model.pipeline.json").write_text('{"opset": 20}')
    differing = {name for name, status in statuses(tenon, status=3).items() if status == "differs"}
    assert differing == {"fluid/__model__", "model.json", "net.pdmodel", "net.prototxt"}


@pytest.mark.parametrize("flags", [(), ("--update",)])
def test_a_graph_whose_model_is_gone_fails(tenon, cases, flags):
    save(cases / "gone.onnx", LAYER, w=normal(4, 4))
    tenon("test", "cases", "--update")
    (cases / "gone.onnx").unlink()
    assert statuses(tenon, *flags, status=3) == {"层 a.onnx": "passed", "gone.golden": "orphaned"}
    assert (cases / "gone.golden").exists()
