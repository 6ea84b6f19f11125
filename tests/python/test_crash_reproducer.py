"""A pass that crashes leaves the model as it entered the pass, and a pipeline that repeats it."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import tenon as api

from tests.python.conftest import BINARY, ENVIRONMENT

ROOT = Path(__file__).resolve().parents[2]
MODEL = """<ir_version: 8, opset_import: ["": 17]> g (float[N,3] x) => (float[N,3] y) {
  i = Identity(x) a = Abs(i) n = Neg(a) e = Exp(n) y = Relu(e) }"""
ENTERED = ["Abs", "Neg", "Exp", "Relu"]
CLEAN = "identity_op_clean_pass"
PLUGIN = r"""
#include <tenon/plugin.h>

#include <cstdlib>
#include <stdexcept>
#include <thread>

int Deep(volatile int* above) {
  volatile int here = *above + 1;
  return here == 0 ? 0 : Deep(&here) + here;
}

void Crash(tenon::PassContext& context) {
  const std::string how = context.options().String("how");
  tenon::Rewriter& rw = context.rewriter();
  rw.ForEachNode([&](tenon::Node& node) {
    if (!node.Is("Neg") || how == "not") return;
    rw.Replace(node, node.input(0));
    volatile int* volatile nowhere = nullptr;
    volatile int one = 1;
    if (how == "segfault") *nowhere = 1;
    if (how == "thread") std::thread([&] { *nowhere = 1; }).join();
    if (how == "recursion") Deep(&one);
    if (how == "throw") throw std::runtime_error("out of luck");
    std::abort();
  });
}

