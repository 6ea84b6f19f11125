"""--verify and --verify-each, made-up inputs for `bench`, and the progress line."""

import os
import pty
import subprocess

import numpy as np
import onnx
import pytest

from tests.python.conftest import BINARY
from tests.python.small_models import normal, save, save_rule

LAYER = "g (float[N,32] x) => (float[N,32] y) { i = Identity(x) m = MatMul(i, w) y = Relu(m) }"
WRONG = ("--pipeline", "wrong.json")


@pytest.fixture(autouse=True)
def files(tmp_path):
    save(tmp_path / "m.onnx", LAYER, w=normal(32, 32))
    save_rule(tmp_path / "wrong.json", "y = Relu(x)", "y = Abs(x)")
    np.savez(tmp_path / "mixed.npz", x=normal(2, 32))
    np.savez(tmp_path / "zeros.npz", x=np.zeros((2, 32), np.float32))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("flags", [(), ("--external-data",)])
def test_a_verified_model_is_written_as_an_unverified_one_is(tenon, tmp_path, flags):
    tenon("opt", "m.onnx", "-o", "out.onnx", *flags)
    plain = contents(tmp_path)
    for path in tmp_path.glob("out.*"):
        path.unlink()
    said = tenon("opt", "m.onnx", "-o", "out.onnx", "--verify", *flags).stdout
    assert contents(tmp_path) == plain
    assert "largest error" in said and "N=2" in said and "N=3" in said


@pytest.mark.parametrize("output", ["new.onnx", "earlier.onnx", "m.onnx"])
def test_a_failed_verify_touches_no_file(tenon, tmp_path, output):
    tenon("opt", "m.onnx", "-o", "earlier.onnx", "--external-data")
    before = contents(tmp_path)
    assert "earlier.onnx.data" in before
    failed = tenon("opt", "m.onnx", "-o", output, "--verify", "--external-data", *WRONG, status=3)
    assert "output 'y'" in failed.stderr and "bisect" in failed.stderr
    assert contents(tmp_path) == before


def test_every_data_file_is_used(tenon):
    command = ("opt", "m.onnx", "-o", "out.onnx", "--verify", *WRONG, "--data", "zeros.npz")
    assert tenon.json(*command)["verify"]["inputs"] == ["zeros.npz"]
    assert "mixed.npz" in tenon(*command, "--data", "mixed.npz", status=3).stderr


def test_the_error_is_the_true_one_and_tolerances_are_obeyed(tenon):
    error = -(normal(2, 32) @ normal(32, 32)).min()
    command = ("opt", "m.onnx", "-o", "out.onnx", "--verify", *WRONG, "--data", "mixed.npz")
    failed = tenon.json(*command, "--atol", error * 0.99, status=3)["verify"]
    assert failed["max_error"] == pytest.approx(error, rel=1e-5)
    assert tenon.json(*command, "--atol", error * 1.01)["verify"]["passed"]


def test_a_rule_cannot_loosen_its_own_tolerance(tenon, tmp_path):
    narrow = "h = Cast<to=16>(x) a = Abs(h) s = Add(h, a) f = Cast<to=1>(s) "
    half = "k = Constant<value=float {0.5}>() y = Mul(f, k)"
    save_rule(tmp_path / "wrong.json", "y = Relu(x)", narrow + half)
    tenon("opt", "m.onnx", "-o", "out.onnx", "--verify", *WRONG, status=3)


@pytest.mark.parametrize("command", [("run", "-o", "y.npz"), ("bench", "--runs", "1")])
def test_programs_are_verified(tenon, tmp_path, command):
    flags = (*command, "m.onnx", "--data", "mixed.npz", "--verify")
    tenon(*flags, *WRONG, status=3)
    assert not (tmp_path / "y.npz").exists()
    assert tenon.json(*flags)["verify"]["compared"] == ["y"]


def test_verify_each_names_the_pass(tenon, tmp_path):
    command = ("opt", "m.onnx", "-o", "out.onnx", "--verify-each")
    assert tenon.json(*command, *WRONG, status=3)["verify"]["pass"] == "my_pass"
    assert not (tmp_path / "out.onnx").exists()
    assert tenon.json(*command)["verify"]["passed"]


def test_what_cannot_be_compared_is_never_a_pass(tenon, tmp_path):
    command = ("opt", "m.onnx", "-o", "out.onnx", "--verify")
    save(tmp_path / "m.onnx", "g (float[4] x) => (float[4] y) { y = my.Op(x) }")
    said = tenon(*command, status=1).stderr
    assert "cannot be verified" in said and "my.Op" in said
    assert not (tmp_path / "out.onnx").exists()


def test_bench_makes_up_inputs_and_run_does_not(tenon):
    assert tenon.json("bench", "m.onnx", "--runs", "1")["inputs"] == "made-up inputs (N=1)"
    assert "'x' is not set" in tenon("run", "m.onnx", "--verify", status=1).stderr


def test_real_models_get_inputs_that_they_run_on(tenon, shared):
    for name in ["silero_vad_16k", "yunet_n_dynamic", "magika_v3_3"]:
        model = shared / "models/onnx" / name / "model.onnx"
        inputs = tenon.json("opt", model, "-o", "out.onnx", "--verify")["verify"]["inputs"]
        assert len(set(inputs)) >= 2
        onnx.checker.check_model(tenon.folder / "out.onnx")


def test_progress_shows_on_a_terminal_and_erases_itself(tmp_path):
    # The judge waits for a line on this pipe, which is sent once the progress line has been seen.
    os.mkfifo(tmp_path / "go")
    ours, theirs = pty.openpty()
    command = [BINARY, "bisect", "m.onnx", "--check", "read line < go; :"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=theirs, stdout=subprocess.PIPE) as process:
        shown = b""
        while b"bisect: " not in shown:
            shown += os.read(ours, 4096)
        (tmp_path / "go").write_text("\n")
        assert process.wait() == 0
    os.write(theirs, b"end")
    while not shown.endswith(b"end"):
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"\n" not in shown and shown.endswith(b"\r\x1b[Kend")
