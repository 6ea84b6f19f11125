"""ONNX Runtime as the judge of --verify: in Python, behind surgery, and on seeded faults."""

import itertools
import json
import shutil
import sys

import numpy as np
import onnx
import pytest
import tenon as module

from benchmarks.faults import KINDS
from benchmarks.verification import alarm, visible_faults
from tests.python.small_models import normal, parse, save, save_rule

LAYERS = """g (float[1,8] x, float[1] k) => (float[1,8] y) {
    m = MatMul(x, w) r = Reshape(m, row) a = Relu(r) y = Mul(a, k) }"""
WEIGHTS = {"w": normal(8, 8), "row": np.int64([1, 8])}
OPT = ("opt", "m.onnx", "-o", "o.onnx", "--verify", "--json")
ENGINE = {"VIRTUAL_ENV": sys.prefix}


@pytest.fixture(autouse=True)
def files(tmp_path):
    save(tmp_path / "m.onnx", LAYERS, **WEIGHTS)
    save_rule(tmp_path / "wrong.json", "y = Relu(x)", "y = LeakyRelu<alpha=0.001>(x)")
    np.savez(tmp_path / "in.npz", x=normal(1, 8), k=np.float32([2]))


def verified(model, **settings):
    return module.run_passes(model, verify=True, **settings).report.verified


@pytest.mark.parametrize(
    "command",
    [
        "opt m.onnx -o o.onnx --verify",
        "opt m.onnx -o o.onnx --verify-each",
        "run m.onnx --data in.npz --verify",
        "partition m.onnx --target tensorrt -o parts --verify",
        "bisect m.onnx",
    ],
)
@pytest.mark.parametrize("judge", ["onnxruntime", "tenon"])
def test_each_command_says_who_judged(tenon, command, judge):
    words = [*command.split(), "--json", *(["--judge", judge] if judge == "tenon" else [])]
    for flags, status in [((), 0), (("--pipeline", "wrong.json"), 3)]:
        said = json.loads(tenon(*words, *flags, status=status, **ENGINE).stdout)
        assert said.get("verify", said)["judge"] == judge


def test_compare_and_golden_tests_have_a_judge(tenon, tmp_path):
    said = json.loads(tenon("compare", "m.onnx", "m.onnx", "--json", **ENGINE).stdout)
    assert (said["judge"], said["cosine"], said["top_class"]) == ("onnxruntime", 1, 1)
    (tmp_path / "cases").mkdir()
    shutil.copy(tmp_path / "m.onnx", tmp_path / "cases")
    assert (
        "judged by onnxruntime" in tenon("test", "cases", "--update", "--verify", **ENGINE).stdout
    )
    stored = (tmp_path / "cases/m.golden").read_text()
    shutil.copy(tmp_path / "wrong.json", tmp_path / "cases/pipeline.json")
    assert "wrong" in tenon("test", "cases", "--update", "--verify", status=3).stdout
    assert (tmp_path / "cases/m.golden").read_text() == stored


def test_without_onnxruntime_tenon_judges_unless_it_was_asked_for(tenon):
    said = json.loads(tenon(*OPT, VIRTUAL_ENV="").stdout)["verify"]
    assert said["judge"] == "tenon" and said["why"]
    assert "(Unavailable)" in tenon(*OPT, "--judge", "onnxruntime", status=1, VIRTUAL_ENV="").stderr


def test_python_verifies_models_predictors_and_parts(tmp_path):
    model, wrong = tmp_path / "m.onnx", {"pipeline": tmp_path / "wrong.json", "verify": True}
    found = module.create_predictor(model, verify=True, data=tmp_path / "in.npz").report.verified
    assert (found.judge, len(found.inputs), found.outputs[0].name) == ("onnxruntime", 1, "y")
    assert module.run_passes(model).report.verified is None
    for job in (module.optimize, module.create_predictor):
        with pytest.raises(module.OutputsChanged, match="output 'y'") as failure:
            job(onnx.load(model), **wrong)
        assert failure.value.findings.judge == "onnxruntime"
        job(model, **wrong, data={"x": np.zeros((1, 8), np.float32), "k": np.float32([1])})
        job(model, **wrong, atol=1.0)
    with pytest.raises(module.OutputsChanged):
        module.partition(model, tmp_path / "parts", target="tensorrt", **wrong)
    with pytest.raises(module.OutputsChanged) as failure:
        module.optimize(model, **wrong, verify_each=True)
    assert failure.value.pass_name == "my_pass"


