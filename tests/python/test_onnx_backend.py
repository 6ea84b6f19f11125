"""tenon.backend under ONNX's own runner, and by hand. tests/conformance has the lists of cases."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import pytest
import tenon
from onnx.backend.test.loader import load_model_tests
from onnx.helper import make_node

from tests.python.small_models import normal, parse

LISTS = Path(__file__).resolve().parents[1] / "conformance"
REFUSED = set((LISTS / "known_refusals.txt").read_text().splitlines())
WRONG = set((LISTS / "wrong_expectations.txt").read_text().splitlines())
# The runner's fifth kind, "real", may download its models.
KINDS = {
    "node": "Node",
    "simple": "Simple",
    "pytorch-converted": "PyTorchConverted",
    "pytorch-operator": "PyTorchOperator",
}


class Backend(tenon.backend.Backend):
    """The runner would skip what is not compatible, and the test must see why."""

    latest = None

    @classmethod
    def is_compatible(cls, model):
        return True

    @classmethod
    def prepare(cls, model, device):
        cls.latest = super().prepare(model, device, threads=1)
        return cls.latest


class Runner(onnx.backend.test.BackendTest):
    @classmethod
    def assert_similar_outputs(cls, expected, outputs, rtol, atol, model_dir=None):
        """The runner's own ignores a sequence's length and types, and fails on a scalar in one.

        Some expected zeros have float32's rounding in them, up to 2e-7.
        """
        assert len(outputs) == len(expected)
        for wanted, given in zip(expected, outputs, strict=True):
            assert isinstance(given, list) == isinstance(wanted, list)
            pair = (wanted, given) if isinstance(wanted, list) else ([wanted], [given])
            super().assert_similar_outputs(*pair, rtol, max(atol, 1e-6), model_dir)


@pytest.fixture(scope="module")
def suites():
    return Runner(Backend).test_cases


def outcome(suite, case):
    name = f"{case.name}_cpu"
    try:
        getattr(suite(name), name)()
    except tenon.Unimplemented:
        return "refused"
    except AssertionError as error:
        return "differs" if "Not equal to tolerance" in str(error) else str(error)
    backends = {fallback.backend for fallback in Backend.latest.predictor.fallbacks}
    return "passes on an engine" if "onnxruntime" in backends else "passes"


def allowed(case):
    """As in conformance_test.cc, save that a predictor may hand a node to ONNX Runtime."""
    if case.name in WRONG:
        return {"differs"}
    if case.name in REFUSED:
        return {"refused", "passes on an engine"}
    graph = onnx.load(f"{case.model_dir}/model.onnx").graph
    if any(node.op_type.startswith(("Random", "Bernoulli")) for node in graph.node):
        return {"differs", "passes"}
    trains = "training_dropout" in case.name or any("training" in n.domain for n in graph.node)
    ports = [*graph.input, *graph.output]
    if trains or any(p.type.tensor_type.elem_type == onnx.TensorProto.STRING for p in ports):
        return {"refused", "passes", "passes on an engine"}
    return {"passes"}


@pytest.mark.parametrize("kind", KINDS)
def test_onnxs_runner(suites, kind, caplog):
    caplog.set_level("ERROR", "tenon")
    suite, cases = suites[f"OnnxBackend{KINDS[kind]}ModelTest"], load_model_tests(kind=kind)
    assert cases and all(case.model_dir and not case.url for case in cases)
    outcomes = {case.name: outcome(suite, case) for case in cases}
    assert {c.name: outcomes[c.name] for c in cases if outcomes[c.name] not in allowed(c)} == {}


SCALED = parse("g (float[2] k, float[N,2] x) => (y, z) { y = Mul(x, k) z = Neg(x) }", k=normal(2))
X = normal(3, 2, seed=1)


def test_inputs_and_outputs_go_by_position_or_by_name():
    prepared = pickle.loads(pickle.dumps(tenon.backend.prepare(SCALED, threads=1)))
    for inputs, k in [(X, normal(2)), ([X], normal(2)), ({"x": X}, normal(2)), ([X[0], X], X[0])]:
        outputs = pickle.loads(pickle.dumps(prepared.run(inputs)))
        np.testing.assert_array_equal(outputs[0], X * k)
        np.testing.assert_array_equal(outputs["z"], -X)
    np.testing.assert_array_equal(tenon.backend.run_model(SCALED, [X]).z, -X)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([X, X, X], "3 inputs were given for"),
        ({"xx": X}, "no input 'xx'"),
        ({}, "'x'"),
        ([X.astype(np.float64)], "float64"),
    ],
)
def test_bad_inputs_are_named(inputs, message):
    with pytest.raises(tenon.Error, match=message):
        tenon.backend.run_model(SCALED, inputs)


def test_a_sequence_takes_a_list_of_its_own_type():
    prepared = tenon.backend.prepare(parse("g (seq(float) s) => (n) { n = SequenceLength(s) }"))
    assert prepared.run([[]]).n == 0
    for bad, message in [(X[0, 0], "give a list"), ([X[0, 0], np.int64(1)], "item 1 is int64")]:
        with pytest.raises(tenon.InvalidArgument, match=f"input 's': .*{message}"):
            prepared.run([bad])


def test_maps_are_dicts():
    graph = "g (float[1,2] x) => (seq(map(int64, float)) y) {"
    model = parse(graph + "y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(x) }")
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    assert tenon.backend.run_model(model, np.float32([[1, 2]])).y == [{7: 1, 9: 2}]

    graph = "g (map(int64, float) m) => (float[1,2] y) {"
    model = parse(graph + "y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [7, 9]>(m) }")
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    assert tenon.backend.run_model(model, [{9: 2.0}]).y.tolist() == [[0, 2]]


def test_run_node():
    run_node = tenon.backend.run_node
    (y,) = run_node(make_node("Clip", ["x", "", "high"], ["y"]), [X, np.float32(0)])
    np.testing.assert_array_equal(y, np.minimum(X, 0))
    (y,) = run_node(make_node("Mul", ["x", "x"], ["y"]), [X, X])
    np.testing.assert_array_equal(y, X * X)
    (y,) = run_node(make_node("Unsqueeze", ["x"], ["y"], axes=[0]), X, opset_version=11)
    np.testing.assert_array_equal(y, X[None])
    (y,) = run_node(make_node("ConcatFromSequence", ["s"], ["y"], axis=0), [[X, X[:1]]])
    np.testing.assert_array_equal(y, np.concatenate([X, X[:1]]))
    node = make_node("Binarizer", ["x"], ["y"], domain="ai.onnx.ml")
    np.testing.assert_array_equal(run_node(node, [X]).y, X > 0)


def test_it_says_what_it_can_run():
    assert tenon.backend.supports_device("CPU")
    assert not tenon.backend.supports_device("CUDA:999")
    assert not tenon.backend.supports_device("TPU")
    assert tenon.backend.is_compatible(SCALED)
    assert not tenon.backend.is_compatible(SCALED, "TPU")
    assert not tenon.backend.is_compatible(parse("g (float[1] x) => (y) { y = my.Unknown(x) }"))


def test_importing_tenon_does_not_import_onnx():
    script = "import sys, tenon; assert 'onnx' not in sys.modules; tenon.backend.prepare"
    subprocess.run([sys.executable, "-c", script], check=True)
