"""Fixtures for tests that use the `tenon` command as a user would, with onnxruntime as oracle."""

import fcntl
import hashlib
import inspect
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("TENON_SHARED", ROOT.parent / "shared"))
BINARY = Path(os.environ["TENON_BIN"])

CACHE = Path(os.environ["TENON_CACHE"])
# PoCL, which stands in for a GPU, links each kernel with the `ld` that lies beside the compiler.
# It has a cache of its own, and filling tenon's too would take it twice as long.
ENVIRONMENT = {
    "OMP_WAIT_POLICY": "passive",
    "PATH": f"{Path(os.environ['TENON_CXX']).parent}:{os.defpath}",
    "POCL_CACHE_DIR": str(CACHE / "pocl"),
    "TENON_CRASH_DIR": os.devnull,
    "TENON_KERNEL_CACHE": "",
    **{name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")},
}


class Tenon:
    binary = BINARY

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, **environment):
        """Runs the command in the test's folder, and checks its exit status unless that is None."""
        result = subprocess.run(
            [BINARY, *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            env={**ENVIRONMENT, **environment},
        )
        assert status in (result.returncode, None), result.stdout[-2000:] + result.stderr[-2000:]
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def run(self, model, inputs, *flags):
        """`tenon run` on a dict of arrays or the path of an .npz file; returns a dict."""
        if isinstance(inputs, dict):
            np.savez(self.folder / "run_inputs.npz", **inputs)
            inputs = "run_inputs.npz"
        self("run", model, "--data", inputs, "-o", "run_outputs.npz", *flags)
        return dict(np.load(self.folder / "run_outputs.npz"))


@pytest.fixture
def tenon(tmp_path):
    return Tenon(tmp_path)


@pytest.fixture(scope="session")
def ort():
    """ort(model, inputs) runs a path or a ModelProto unoptimised, and returns a dict."""
    import onnxruntime

    def run(model, inputs):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        source = str(model) if isinstance(model, Path | str) else model.SerializeToString()
        session = onnxruntime.InferenceSession(source, options)
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, dict(inputs)), strict=True))

    return run


@pytest.fixture(scope="session")
def shared():
    """The folder of others' models. A test that asks for it is skipped when it is not there."""
    if not SHARED.is_dir():
        pytest.skip("../shared is not there")
    return SHARED


@pytest.fixture(scope="session")
def exported():
    """exported(make, *arguments) returns a folder that make(folder, *arguments) has filled.

    The folder is kept between runs for as long as the file that defines `make` stays the same, and
    any that `make.helpers` lists. So `make` should be the only thing that imports torch.
    """

    def get(make, *arguments):
        files = [Path(inspect.getsourcefile(make)), *getattr(make, "helpers", [])]
        source = b"".join(file.read_bytes() for file in files)
        versions = (ROOT / "tools/env/python.yml").read_bytes() + (
            ROOT / "tools/env/requirements.txt"
        ).read_bytes()
        key = hashlib.sha256(source + versions + repr((make.__name__, arguments)).encode())
        folder = CACHE / "exported" / key.hexdigest()[:16]
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Tests run in two processes, which may ask at once.
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.is_dir():
                partial = folder.with_suffix(f".{os.getpid()}")
                partial.mkdir()
                make(partial, *arguments)
                partial.rename(folder)
        return folder

    return get