@pytest.mark.parametrize(
    "surgery",
    [
        {"outputs": ["a", "m"]},
        {"inputs": ["r", "k"]},
        {"rename": {"x": "k", "k": "x", "y": "z"}},
        {"type": {"x": "float64", "y": "float16"}},
        {"const": {"k": 2.5}},
        {"shape": {"x": ["batch", 8]}},
        {"shape": {"x": [5, 8]}, "const": {"k": 3}, "rename": {"x": "in"}, "outputs": ["y", "a"]},
        {"inputs": ["a", "k"], "shape": {"a": [1, 11]}},
    ],
    ids=json.dumps,
)
def test_surgery_is_judged_against_the_file(tmp_path, surgery):
    onnx.save(
        onnx.load(tmp_path / "m.onnx"),
        tmp_path / "e.onnx",
        save_as_external_data=True,
        size_threshold=64,
    )
    found = verified(tmp_path / "e.onnx", **surgery)
    assert (found.judge, found.why) == ("onnxruntime", "")


def test_a_model_that_onnxruntime_refuses_is_judged_by_tenon():
    found = verified(parse("g (double[4] x) => (y) { y = Softsign(x) }"))
    assert found.judge == "tenon" and "Softsign" in found.why


def test_a_file_that_onnxruntime_no_longer_runs_is_a_fault(tmp_path):
    wide = "d = Cast<to=11>(x) s = Softsign(d) y = Cast<to=1>(s)"
    save_rule(tmp_path / "wide.json", "y = Softsign(x)", wide)
    model = parse("g (float[4] x) => (y) { y = Softsign(x) }")
    assert verified(model, pipeline=tmp_path / "wide.json", judge="tenon").judge == "tenon"
    with pytest.raises(module.OutputsChanged, match="refuses the written model"):
        verified(model, pipeline=tmp_path / "wide.json")


def test_a_node_on_which_onnxruntime_contradicts_the_standard_is_no_alarm():
    graph = """g (float[1,1,7,7] x) => (y) {
        p = MaxPool<auto_pad="SAME_UPPER", kernel_shape=[3,3], dilations=[2,2]>(x)
        i = Identity(p) y = Relu(i) }"""
    assert verified(parse(graph), verify_each=True).judge == "onnxruntime"


def test_onnxruntime_gets_the_same_draws(tmp_path):
    model = parse("g (float[N,8] x) => (y) { r = RandomNormalLike(x) s = Add(x, r) y = Relu(s) }")
    for job in (module.run_passes, module.create_predictor):
        found = job(model, verify=True).report.verified
        assert (found.judge, found.not_compared) == ("onnxruntime", [])
        with pytest.raises(module.OutputsChanged):
            job(model, verify=True, pipeline=tmp_path / "wrong.json")


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[64] x) => (y) { s = Mul(x, x) c = Mul(s, x) y = Cast<to=6>(c) }",
        "g (int32[4] x, float[4] e) => (y) { y = Pow(x, e) }",
        "g (float[3,3,3,1] x) => (y) { y = MeanVarianceNormalization(x) }",
        'g (float[1,1,3,2] x, float[1,2,4,2] at) => (y) { y = GridSample<mode="bicubic">(x, at) }',
    ],
)
def test_what_right_runtimes_differ_on_is_no_alarm(graph):
    assert module.create_predictor(parse(graph), verify=True).report.verified.judge == "onnxruntime"


def test_a_set_that_tenon_judges_in_place_of_onnxruntime_says_so():
    found = verified(parse("g (float[64] x) => (y) { y = Cast<to=6>(x) }"))
    assert found.judge == "onnxruntime" and "tenon" not in found.inputs[0]
    assert "made-up inputs, times 64, judged by tenon" in found.inputs


@pytest.mark.parametrize("opset", [24, 25])
def test_onnxruntime_loads_what_becomes_of_a_silu(opset):
    model = parse("g (float[64] x) => (y) { s = Sigmoid(x) y = Mul(x, s) }")
    model.opset_import[0].version = opset
    assert verified(model).result_run_by == "onnxruntime"


def test_compare_gives_the_verdict_when_tenon_cannot_run_to_the_end(tenon, tmp_path):
    head = "g (float[N,8] x) => (y) "
    save(tmp_path / "a.onnx", head + "{ y = Relu(x) }")
    save(tmp_path / "b.onnx", head + "{ r = Relu(x) y = Reshape(r, row) }", row=np.int64([1, 8]))
    assert "fails to run" in tenon("compare", "a.onnx", "b.onnx", status=3).stdout
    save(tmp_path / "a.onnx", head + "{ s = Cast<to=8>(x) y = Cast<to=1>(s) }")
    said = tenon("compare", "a.onnx", "a.onnx", **ENGINE).stdout
    assert "No more tensors" in said and "outputs agree" in said


