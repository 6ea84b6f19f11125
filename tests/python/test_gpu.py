"""The GPU targets from the command line. PoCL, which is OpenCL on the CPU, stands in for a GPU."""

import json
import os
import subprocess
from collections import Counter

import numpy as np
import onnx
import pytest

from benchmarks.zoo import NAMES, zoo_model
from tests.python.test_models import TOLERANCES, ZOO, assert_close, files, optimized
from tests.python.test_traps import TRAPS, assert_same, checks_of, runs_of

OPENCL = ("--target", "opencl")
MOST_LAUNCHES = {"resnet50": 60, "mobilenet_v2": 58, "bert-base": 10 * 12}

# A convolution block, then attention over its pixels.
NET = """<ir_version: 10, opset_import: ["" : 21]>
net (float[N, 4, 6, 6] x, float[8, 4, 3, 3] w, float[8] b, float[8, 8, 3, 3] u)
    => (float[N, 1, 36, 8] y)
<int64[4] tokens = {0, 1, 8, 36}, float scale = {0.35}> {
  c = Conv<pads = [1, 1, 1, 1]>(x, w, b)  r = Relu(c)
  d = Conv<pads = [1, 1, 1, 1]>(r, u)  e = Add(d, r)
  k = Reshape(e, tokens)  q = Transpose<perm = [0, 1, 3, 2]>(k)
  s = MatMul(q, k)  t = Mul(s, scale)  p = Softmax(t)  o = MatMul(p, q)  y = Tanh(o)
}"""


@pytest.fixture
def net(tmp_path, ort):
    """Writes net.onnx and in.npz, and returns what onnxruntime gives for them."""
    model, random = onnx.parser.parse_model(NET), np.random.default_rng(0)
    for weight in list(model.graph.input)[1:]:
        shape = [size.dim_value for size in weight.type.tensor_type.shape.dim]
        values = random.uniform(-0.3, 0.3, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, weight.name))
        model.graph.input.remove(weight)
    onnx.save(model, tmp_path / "net.onnx")
    inputs = {"x": random.uniform(-1, 1, (2, 4, 6, 6)).astype(np.float32)}
    np.savez(tmp_path / "in.npz", **inputs)
    return ort(model, inputs)


def bench(tenon, model, inputs, *flags):
    """The profile and the outputs of a run that is not the first."""
    job = (model, "--data", inputs, "-o", "out.npz", "--runs", 1, *OPENCL, *flags)
    return tenon.json("bench", *job), dict(np.load(tenon.folder / "out.npz"))


def kernels(profile):
    return [kernel.get("kernel", kernel["backend"]) for kernel in profile["kernels"]]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 1e-2)])
def test_epilogues_and_attention_stay_fused_in_any_precision(tenon, net, precision, tolerance):
    profile, outputs = bench(tenon, "net.onnx", "in.npz", "--precision", precision)
    assert_close(outputs, net, tolerance)
    assert Counter(kernels(profile))["attention"] == 1
    assert len(profile["kernels"]) <= (4 if precision == "fp32" else 5)
    assert [copy["op"] for copy in profile["copies"]] == ["Upload", "Download"]


@pytest.mark.parametrize("order", ["empty", "reversed", "twice"])
def test_any_list_gives_right_outputs(tenon, net, order):
    passes = tenon.json("passes", *OPENCL)["passes"]
    lists = {"empty": [], "reversed": passes[::-1], "twice": passes * 2}
    (tenon.folder / "p.json").write_text(json.dumps({"passes": lists[order]}))
    profile, outputs = bench(tenon, "net.onnx", "in.npz", "--pipeline", "p.json")
    assert_close(outputs, net)
    assert {kernel["backend"] for kernel in profile["kernels"]} == {"opencl"}


def test_a_pinned_node_runs_on_the_cpu_and_is_reported(tenon, net):
    job = ("net.onnx", "--data", "in.npz", "-o", "out.npz", *OPENCL, "--host", "y")
    [fallback] = tenon.json("run", *job)["fallbacks"]
    assert (fallback["node"], fallback["backend"]) == ("y", "cpu")
    assert fallback["reason"] == "it is pinned to the host"
    assert_close(dict(np.load(tenon.folder / "out.npz")), net)


