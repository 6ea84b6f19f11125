import os
import subprocess
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("TENON_EXAMPLES", ROOT / "bazel-bin/examples"))
MODEL = ROOT / "examples/model.onnxtxt"


def example(name, *arguments):
    return subprocess.run(
        [PROGRAMS / name, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def test_every_builder_method(tmp_path):
    output = example("pass_builder", MODEL, tmp_path)
    listed = ["simplify_with_basic_ops", "graph_viz", "conv_bn_fuse", "graph_viz"]
    assert "TurnOnDebug\n" + "".join(f"  - {name}_pass\n" for name in listed) in output
    assert "  - op_stats_pass\n  - ir_graph_to_program_pass\n" in output
    assert (tmp_path / "1_ir_conv_bn_fuse_pass.dot").exists()
    assert "BatchNormalization" not in operators(tmp_path / "small.onnx")


def test_a_pipeline_file(tmp_path):
    output = example("pipeline_file", MODEL, ROOT / "examples/pipeline.json", tmp_path / "o.onnx")
    assert "conv_bn_fuse_pass: 1 rewrites" in output
    assert "fc_fuse_pass" not in output
    assert "BatchNormalization" not in operators(tmp_path / "o.onnx")


def test_a_predictor():
    # The image's mean is 4, so the channels come to 3 and -3 before x / (|x| + 1).
    assert example("predict", MODEL) == "0.750 -0.750\n"


def test_a_pass_of_ones_own():
    output = example("own_pass", MODEL)
    assert "scores: float32[batch, 2] = Softsign(f)" in output
    assert "Abs" not in output


def test_the_demo(tmp_path, ort):
    assert "from 12 nodes" in example("demo", tmp_path)
    assert len(list(tmp_path.glob("*/*.svg"))) == 4
    image = {"image": np.random.default_rng(0).normal(size=(3, 3, 32, 32)).astype(np.float32)}
    before, after = (ort(tmp_path / name, image)["logits"] for name in ("model.onnx", "small.onnx"))
    np.testing.assert_allclose(after, before, atol=1e-4)


FOUR_LINES = (
    "  - attention_lstm_fuse_pass\n  - graph_viz_pass\n  - fc_gru_fuse_pass\n  - graph_viz_pass\n"
)


def test_paddles_example_prints_four_lines():
    assert example("paddle/paddle_program") == FOUR_LINES


def test_paddles_example_runs_a_paddle_model(tenon, shared):
    folder = shared / "models/paddle/ppocr_v2_cls"
    program, params = next(folder.glob("*.pdmodel")), next(folder.glob("*.pdiparams"))
    printed = example("paddle/paddle_program", program, params, "1", "3", "48", "192")
    ones = {"x": np.ones((1, 3, 48, 192), np.float32)}
    (expected,) = tenon.run(folder, ones, "--target", "reference").values()
    values = np.array(printed.removeprefix(FOUR_LINES).split(), np.float32)
    np.testing.assert_allclose(values, expected.ravel(), atol=1e-4)
