"""Models in the forms in which they are downloaded: real ones, and tiny ones by the same tools."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon as library

from benchmarks.zoo import PUBLISHED, zoo_model
from tests.python.published_forms import WORDS, build_decoders, fuse

pytestmark = pytest.mark.large

# A share of the result's norm. Where activations are rounded, a last bit may flip a level.
TOLERANCE = {"minilm_int8": 0.1, "minilm_int8_fused": 0.1, "smollm2_q4": 0.1}


def distance(actual, expected):
    assert actual.shape == expected.shape
    expected = expected.astype(np.float32)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_agrees(name, results):
    for output, expected in np.load(zoo_model(name) / "expected.npz").items():
        assert distance(results[output], expected) < TOLERANCE.get(name, 1e-4), output


@pytest.mark.parametrize("name", PUBLISHED)
def test_runs(name, tenon):
    folder = zoo_model(name)
    assert_agrees(name, tenon.run(folder / "model.onnx", folder / "inputs.npz"))


@pytest.mark.parametrize("name", PUBLISHED)
def test_verifies_through_opt(name, tenon, ort):
    folder = zoo_model(name)
    tenon(
        "opt", folder / "model.onnx", "-o", "out.onnx", "--verify", "--data", folder / "inputs.npz"
    )
    assert_agrees(name, ort(tenon.folder / "out.onnx", np.load(folder / "inputs.npz")))


@pytest.mark.parametrize("name", PUBLISHED)
def test_agrees_in_standard_onnx(name, tenon, ort):
    folder, out = zoo_model(name), tenon.folder / "out.onnx"
    tenon("opt", folder / "model.onnx", "-o", out, "--passes", "contrib_lower_pass")
    onnx.checker.check_model(out)
    assert {node.domain for node in onnx.load(out, load_external_data=False).graph.node} == {""}
    assert_agrees(name, ort(out, np.load(folder / "inputs.npz")))


def assert_decodes_alike(model, feeds, steps, tolerance, target="cpu"):
    """Each runtime keeps its own cache. Both are given the tokens that onnxruntime chooses."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    predictor = library.create_predictor(model, threads=1, target=target)
    assert predictor.fallbacks == []

    def following(results, tokens, mask):
        cache = {n.replace("present", "past_key_values"): results[n] for n in names[1:]}
        named = {"input_ids": tokens, "attention_mask": mask}
        named["position_ids"] = np.full_like(tokens, mask.shape[1] - 1)
        return {name: (cache | named)[name] for name in feeds}

    ours = theirs = feeds
    for step in range(steps):
        actual = predictor.run(ours)
        expected = dict(zip(names, session.run(names, theirs), strict=True))
        assert distance(actual["logits"], expected["logits"]) < tolerance, step
        tokens = expected["logits"][:, -1:].argmax(-1)
        mask = np.pad(ours["attention_mask"], [(0, 0), (0, 1)], constant_values=1)
        ours, theirs = following(actual, tokens, mask), following(expected, tokens, mask)


def without_rounding(model):
    """MatMulNBits then leaves its activations in float32."""
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 1
    return model


def test_smollm2_decodes_with_its_cache():
    folder = zoo_model("smollm2_q4")
    model, feeds = onnx.load(folder / "model.onnx"), dict(np.load(folder / "inputs.npz"))
    # Its rounding moves onnxruntime's own logits by up to 0.11.
    assert_decodes_alike(model, feeds, 64, 0.2)
    assert_decodes_alike(without_rounding(model), feeds, 64, 1e-4)


# The builder writes MultiHeadAttention and RotaryEmbedding for float32 on a GPU.
DECODERS = (
    *(f"{family}-fp32-cpu" for family in ("Llama", "Qwen3", "Phi", "Phi3", "Gemma", "Gemma2")),
    *(f"{family}-int4-cpu" for family in ("Llama", "Phi3", "Gemma3Text")),
    *("Llama-fp32-cuda", "Llama-fp16-cuda", "Qwen3-fp16-cuda", "Qwen2-int4-cuda"),
)


@pytest.mark.parametrize("form", DECODERS)
def test_decoders_of_onnxruntime_genai(form, exported, ort):
    model = without_rounding(onnx.load(exported(build_decoders, DECODERS) / form / "model.onnx"))
    ids = np.random.default_rng(0).integers(WORDS, size=(2, 6))
    named = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    named["position_ids"] = np.tile(np.arange(6), (2, 1))
    cache = model.graph.input[-1].type.tensor_type
    _, heads, _, depth = (size.dim_value for size in cache.shape.dim)
    past = np.zeros((2, heads, 0, depth), onnx.helper.tensor_dtype_to_np_dtype(cache.elem_type))
    feeds = {value.name: named.get(value.name, past) for value in model.graph.input}
    tolerance = 1e-2 if past.dtype == np.float16 else 1e-4
    assert_decodes_alike(model, feeds, 6, tolerance)
    standard = library.optimize(model, passes=["contrib_lower_pass"])
    assert distance(ort(standard, feeds)["logits"], ort(model, feeds)["logits"]) < tolerance


FAMILIES = ("bart", "gpt2", "t5", "unet")


@pytest.mark.parametrize("family", FAMILIES)
def test_results_of_the_transformers_optimizer(family, exported, ort):
    """The oracle is the model before fusion, since some of its operators are for GPUs alone."""
    folder = exported(fuse, FAMILIES)
    fused, feeds = folder / f"{family}.onnx", dict(np.load(folder / f"{family}.npz"))
    expected = ort(folder / f"{family}.source.onnx", feeds)["y"]
    assert any(node.domain == "com.microsoft" for node in onnx.load(fused).graph.node)
    assert distance(library.create_predictor(fused).run(feeds)["y"], expected) < 1e-4
    standard = library.optimize(fused, passes=["contrib_lower_pass"])
    assert distance(ort(standard, feeds)["y"], expected) < 1e-4
