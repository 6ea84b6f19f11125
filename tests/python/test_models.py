"""Real models, against outputs that onnxruntime gave for the original.

Tests marked `large` export or download hundreds of megabytes: `./dev python -m pytest -m large`.
"""

import json

import numpy as np
import onnx
import pytest

from benchmarks.zoo import NAMES, zoo_model

SMALL = ("mobilenet_v2", "crnn")
ZOO = [name if name in SMALL else pytest.param(name, marks=pytest.mark.large) for name in NAMES]

# As a share of the largest expected value. One flipped rounding moves a quantised model visibly.
TOLERANCES = {
    "basic_pitch": 1e-3,
    "cinecla_qdq": 3e-2,
    "dtln_stage1": 1e-3,
    "gtcrn_stream": 1e-3,
    "magika_v3_3": 1e-3,
    "minifas_dynamic_int8": 3e-2,
    "mnist_cntk": 1e-3,
    "ppocr_cls_paddle2onnx": 1e-3,
    "silero_vad_16k": 1e-3,
    "squeezenet_fp16": 1e-2,
    "yunet_n_dynamic": 1e-3,
}


def assert_close(actual, expected, tolerance=1e-3):
    assert set(actual) == set(expected)
    for name, value in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (value.dtype, value.shape)
        bound = tolerance * float(np.abs(value).max(initial=0))
        np.testing.assert_allclose(actual[name], value, rtol=0, atol=bound, err_msg=name)


def optimized(tenon, model, *flags):
    tenon("opt", model, "-o", "small.onnx", *flags)
    onnx.checker.check_model(tenon.folder / "small.onnx", full_check=True)
    return tenon.folder / "small.onnx"


def files(folder):
    return folder / "model.onnx", folder / "inputs.npz", dict(np.load(folder / "expected.npz"))


@pytest.mark.parametrize("name", ZOO)
@pytest.mark.parametrize("target", ["onnx", "cpu"])
def test_onnxruntime_agrees_on_an_optimized_zoo_model(tenon, ort, name, target):
    model, inputs, expected = files(zoo_model(name))
    result = optimized(tenon, model, "--target", target)
    assert_close(ort(result, np.load(inputs)), expected)
    assert "BatchNormalization" not in {node.op_type for node in onnx.load(result).graph.node}


@pytest.mark.parametrize("name", ZOO)
@pytest.mark.parametrize("order", ["default", "empty", "reversed", "twice"])
def test_any_list_runs_a_zoo_model_right_on_the_cpu_backend(tenon, name, order):
    model, inputs, expected = files(zoo_model(name))
    passes = tenon.json("passes", "--target", "cpu")["passes"]
    lists = {"default": passes, "empty": [], "reversed": passes[::-1], "twice": passes * 2}
    (tenon.folder / "p.json").write_text(json.dumps({"passes": lists[order]}))
    result = tenon.json("run", model, "--data", inputs, "-o", "out.npz", "--pipeline", "p.json")
    assert_close(dict(np.load(tenon.folder / "out.npz")), expected)
    assert result["fallbacks"] == []


@pytest.mark.large
@pytest.mark.parametrize("name", ["bert-base", "gpt2"])
def test_a_text_model_keeps_its_sizes_symbolic(tenon, ort, name):
    model, inputs, _ = files(zoo_model(name))
    text = tenon("print", model).stdout
    assert "[batch, sequence, 768]" in text
    assert "?" not in text
    result = optimized(tenon, model)
    for batch, sequence in ((1, 7), (3, 33)):
        feeds = {k: np.tile(v, (2, 1))[:batch, :sequence] for k, v in np.load(inputs).items()}
        expected = ort(model, feeds)
        assert_close(tenon.run(model, feeds), expected)
        assert_close(ort(result, feeds), expected)


@pytest.mark.parametrize("name", TOLERANCES)
def test_a_public_model_runs_and_optimizes_right(tenon, ort, shared, name):
    model, inputs, expected = files(shared / "models/onnx" / name)
    assert_close(tenon.run(model, inputs), expected, TOLERANCES[name])
    assert_close(ort(optimized(tenon, model), np.load(inputs)), expected, TOLERANCES[name])


def test_a_forest_passes_through_opt_and_needs_an_engine_to_run(tenon, ort, shared):
    model, inputs, expected = files(shared / "models/onnx/iris_forest_sklearn")
    outputs = ort(optimized(tenon, model), np.load(inputs))
    outputs["output_probability"] = np.float32(
        [list(row.values()) for row in outputs["output_probability"]]
    )
    assert_close(outputs, expected)
    message = tenon("run", model, "--data", inputs, status=1).stderr
    assert message.startswith("(Unavailable)")
    assert "TreeEnsembleClassifier" in message and "pip install" in message


def download(repository, file):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, file)


@pytest.mark.large
def test_minilm(tenon, ort):
    model = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(1000, 20000, (2, 19))
    mask = (np.arange(19) < [[19], [12]]).astype(np.int64)
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
    expected = ort(model, feeds)
    assert_close(ort(optimized(tenon, model), feeds), expected)
    assert_close(tenon.run(model, feeds), expected)


@pytest.mark.large
def test_a_piper_voice_without_noise(tenon, ort):
    model = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    phonemes = np.random.default_rng(0).integers(3, 60, (1, 25))
    feeds = {"input": phonemes, "input_lengths": np.array([25]), "scales": np.float32([0, 1, 0])}
    expected = ort(model, feeds)
    assert_close(ort(optimized(tenon, model), feeds), expected)
    assert_close(tenon.run(model, feeds), expected)


@pytest.mark.large
def test_a_rule_written_in_json_rewrites_a_zoo_model(tenon):
    model, _, _ = files(zoo_model("efficientnet_b0"))
    rule = {
        "name": "my_pass",
        "match": "(x) => (y) { s = Sigmoid(x)  y = Mul(x, s) }",
        "replace": "(x) => (y) { n = Neg(x)  s = Sigmoid(n)  m = Mul(x, s)  y = Sub(x, m) }",
    }
    (tenon.folder / "p.json").write_text(json.dumps({"rules": [rule], "passes": ["my_pass"]}))
    report = tenon.json("opt", model, "-o", "o.onnx", "--pipeline", "p.json", "--verify")
    assert report["passes"][0]["rewrites"] == 49


@pytest.mark.large
def test_bisect_finds_a_wrong_rule_among_the_default_passes(tenon):
    model, inputs, _ = files(zoo_model("bert-base"))
    match, replace = (f"(x) => (y) {{ y = {op}(x) }}" for op in ("Tanh", "Softsign"))
    pipeline = {
        "rules": [{"name": "wrong_pass", "match": match, "replace": replace}],
        "edits": [{"insert": "wrong_pass", "before": "conv_bn_fuse_pass"}],
    }
    (tenon.folder / "p.json").write_text(json.dumps(pipeline))
    job = [model, "--data", inputs, "--pipeline", "p.json"]
    tenon("opt", *job, "-o", "o.onnx", "--verify", status=3)
    assert not (tenon.folder / "o.onnx").exists()
    found = tenon.json("bisect", *job, status=3)
    assert (found["pass"], found["node"]) == ("wrong_pass", "/net/pooler/activation/Tanh")
