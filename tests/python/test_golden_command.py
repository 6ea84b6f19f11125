"""`tenon test`: a folder of models and pipelines against stored graphs."""

import pytest

from tests.python.text_models import normal, save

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
    assert stored.startswith("# tenon golden graph, format 1\n")
    assert "MatMul" in stored and "Identity" not in stored


def test_another_pipeline_or_weight_shows_as_a_diff(tenon, cases):
    tenon("test", "cases", "--update")
    (cases / "pipeline.json").write_text('{"passes": []}')
    assert "+   i: float32[2, 4] = Identity(x)" in tenon("test", "cases", status=3).stdout
    (cases / "pipeline.json").unlink()
    save(cases / "层 a.onnx", LAYER, w=normal(4, 4, seed=1))
    assert "+   const w = float32[4, 4] hash" in tenon("test", "cases", status=3).stdout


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
    golden.write_bytes(stored.replace(b"format 1", b"format 2"))
    assert "format 2" in tenon("test", "cases", status=1).stderr


def test_a_broken_case_does_not_stop_the_others(tenon, cases):
    (cases / "broken.onnx").write_text("not a model")
    assert statuses(tenon, "--update", status=1) == {"broken.onnx": "error", "层 a.onnx": "updated"}


def test_no_cases_is_an_error(tenon, tmp_path):
    (tmp_path / "empty").mkdir()
    for folder in ("empty", "absent"):
        assert "(NotFound)" in tenon("test", folder, status=1).stderr
