"""What a chip relies on is listed, and a run that breaks it is trapped and never wrong."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.python.small_models import normal, save
from tests.python.test_accelerators import TURBO, classifier, partition, write_profile

NUMBERS = {"tiny": 1e-10, "small": 1e-5, "large": 3e4, "zero": 0, "half": 0.5, "billion": -1e9}
NUMBERS |= {"lowest": np.finfo(np.float32).min, "inf": -np.inf, "offset": 3000}
CONSTANTS = {name: np.array(value, np.float32) for name, value in NUMBERS.items()}
CONSTANTS |= {"last": np.int64([-1]), "axis": np.array(1), "eye": np.eye(4, dtype=np.float32)}
CONSTANTS |= {"fast": np.eye(4, dtype=np.float32) * 3e4}
ORDINARY = [0.5, 1, 2, 0.25]

# How `y` is made of `x`, and an `x` of which float16 loses what matters.
LOSSES = {
    "log": ("p = Mul(x, x) c = Add(p, tiny) y = Log(c)", [1e-4, 1e-5, 0, 1]),
    "log_of_length": ("p = Mul(x, x) r = Sqrt(p) c = Add(r, small) y = Log(c)", [1e-4, 1, 1, 1]),
    "log_of_softmax": ("m = MatMul(x, eye) p = Softmax(m) y = Log(p)", [0, 30, 1, 2]),
    "ratio": ("p = Mul(x, x) q = Mul(p, half) y = Div(q, p)", [4.2e-4, 1, 1, 1]),
    "root": ("p = Mul(x, x) r = Sqrt(p) y = MatMul(r, fast)", [1e-4, 1e-5, 2e-5, 0]),
    "sign": ("m = MatMul(x, eye) p = Mul(m, m) y = Sign(p)", [1e-5, 1, 0, 2]),
    "threshold": ("p = Mul(x, x) b = Greater(p, zero) y = Cast<to=1>(b)", [1e-5, 1e-6, 0, 0]),
    "scaled_up": ("a = Mul(x, large) r = Relu(a) y = Tanh(r)", [1e-8, 2e-8, 0, 0]),
    "guarded": ("a = Abs(x) d = Add(a, tiny) y = Div(x, d)", [1e-11, 1, 1, 0]),
    "unit": ("y = LpNormalization(x)", [1e-9, 2e-9, 0, 0]),
    "whole": ("i = Cast<to=7>(x) w = Cast<to=1>(i) y = Sub(w, offset)", [3001, 3003, 3000, 2999]),
}


def make(tenon, body, inputs="float[1,4] x"):
    used = {name: value for name, value in CONSTANTS.items() if f" {name})" in body}
    return save(tenon.folder / "m.onnx", f"g ({inputs}) => (float[1,4] y) {{ {body} }}", **used)


def assert_right(tenon, ort, model, inputs, *flags):
    expected = ort(model, inputs)["y"]
    bound = 1e-2 * np.abs(expected[np.isfinite(expected)]).max()
    actual = tenon.run("m.onnx", inputs, *flags)["y"]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound)


def trap(tenon, inputs, *flags):
    np.savez(tenon.folder / "in.npz", **inputs)
    message = tenon("run", "m.onnx", "--data", "in.npz", *flags, status=1).stderr
    assert "(OutOfRange)" in message
    return message


def assumed(tenon, *flags):
    return [one for part in partition(tenon, "m.onnx", *flags) for one in part["assumes"]]


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_listed_trapped_and_avoided_by_calibration(tenon, ort, name):
    body, x = LOSSES[name]
    model, inputs = make(tenon, body), {"x": np.float32([x])}
    assert assumed(tenon, *TURBO)
    assert_right(tenon, ort, model, {"x": np.float32([ORDINARY])}, *TURBO)
    trap(tenon, inputs, *TURBO)
    assert_right(tenon, ort, model, inputs, *TURBO, "--calibration", "in.npz")
    tenon("partition", "m.onnx", "-o", "no", *TURBO, "--verify", "--data", "in.npz", status=3)
    assert not (tenon.folder / "no").exists()


def test_an_entry_and_a_trap_name_the_tensor_and_its_reader(tenon):
    make(tenon, "p = Mul(x, x) c = Add(p, tiny) y = Sqrt(c)")
    (entry,) = assumed(tenon, *TURBO)
    assert (entry["tensor"], entry["node"], entry["op"]) == ("c", "y", "Sqrt")
    assert (entry["range"], entry["where"]) == ([0, 0], {"tensor": "c", "magnitude": [0, 2**-14]})
    assert tenon.json("opt", "m.onnx", "-o", "o.onnx", *TURBO)["assumes"] == [entry]
    message = trap(tenon, {"x": np.float32([[1e-4, 1e-3, 0, 0]])}, *TURBO)
    assert re.search(
        r"float16 makes 0 of the 1.01\d*e-08 in 'c', which Sqrt 'y' magnifies", message
    )


def test_a_loss_is_followed_through_the_host(tenon):
    make(tenon, "m = MatMul(x, eye) p = Mul(m, m) c = Add(p, tiny) y = Log(c)")
    trap(tenon, {"x": np.float32([[1e-4, 1, 1, 1]])}, *TURBO, "--host", "c,y")


def test_an_output_that_underflows_is_trapped_unless_it_is_a_probability(tenon, ort):
    model, inputs = make(tenon, "m = MatMul(x, eye) y = Mul(m, m)"), {"x": normal(1, 4) * 1e-5}
    trap(tenon, inputs, *TURBO)
    assert_right(tenon, ort, model, inputs, *TURBO, "--calibration", "in.npz")
    make(tenon, "m = MatMul(x, eye) y = Sigmoid(m)")
    assert not tenon.run("m.onnx", {"x": np.full((1, 4), -30, np.float32)}, *TURBO)["y"].any()


def test_a_loss_that_changes_no_output_is_no_fault(tenon, ort):
    model = make(tenon, "p = Mul(x, x) s = ReduceSum(p, last) r = Sqrt(s) y = Div(x, r)")
    assert_right(tenon, ort, model, {"x": np.float32([[1e-9, 1e-5, 0, 1]])}, *TURBO)


def test_a_line_of_zeros_in_the_calibration_data_stays_on_the_device(tenon):
    make(tenon, "a = Abs(x) d = Add(a, tiny) y = Div(x, d)")
    np.savez(tenon.folder / "in.npz", x=np.float32([[0, 1, 2, 3]]))
    parts = partition(tenon, "m.onnx", *TURBO, "--calibration", "in.npz", "--verify")
    assert [part["device"] for part in parts] == ["tensorturbo"]


# The constant, and scores and a mask that break what the rewrite relies on.
MASKS = {
    "low_scores": ("billion", [-4e4, -4e4, 0, 0], [0, 0, 1, 1]),
    "faint_mask": ("billion", [0, 0, 9, 0], [0, 0, 1e-8, 0]),
    "even_mask": ("billion", [0, 5, 0, 0], [1e-3] * 4),
    "unswallowed": ("billion", [0, 200, 0, 0], [1, 1, 1, 1]),
    "infinite_row": ("lowest", [0, 1, 2, 3], [2, 2, 2, 2]),
}


@pytest.mark.parametrize("name", MASKS)
def test_what_a_mask_relies_on_is_listed_and_trapped(tenon, ort, name):
    constant, s, m = MASKS[name]
    body = f"a = Mul(m, {constant}) b = Add(s, a) y = Softmax(b)"
    model = make(tenon, body, "float[1,4] s, float[1,4] m")
    assert {"s", "m"} <= {entry["tensor"] for entry in assumed(tenon, *TURBO)}
    for mask in ([0, 1, 0, 1], [1, 1, 1, 1]):
        assert_right(tenon, ort, model, {"s": normal(1, 4), "m": np.float32([mask])}, *TURBO)
    trap(tenon, {"s": np.float32([s]), "m": np.float32([m])}, *TURBO)


def test_an_infinity_is_not_lost_in_a_rewrite(tenon, ort):
    model = make(tenon, "y = Log(x)")
    assert_right(tenon, ort, model, {"x": np.float32([[np.inf, 0, 2, 3]])}, *TURBO)
    make(tenon, "y = CumSum(x, axis)")
    assert "finite" in trap(tenon, {"x": np.float32([[1, 2, np.inf, 3]])}, *TURBO)


def test_an_index_that_int32_wraps_is_listed_and_trapped(tenon, ort):
    graph = "g (int64[1] i) => (float[1,4] y) { g = Gather(t, i) y = MatMul(g, t) }"
    model = save(tenon.folder / "m.onnx", graph, t=normal(4, 4))
    profile = {"types": ["int32", "float32"], "operators": ["Gather", "MatMul", "Cast"]}
    flags = write_profile(tenon, profile)
    assert [entry["tensor"] for entry in assumed(tenon, *flags)] == ["i"]
    assert_right(tenon, ort, model, {"i": np.int64([-1])}, *flags)
    assert "int32" in trap(tenon, {"i": np.int64([2**32 + 1])}, *flags)


@pytest.mark.parametrize("command", [("partition", "-o", "parts"), ("opt", "-o", "o.onnx")])
def test_verify_gives_the_error_in_the_precision_of_the_chip(tenon, command):
    x, w = normal(99), normal(99, seed=1)
    graph = "g (float[99] x) => (float[99] y) { a = Mul(x, w) y = Sub(a, x) }"
    save(tenon.folder / "m.onnx", graph, w=w)
    np.savez(tenon.folder / "in.npz", x=x)
    halves = np.float16(x) * np.float16(w) - np.float16(x)
    for data in ("--data", "--calibration"):
        verify = tenon.json(*command, "m.onnx", *TURBO, "--verify", data, "in.npz")["verify"]
        assert verify["max_error"] == pytest.approx(np.abs(halves - (x * w - x)).max(), rel=1e-3)


def test_memory_does_not_grow_with_depth(tenon):
    def peak_kb(depth):
        layers = " ".join(f"v{i + 1} = Conv<pads=[1,1,1,1]>(v{i}, w)" for i in range(depth))
        graph = f"g (float[1,2,256,256] v0) => (float[1,2,256,256] v{depth}) {{ {layers} }}"
        save(tenon.folder / "m.onnx", graph, w=np.full((2, 2, 3, 3), 1 / 18, np.float32))
        np.savez(tenon.folder / "in.npz", v0=normal(1, 2, 256, 256))
        line = [tenon.binary, "run", "m.onnx", "--data", "in.npz", "--threads", "1", *TURBO]
        # A child's own peak starts at its parent's, so a small process stands between.
        measure = (
            "import os, sys; print(os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2][2])"
        )
        output = subprocess.check_output([sys.executable, "-c", measure, *line], cwd=tenon.folder)
        assert b"simulated" in output
        return int(output.split()[-1])

    # Keeping every result would add 90 of these, or 45 in float16.
    layer_kb = 2 * 256 * 256 * 4 // 1024
    assert peak_kb(100) - peak_kb(10) < 35 * layer_kb


STRANGERS = {
    "manifest.json": ['{"name": "my app"}', "", '{"parts": [{"file": "part_0.onnx"}]}'],
    "part_0_tensorturbo.onnx": ["mine"],
    "part_0_tensorturbo.onnx.data": ["mine"],
}


@pytest.mark.parametrize("name", STRANGERS)
def test_partition_replaces_no_file_of_a_stranger(tenon, name):
    classifier(tenon)
    folder = tenon.folder / "parts"
    folder.mkdir()
    for text in STRANGERS[name]:
        (folder / name).write_text(text)
        result = tenon("partition", "m.onnx", "-o", folder, *TURBO, "--external-data", status=1)
        assert result.stderr.startswith("(AlreadyExists)")
        assert {path.name: path.read_text() for path in folder.iterdir()} == {name: text}


def test_partition_removes_only_its_own_data_and_never_its_model(tenon):
    classifier(tenon)
    folder, part = tenon.folder / "parts", "part_0_tensorturbo.onnx"
    tenon("partition", "m.onnx", "-o", folder, *TURBO, "--external-data")
    assert (folder / f"{part}.data").exists()
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest.pop("float_type") == "float16"
    (folder / "manifest.json").write_text(json.dumps(manifest))
    tenon("partition", "m.onnx", "-o", folder, *TURBO)
    assert not (folder / f"{part}.data").exists()

    (folder / f"{part}.data").write_text("mine")
    tenon("partition", "m.onnx", "-o", folder, *TURBO)
    kept = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert kept[f"{part}.data"] == b"mine"
    tenon("partition", folder / part, "-o", folder, *TURBO, status=1)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == kept
