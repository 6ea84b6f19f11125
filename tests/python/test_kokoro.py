"""Kokoro-82M, a speech model, in float32 and dynamically quantised."""

import numpy as np
import onnx
import pytest
import tenon

pytestmark = pytest.mark.large

FEEDS = {
    "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 0]]),
    "style": np.random.default_rng(0).standard_normal((1, 256), np.float32) / 10,
    "speed": np.array([1.5], np.float32),
}


def load(file):
    from huggingface_hub import hf_hub_download

    return onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", f"onnx/{file}"))


def distance(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-9)


@pytest.mark.parametrize("file", ["model.onnx", "model_quantized.onnx"])
def test_it_runs_and_each_stretch_agrees_with_onnxruntime(ort, file):
    """The model takes the phases of a spectrum that is mostly rounding noise, so onnxruntime's own
    waveform changes with its optimisations. And one flipped level changes how long the sounds are.
    So the graph is cut at those nodes, and goes on from onnxruntime's results.
    """
    model = load(file)
    waveform = tenon.create_predictor(model).run(FEEDS)["waveform"]

    cuts = [node for node in model.graph.node if node.op_type in ("STFT", "DynamicQuantizeLinear")]
    read, made = {node.input[0] for node in cuts}, [name for node in cuts for name in node.output]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in [*sorted(read), *made])
    expected = ort(model, FEEDS)
    assert np.isfinite(waveform).all()
    assert waveform.size == pytest.approx(expected["waveform"].size, rel=0.15)

    del model.graph.output[-len(made) :]
    for node in cuts:
        model.graph.node.remove(node)
    for name in made:
        element = onnx.helper.np_dtype_to_tensor_dtype(expected[name].dtype)
        port = onnx.helper.make_tensor_value_info(name, element, expected[name].shape)
        model.graph.input.append(port)
    results = tenon.create_predictor(model).run(FEEDS | {name: expected[name] for name in made})
    errors = {name: distance(actual, expected[name]) for name, actual in results.items()}
    assert {name: error for name, error in errors.items() if not error < 1e-2} == {}