def test_a_damaged_kernel_cache_is_rebuilt_and_debug_shows_the_sources(tenon, net):
    job = ("run", "net.onnx", "--data", "in.npz", "-o", "out.npz", *OPENCL)
    cache = tenon.folder / "cache"
    tenon(*job, "--debug", "dumps", TENON_KERNEL_CACHE=str(cache))
    assert any("__kernel" in path.read_text() for path in tenon.folder.glob("dumps/kernels/*.cl"))
    [entry] = cache.glob("llvmcache-*")
    written = entry.stat().st_ino
    tenon(*job, TENON_KERNEL_CACHE=str(cache))
    assert entry.stat().st_ino == written
    damaged = entry.read_bytes()[:-100] + bytes(range(100))
    entry.write_bytes(damaged)
    tenon(*job, TENON_KERNEL_CACHE=str(cache))
    assert entry.read_bytes() != damaged
    assert_close(dict(np.load(tenon.folder / "out.npz")), net)


def test_a_driver_that_the_loader_does_not_list_is_used(tenon, net):
    job = ("run", "net.onnx", "--data", "in.npz", "-o", "out.npz", *OPENCL)
    tenon(*job, OCL_ICD_VENDORS=str(tenon.folder), OCL_ICD_FILENAMES="libnone.so:libpocl.so.2")
    assert_close(dict(np.load(tenon.folder / "out.npz")), net)


@pytest.mark.unsanitized
def test_opening_the_device_leaves_the_environment_alone(tenon, net):
    """A change would race with the application's threads. The driver's own are not tenon's."""
    source = """#include <dlfcn.h>
      #include <string.h>
      extern "C" int setenv(const char* name, const char* value, int overwrite) {
        Dl_info caller;
        dladdr(__builtin_return_address(0), &caller);
        if (strstr(caller.dli_fname, "libtenon")) __builtin_trap();
        return ((decltype(&setenv))dlsym(RTLD_NEXT, "setenv"))(name, value, overwrite);
      }"""
    spy = tenon.folder / "spy.so"
    command = [os.environ["TENON_CXX"], "-shared", "-fPIC", "-o", spy, "-xc++", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    tenon("run", "net.onnx", "--data", "in.npz", *OPENCL, LD_PRELOAD=str(spy))


def test_only_running_needs_a_device(tenon, ort, net):
    nothing = {"OCL_ICD_VENDORS": str(tenon.folder), "CUDA_VISIBLE_DEVICES": ""}
    for target in ("opencl", "cuda"):
        job = ("net.onnx", "--target", target)
        error = tenon("run", *job, "--data", "in.npz", status=1, **nothing).stderr
        assert error.startswith("(Unavailable)")
        assert "tenon.FusedConv" in tenon("print", *job, **nothing).stdout
        assert "gpu_layout_pass" in tenon("explain", *job, **nothing).stdout
        tenon("viz", *job, "-o", "net.svg", **nothing)
        tenon("opt", *job, "-o", "small.onnx", **nothing)
        assert_close(ort(tenon.folder / "small.onnx", np.load(tenon.folder / "in.npz")), net)


@pytest.mark.parametrize("name", ZOO)
def test_onnxruntime_agrees_on_a_zoo_model_optimized_for_cuda(tenon, ort, name):
    model, inputs, expected = files(zoo_model(name))
    assert_close(ort(optimized(tenon, model, "--target", "cuda"), np.load(inputs)), expected)


@pytest.mark.large
@pytest.mark.parametrize("name", NAMES)
def test_a_zoo_model_runs_wholly_on_the_device(tenon, name):
    model, inputs, expected = files(zoo_model(name))
    profile, outputs = bench(tenon, model, inputs)
    assert_close(outputs, expected)
    assert {kernel["backend"] for kernel in profile["kernels"]} == {"opencl"}
    if name in MOST_LAUNCHES:
        assert len(profile["kernels"]) <= MOST_LAUNCHES[name]


@pytest.mark.large
@pytest.mark.parametrize("name", TOLERANCES)
def test_a_public_model_runs_right(tenon, shared, name):
    model, inputs, expected = files(shared / "models/onnx" / name)
    assert_close(tenon.run(model, inputs, *OPENCL), expected, TOLERANCES[name])


@pytest.mark.large
@pytest.mark.parametrize("name", TRAPS)
def test_a_trap_runs_right(tenon, shared, name):
    folder = shared / "traps" / name
    if checks_of(folder).get("skip_run"):
        pytest.skip("no target can run it")
    for inputs, expected in runs_of(folder):
        assert_same(tenon.run(folder / "model.onnx", inputs, *OPENCL), expected)
