"""Tiny models, one for each way in which an optimizer can be silently wrong or needlessly strict.

A folder of tests/cases has a model, its inputs, and the outputs of onnxruntime with optimisations
off; where a size is changed, those of the source, sample by sample. Its check.json may have:

    flags       for both commands
    judge       only these commands
    tolerance   a share of the largest expected value, in place of the usual
    may_refuse  a categorised error passes too
"""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

CASES = Path(__file__).resolve().parents[1] / "cases"


def check_of(case):
    path = CASES / case / "check.json"
    return json.loads(path.read_text()) if path.exists() else {}


def is_valid(path):
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError:
        return False
    return True


@pytest.mark.parametrize(
    ("case", "command"),
    [
        (folder.name, command)
        for folder in sorted(CASES.iterdir())
        for command in check_of(folder.name).get("judge", ["opt", "run"])
    ],
)
def test_case(case, command, tenon, ort):
    folder, check = CASES / case, check_of(case)
    (model,) = folder.glob("model.*")
    out = tenon.folder / ("out.onnx" if command == "opt" else "out.npz")
    data = ["--data", folder / "inputs.npz"] if command == "run" else []
    done = tenon(command, model, "-o", out, *data, *check.get("flags", []), status=None)
    if check.get("may_refuse") and done.returncode in (1, 3):
        assert re.search(r"^\((?!Fatal)\w+\) ", done.stderr, re.MULTILINE)
        return
    assert done.returncode == 0, done.stderr

    if command == "opt":
        assert is_valid(out) or (model.suffix == ".onnx" and not is_valid(model))
        inputs = np.load(folder / "inputs.npz")
        kept = {value.name for value in onnx.load(out).graph.input}
        results = ort(out, {name: inputs[name] for name in inputs if name in kept})
    else:
        results = np.load(out)
    for name, expected in np.load(folder / "expected.npz").items():
        assert results[name].shape == expected.shape, name
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(results[name], expected, name)
        elif share := check.get("tolerance"):
            limit = share * np.abs(expected).max()
            np.testing.assert_allclose(results[name], expected, 0, limit, err_msg=name)
        else:
            np.testing.assert_allclose(results[name], expected, 1e-3, 1e-4, err_msg=name)
