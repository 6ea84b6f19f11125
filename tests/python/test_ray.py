"""examples/ray on a real local Ray, with tenon from its wheel. ray_driver.py does the killing."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.python.small_models import normal, parse, save
from tests.python.test_packages import (
    ROOT,
    SYSTEM_PATH,
    WHEEL,
    copy_of_checkout,
    developer,
    follow,
    need,
    prefix,
    run,
)

pytestmark = pytest.mark.large

# Ray never starts outside these namespaces.
UNSHARE = [
    *("unshare", "--user", "--map-root-user", "--net"),
    *("--pid", "--fork", "--mount-proc", "--kill-child"),
]
GRAPH = """g (float[N,32] x, int64[N] row) => (float[N,16] y, int64[N] echo) {
  m = MatMul(x, w)
  t = Tanh(m)
  y = MatMul(t, v)
  echo = Identity(row)
}"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """It has the wheel, and sees Ray."""
    need("unshare")
    trial = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"Ray needs a network namespace, and none can be made: {trial.stderr.strip()}")
    follow("root=.; source tools/env/setup.sh; need_ray", ROOT, **developer())
    folder = tmp_path_factory.mktemp("ray")
    venv = folder / "env"
    run(prefix("ray") / "bin/python", "-m", "venv", "--without-pip", "--system-site-packages", venv)
    follow(WHEEL, copy_of_checkout(folder / "checkout"), **developer(venv))
    shutil.rmtree(folder / "checkout")
    yield venv / "bin/python"
    shutil.rmtree(venv)


@pytest.fixture
def model(tmp_path):
    """Its file, with external data, is model.onnx. The driver deletes that mid-way."""
    # Large enough for Ray to send it through its object store.
    weights = {"w": normal(32, 2048) / 8, "v": normal(2048, 16) / 64}
    onnx.save(parse(GRAPH, **weights), tmp_path / "model.onnx", save_as_external_data=True)
    return parse(GRAPH, **weights)


def samples(count):
    """Each item has one to three rows, and the rows are numbered throughout."""
    sizes = [1 + index % 3 for index in range(count)]
    return [
        {"x": normal(size, 32, seed=index), "row": np.arange(size) + sum(sizes[:index])}
        for index, size in enumerate(sizes)
    ]


def drive(python, folder, *arguments):
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        environment = {"PATH": SYSTEM_PATH, "HOME": scratch, "TMPDIR": scratch}
        environment |= {"RAY_USAGE_STATS_ENABLED": "0", "OMP_NUM_THREADS": "1"}
        command = [*UNSHARE, python, Path(__file__).with_name("ray_driver.py"), *arguments]
        subprocess.run(command, cwd=folder, env=environment, check=True, timeout=400)
        assert list(Path(scratch).glob("tenon-*")) == []
    findings = json.loads((folder / "findings.json").read_text())
    assert (findings["workers"], findings["escapes"]) == (2, 0)
    return findings


def test_ray_data_scores_each_row_once(python, model, ort, tmp_path):
    (tmp_path / "inputs").mkdir()
    expected = {}
    for index, feeds in enumerate(samples(48)):
        np.savez(path := tmp_path / f"inputs/{index:02}.npz", **feeds)
        for sample, (row, y) in enumerate(zip(feeds["row"], ort(model, feeds)["y"], strict=True)):
            expected[row] = (str(path), sample, y)
    rows = drive(python, tmp_path, "score_folder", "model.onnx", "inputs/26.npz")["rows"]
    assert sorted(rows["echo"]) == sorted(expected)
    for index, row in enumerate(rows["echo"]):
        assert (rows["file"][index], rows["sample"][index]) == expected[row][:2]
        np.testing.assert_allclose(rows["y"][index], expected[row][2], atol=1e-5)


def test_ray_serve_answers_each_request(python, model, ort, tmp_path):
    good = samples(96)
    requests = [{name: array.tolist() for name, array in feeds.items()} for feeds in good]
    bad = {5: {"x": [[1.0]], "row": [0]}, 6: {"y": [1]}, 7: {"row": [0]}, 8: [1], 9: {"x": 1}}
    for index, request in bad.items():
        requests[index] = request
    (tmp_path / "requests.json").write_text(json.dumps(requests))
    replies = drive(python, tmp_path, "serve_model", "model.onnx", "requests.json")["replies"]
    for index, (feeds, reply) in enumerate(zip(good, replies, strict=True)):
        assert reply["status"] == (400 if index in bad else 200), reply
        if index not in bad:
            outputs = json.loads(reply["body"])
            assert outputs["echo"] == feeds["row"].tolist()
            np.testing.assert_allclose(outputs["y"], ort(model, feeds)["y"], atol=1e-5)
    assert "(InvalidArgument)" in replies[5]["body"]
    assert max(reply["batch"] for reply in replies) > 1


def test_the_wheel_pickles_lambdas_and_rays_errors_keep_their_category(python, tmp_path):
    """No Ray is started."""
    sender = """
import pickle, tenon
rule = tenon.Rule(lambda op, x: op.Neg(x), lambda op, x: op.Abs(x), name="unsign")
pickle.dump(tenon.create_predictor("m.onnx", rules=[rule], passes=["unsign"]), open("sent", "wb"))
"""
    receiver = """
import pickle, numpy, tenon
from ray.exceptions import RayTaskError
print(pickle.load(open("sent", "rb")).run({"x": numpy.float32([2])})["y"])
error = RayTaskError("task", "", tenon.NotFound("summary", "hint")).as_instanceof_cause()
print(isinstance(error, tenon.NotFound), error.category, error.hint)
"""
    save(tmp_path / "m.onnx", "g (float[1] x) => (y) { y = Neg(x) }")
    run(python, "-c", sender, folder=tmp_path)
    printed = run(*UNSHARE, python, "-c", receiver, folder=tmp_path).stdout
    assert printed == "[2.]\nTrue NotFound hint\n"
