"""A check that had nothing to compare does not pass."""

import numpy as np
import pytest

from tests.python.small_models import normal, save

NOTHING = {
    "empty": "y = Slice(x, zero, zero)",
    "NaN": "y = Add(x, nan)",
}


def write(path, body, outputs="y"):
    graph = f"g (float[4] x) => ({outputs}) {{ {body} }}"
    save(path, graph, zero=np.int64([0]), nan=np.float32("nan"))


@pytest.mark.parametrize("kind", NOTHING)
@pytest.mark.parametrize(
    "command",
    [
        "opt m.onnx -o o.onnx --verify",
        "run m.onnx --data in.npz --verify",
        "partition m.onnx --target tensorrt -o parts --verify",
        "bisect m.onnx",
        "compare m.onnx m.onnx",
    ],
)
def test_outputs_without_values_are_no_success(tenon, tmp_path, kind, command):
    write(tmp_path / "m.onnx", NOTHING[kind])
    np.savez(tmp_path / "in.npz", x=normal(4))
    # To `compare`, a NaN is a fault in itself.
    result = tenon(*command.split(), status=3 if (kind, command[:4]) == ("NaN", "comp") else 1)
    assert kind in result.stdout + result.stderr and "outputs agree" not in result.stdout


@pytest.mark.parametrize("kind", NOTHING)
def test_one_output_with_values_is_enough(tenon, tmp_path, kind):
    write(tmp_path / "m.onnx", NOTHING[kind] + " z = Relu(x)", "y, z")
    found = tenon.json("opt", "m.onnx", "-o", "o.onnx", "--verify")["verify"]
    assert (found["compared"], found["not_compared"]) == (["z"], ["y"])


def test_an_empty_output_must_still_be_there(tenon, tmp_path):
    write(tmp_path / "a.onnx", NOTHING["empty"] + " z = Relu(x)", "y, z")
    write(tmp_path / "b.onnx", "z = Relu(x)", "z")
    assert "B has no such output" in tenon("compare", "a.onnx", "b.onnx", status=3).stdout
