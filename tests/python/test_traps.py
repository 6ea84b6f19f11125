"""Each model of shared/traps tempts one kind of unsafe rewrite; its README says what passing is."""

import json
import os
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

SHARED = Path(os.environ.get("TENON_SHARED", Path(__file__).resolve().parents[3] / "shared"))
TRAPS = sorted(path.parent.name for path in SHARED.glob("traps/*/model.onnx"))

pytestmark = pytest.mark.parametrize("name", TRAPS)


def checks_of(folder):
    path = folder / "check.json"
    return json.loads(path.read_text()) if path.exists() else {}


def runs_of(folder):
    for inputs in sorted(folder.glob("inputs*.npz")):
        expected = inputs.with_name(inputs.name.replace("inputs", "expected"))
        yield inputs, dict(np.load(expected))


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind == "f":
            got, wanted = actual[name].astype(np.float64), wanted.astype(np.float64)
            np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], wanted, err_msg=name)


def interface(model):
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer} if model.ir_version < 4 else set()
    inputs = [(value.name, value.type) for value in graph.input if value.name not in constants]
    return inputs, [(value.name, value.type.tensor_type.elem_type) for value in graph.output]


def metadata(model):
    graph = model.graph
    docs = [part.doc_string for part in (model, graph, *graph.input, *graph.output)]
    return model.domain, model.model_version, docs


def properties(model):
    return {(entry.key, entry.value) for entry in model.metadata_props}


def test_opt(name, shared, tenon, ort, tmp_path):
    folder, result = shared / "traps" / name, tmp_path / "result.onnx"
    tenon("opt", folder / "model.onnx", "-o", result)
    before, after, checks = onnx.load(folder / "model.onnx"), onnx.load(result), checks_of(folder)

    onnx.checker.check_model(after, full_check=True)
    assert interface(after) == interface(before)
    assert Counter(node.op_type for node in after.graph.node) >= Counter(checks.get("keeps_ops"))
    if "max_bytes" in checks:
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= checks["max_bytes"]
    if checks.get("keeps_metadata"):
        assert metadata(after) == metadata(before)
        assert properties(after) >= properties(before)
    if not checks.get("skip_run"):
        for inputs, expected in runs_of(folder):
            assert_same(ort(result, np.load(inputs)), expected)


def test_run(name, shared, tenon):
    folder = shared / "traps" / name
    if checks_of(folder).get("skip_run"):
        arguments = ("--data", folder / "inputs.npz", "-o", "outputs.npz")
        assert "(Unimplemented)" in tenon("run", folder / "model.onnx", *arguments, status=1).stderr
        return
    for inputs, expected in runs_of(folder):
        assert_same(tenon.run(folder / "model.onnx", inputs), expected)