TENON_PLUGIN(registry) {
  registry.AddPass(tenon::PassDef("crash_pass", "Crashes at a Neg.")
                       .Option("how", std::string("not"), "How.")
                       .Runs(tenon::Numerics::kExact, {}, Crash));
  tenon::Rule rule("negated_abs", tenon::Numerics::kExact);
  const tenon::Var x = rule.Value("x");
  rule.Root("Abs", {rule.Node("Neg", {x})});
  rule.Replace([=](const tenon::Match& m, tenon::Rewriter&) { return m[x]; });
  registry.AddPass(tenon::PassDef("wrong_pass", "Is wrong.").Applies({rule}));
}
"""
sanitized = any(name.endswith("SAN_OPTIONS") for name in os.environ)
needs_signals = pytest.mark.skipif(sanitized, reason="a sanitizer handles the signals")


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    library = tmp_path_factory.mktemp("plugin") / "crash.so"
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{ROOT}", f"-I{ROOT}/api/include", "-xc++", "-"]
    command = [os.environ["TENON_CXX"], *flags, "-o", library]
    subprocess.run(command, input=PLUGIN, text=True, check=True)
    return str(library)


def opt(tenon, pipeline, *flags, status, model=MODEL):
    (tenon.folder / "m.onnxtxt").write_text(model)
    (tenon.folder / "p.json").write_text(json.dumps(pipeline))
    flags = ("--pipeline", "p.json", "-o", "o.onnx", *flags)
    return tenon("opt", "m.onnxtxt", *flags, status=status, TENON_CRASH_DIR=tenon.folder).stderr


def crashing(plugin, how):
    crash = {"name": "crash_pass", "options": {"how": how}}
    return {"plugins": [plugin], "passes": ["crash_pass", {"repeat": [CLEAN, crash]}]}


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def run_line(printed, start, folder):
    (line,) = [line for line in printed.splitlines() if line.startswith(f"  {start}")]
    environment = ENVIRONMENT | {"PATH": f"{BINARY.parent}:{os.defpath}", "TMPDIR": str(folder)}
    del environment["TENON_CRASH_DIR"]
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
    return subprocess.run(f"exec {line}", shell=True, **options)


@needs_signals
@pytest.mark.parametrize(
    "how, status",
    [("throw", 1), ("abort", -signal.SIGABRT), ("segfault", -signal.SIGSEGV),
     ("thread", -signal.SIGSEGV), ("recursion", -signal.SIGSEGV)],
)  # fmt: skip
def test_the_printed_command_repeats_a_plugins_crash(tenon, plugin, how, status):
    printed = opt(tenon, crashing(plugin, how), "--rename", "x=pixels", "--quiet", status=status)
    (folder,) = tenon.folder.glob("tenon-crash-*")
    assert str(folder) in printed and stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert operators(folder / "model.onnx") == ENTERED
    assert run_line(printed, "tenon opt", folder).returncode == status
    assert not list(folder.glob("tenon-crash-*"))


def test_the_printed_command_shrinks_the_model(tenon, plugin):
    printed = opt(tenon, crashing(plugin, "abort"), status=-signal.SIGABRT)
    (folder,) = tenon.folder.glob("tenon-crash-*")
    assert run_line(printed, "tenon reduce", folder).returncode == 0
    assert operators(folder / "small.onnx") == ["Neg"]


def test_a_failed_verification_leaves_one(tenon):
    rule = {"name": "mine", "match": "(x) => (y) { y = Neg(x) }", "replace": "(x) => (x) {}"}
    printed = opt(tenon, {"rules": [rule], "passes": [CLEAN, "mine"]}, "--verify-each", status=3)
    (folder,) = tenon.folder.glob("tenon-crash-*")
    assert operators(folder / "model.onnx") == ENTERED
    assert run_line(printed, "tenon opt", folder).returncode == 3


def test_a_fused_operator_is_read_back_as_itself(tenon):
    fused = "(x, w) => (y) { y = tenon.FullyConnected(x, w) }"
    endless = {"name": "mine", "match": fused, "replace": fused}
    passes = ["fc_elementwise_add_act_fuse_pass", "mine"]
    model = """<ir_version: 8, opset_import: ["": 17]>
        g (float[N,1] x) => (float[N,1] y) <float[1,1] w = {2}> { y = MatMul(x, w) }"""
    pipeline = {"target": "cpu", "rules": [endless], "passes": passes}
    printed = opt(tenon, pipeline, status=1, model=model)
    (folder,) = tenon.folder.glob("tenon-crash-*")
    assert "never settles" in run_line(printed, "tenon opt", folder).stderr


def test_a_refusal_of_the_users_request_leaves_none(tenon):
    assert "calibration" in opt(tenon, {"passes": ["static_quantize_pass"]}, status=1)
    assert not list(tenon.folder.glob("tenon-crash-*"))


def test_the_rule_tester_takes_a_plugins_pass(tenon, plugin):
    (tenon.folder / "p.json").write_text(json.dumps({"plugins": [plugin]}))
    printed = tenon("test-rules", "--pipeline", "p.json", "--pass", "wrong_pass", status=3).stdout
    assert "wrong    wrong_pass/negated_abs" in printed


def optimize_with(error, **settings):
    def mine(graph, rewriter):
        raise error

    config = api.Config(onnx.parser.parse_model(MODEL), passes=[CLEAN, "mine"], **settings)
    config.add_pass("mine", mine)
    with pytest.raises(type(error)):
        api.optimize(config)


def test_the_library_leaves_one_only_where_it_is_told(tmp_path, caplog):
    optimize_with(KeyError("k"))
    optimize_with(KeyboardInterrupt(), crash_dir=tmp_path)
    assert not caplog.text and not list(tmp_path.iterdir())
    optimize_with(KeyError("k"), crash_dir=tmp_path)
    (folder,) = tmp_path.iterdir()
    assert str(folder) in caplog.text and operators(folder / "model.onnx") == ENTERED


HOST = """
import os, signal, sys, tenon

def caught():
    (line,) = [line for line in open("/proc/self/status") if line.startswith("SigCgt")]
    return {n for n in (signal.SIGSEGV, signal.SIGABRT) if int(line.split()[1], 16) >> n - 1 & 1}

def during(action, **settings):
    seen = []
    config = tenon.Config("m.onnxtxt", passes=["first", "second"], **settings)
    config.add_pass("first", lambda graph, rewriter: seen.append(caught()))
    config.add_pass("second", lambda graph, rewriter: action())
    tenon.run_passes(config)
    return seen[0]

assert during(lambda: None) == set()
assert during(lambda: None, crash_dir=".") == {signal.SIGSEGV, signal.SIGABRT}
assert caught() == set()
own = []
signal.signal(signal.SIGSEGV, lambda *_: own.append(1))
during(lambda: signal.raise_signal(signal.SIGSEGV), crash_dir=".")
assert own
during(os.abort, crash_dir=".")
"""


@needs_signals
def test_the_library_borrows_only_unhandled_signals_and_only_when_told(tmp_path):
    (tmp_path / "m.onnxtxt").write_text(MODEL)
    result = subprocess.run(
        [sys.executable, "-c", HOST], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == -signal.SIGABRT and "second crashed" in result.stderr, result.stderr
    (folder,) = tmp_path.glob("tenon-crash-*")
    assert json.loads((folder / "pipeline.json").read_text())["passes"] == ["second"]