def quantized_layers():
    """Deep enough for one flipped integer to change all that follow."""
    body, weights = "h0 = Identity(x)", {"s": np.float32(0.03), "z": np.int8(0)}
    for i in range(24):
        body += f" q{i} = QuantizeLinear(h{i}, s, z) d{i} = DequantizeLinear(q{i}, s, z)"
        body += f" m{i} = MatMul(d{i}, w{i}) h{i + 1} = {'Relu' if i == 0 else 'Identity'}(m{i})"
        weights[f"w{i}"] = normal(128, 128, seed=i) / 11
    return parse(f"g (float[64,128] x) => (h24) {{ {body} }}", **weights)


def test_a_fault_below_a_quantised_models_noise_is_found(tmp_path):
    assert module.create_predictor(quantized_layers(), verify=True).report.verified.outputs
    scaled = "r = LeakyRelu<alpha=0.0>(x) k = Constant<value=float {{{}}}>() y = Mul(r, k)"
    save_rule(tmp_path / "right.json", "y = Relu(x)", scaled.format(1.0000001))
    save_rule(tmp_path / "wrong.json", "y = Relu(x)", scaled.format(1.00005))
    assert verified(quantized_layers(), pipeline=tmp_path / "right.json").outputs
    with pytest.raises(module.OutputsChanged, match="tensor '[hm]1'"):
        verified(quantized_layers(), pipeline=tmp_path / "wrong.json")


def test_a_fault_before_a_saturated_sigmoid_is_found(tmp_path):
    body = "t = Tanh(x) r = Relu(t) s = Sub(r, far) y = Sigmoid(s)"
    model = parse(f"g (float[64] x) => (y) {{ {body} }}", far=np.float32(30))
    with pytest.raises(module.OutputsChanged, match="tensor 's'"):
        verified(model, pipeline=tmp_path / "wrong.json")


@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8", "int4"])
def test_a_precision_is_judged_by_its_own_sensitivity(tmp_path, precision):
    body = "a = MatMul(x, v) r = Relu(a) y = MatMul(r, w)"
    model = parse(
        f"g (float[N,128] x) => (y) {{ {body} }}", v=normal(128, 128), w=normal(128, 128, seed=1)
    )
    assert verified(model, precision=precision).outputs[0].relative_error > 1e-5
    save_rule(tmp_path / "wrong.json", "y = Relu(x)", "y = Abs(x)")
    with pytest.raises(module.OutputsChanged):
        verified(model, precision=precision, pipeline=tmp_path / "wrong.json")


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_bound_on_the_error_is_the_tolerance(tmp_path, precision):
    body = "a = MatMul(x, v) r = Relu(a) y = MatMul(r, w)"
    model = parse(
        f"g (float[N,64] x) => (y) {{ {body} }}", v=normal(64, 64), w=normal(64, 64, seed=1)
    )
    np.savez(tmp_path / "typical.npz", x=normal(64, 64, seed=2))
    job = {"precision": precision, "calibration": tmp_path / "typical.npz", "max_error": 0.03}
    found = verified(model, **job)
    assert "0.03" in found.tolerance and 0 < found.outputs[0].relative_error <= 0.03
    save_rule(tmp_path / "wrong.json", "y = Relu(x)", "y = LeakyRelu<alpha=0.05>(x)")
    with pytest.raises(module.OutputsChanged, match="of its L2 norm"):
        verified(model, **job, pipeline=tmp_path / "wrong.json")


def test_seeded_faults_are_caught(tmp_path):
    graph = """g (float[1,3,12,12] x) => (y) {
        c = Conv<pads=[1,1,1,1]>(x, w, b) n = BatchNormalization(c, gamma, b, b, variance)
        p = Clip(n, low, high) l = LeakyRelu(c) j = Concat<axis=1>(p, l) r = Relu(j)
        f = Flatten<axis=2>(r) m = Gemm(f, v) d = Div(m, high) y = Softmax(d) }"""
    save(
        tmp_path / "net.onnx",
        graph,
        w=normal(4, 3, 3, 3),
        b=normal(4, seed=1),
        gamma=normal(4, seed=2),
        variance=np.float32([1, 2, 0.1, 3]),
        low=np.float32(0),
        high=np.float32(6),
        v=normal(144, 10) / 12,
    )
    assert alarm(tmp_path / "net.onnx") is None
    faults = visible_faults(tmp_path / "net.onnx", itertools.count())
    chosen = [fault for fault, _ in itertools.islice(faults, 4 * len(KINDS))]
    assert len(chosen) == 4 * len(KINDS)
    assert [fault.description for fault in chosen if not alarm(tmp_path / "net.onnx", fault)] == []
