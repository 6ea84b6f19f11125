"""examples/plugin, as Bazel builds it and as docs/write-a-pass.md says to."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/plugin"
BUILT = Path(os.environ.get("TENON_EXAMPLES", ROOT / "bazel-bin/examples")) / "plugin"
(COMPILE,) = re.findall(r"^\$CXX .*", (ROOT / "docs/write-a-pass.md").read_text(), re.M)
X = np.array([-2, 0, 3], np.float32)
SQUARED = [0, 0, 9]
HEAD = '<ir_version: 8, opset_import: ["": 17{}]> g (float[3] x) => (float[3] y)'
FLAGS = ("--pipeline", "pipeline.json")


@pytest.fixture
def library(tenon):
    """The path of the example, which lies beside its pipeline file and a model."""
    shutil.copy(EXAMPLE / "pipeline.json", tenon.folder)
    (tenon.folder / "m.onnxtxt").write_text(HEAD.format("") + "{ r = Relu(x) y = Mul(r, r) }")
    return Path(shutil.copyfile(BUILT / "libmy_passes.so", tenon.folder / "libmy_passes.so"))


def test_a_plain_compiler_builds_it_from_standard_headers_alone(tenon, library):
    library.unlink()
    shutil.copy(EXAMPLE / "my_passes.cc", tenon.folder)
    subprocess.run(
        ["sh", "-c", COMPILE + " -MD -MF headers.d"],
        cwd=tenon.folder,
        env={**os.environ, "CXX": os.environ["TENON_CXX"], "TENON": str(ROOT)},
        check=True,
    )
    headers = (tenon.folder / "headers.d").read_text()
    assert "rewrite/rule.h" in headers
    assert not re.search(r"include/(llvm|nlohmann|fmt|onnx|google)/", headers)
    assert "squared Relus: 1" in tenon("opt", "m.onnxtxt", "-o", "o.onnx", *FLAGS).stdout


def test_its_pass_makes_an_operator_that_runs_and_is_exported(tenon, ort, library):
    assert tenon.run("m.onnxtxt", {"x": X}, *FLAGS)["y"].tolist() == SQUARED
    assert "squared Relus: 1" in tenon("opt", "m.onnxtxt", "-o", "o.onnx", *FLAGS).stdout
    out = onnx.load(tenon.folder / "o.onnx")
    assert [node.domain for node in out.graph.node] == ["acme"]
    assert ort(out, {"x": X})["y"].tolist() == SQUARED


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_its_operator_is_imported(tenon, library, target):
    model = HEAD.format(', "acme": 1') + "{ y = acme.SquaredRelu(x) }"
    (tenon.folder / "m.onnxtxt").write_text(model)
    assert tenon.run("m.onnxtxt", {"x": X}, *FLAGS, "--target", target)["y"].tolist() == SQUARED
    tenon("opt", "m.onnxtxt", "-o", "o.onnx", *FLAGS, "--target", target)
    assert [node.op_type for node in onnx.load(tenon.folder / "o.onnx").graph.node] == [
        "SquaredRelu"
    ]


def test_a_rule_can_make_its_operator(tenon, library):
    rule = {
        "name": "mine",
        "match": "(x) => (y) { r = Relu(x) y = Mul(r, r) }",
        "replace": "(x) => (y) { y = acme.SquaredRelu(x) }",
    }
    pipeline = {"plugins": [library.name], "rules": [rule], "passes": ["mine"]}
    (tenon.folder / "pipeline.json").write_text(json.dumps(pipeline))
    assert "acme.SquaredRelu" in tenon("print", "m.onnxtxt", *FLAGS).stdout
    assert tenon.run("m.onnxtxt", {"x": X}, *FLAGS)["y"].tolist() == SQUARED


def test_it_is_written_back_with_a_path_that_holds_anywhere(tenon, library):
    assert tenon.json("passes", *FLAGS)["plugins"] == [str(library)]


def refusal(tenon):
    error = tenon("passes", *FLAGS, status=1).stderr
    assert "pipeline.json: $.plugins[0]: " in error and "libmy_passes.so" in error
    return error


def compile_library(library, source):
    command = [os.environ["TENON_CXX"], "-shared", "-fPIC", "-xc++", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)


def test_another_version_is_refused_before_its_symbols_are_needed(tenon, library):
    compile_library(
        library,
        """
        namespace tenon { extern int long_gone; }
        int* needed_at_load = &tenon::long_gone;
        struct { char marker[24], version[24]; unsigned long layout; } stamp =
            {"tenon plugin built for ", "0.0.1", 0};
        """,
    )
    assert re.search(r"built for tenon version 0\.0\.1, but this is version \d", refusal(tenon))


def test_another_layout_is_refused(tenon, library):
    data = bytearray(library.read_bytes())
    data[data.index(b"tenon plugin built for \0") + 48] ^= 1
    library.write_bytes(data)
    assert "another version of tenon's headers" in refusal(tenon)


def test_what_is_not_a_plugin_is_refused(tenon, library):
    compile_library(library, "int answer;")
    assert "has no entry point" in refusal(tenon)
    library.write_text("text")
    assert "is not a shared library" in refusal(tenon)
    library.unlink()
    assert refusal(tenon).startswith("(NotFound)")
