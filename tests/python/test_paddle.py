"""Paddle models, with Paddle itself as the oracle."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.python.paddle_cases import CASES, FORMATS, NETWORKS, make
from tests.python.paddle_files import field

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def saved(exported):
    return lambda form, name: exported(make, form) / name


def assert_agree(outputs, expected, tolerance=2e-5):
    assert sorted(outputs) == sorted(expected)
    faults = []
    for i, (name, wanted) in enumerate(expected.items()):
        actual = outputs[name]
        if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
            faults.append(f"{i}: {actual.dtype}{actual.shape}, not {wanted.dtype}{wanted.shape}")
        elif wanted.dtype.kind != "f":
            faults += [] if np.array_equal(actual, wanted) else [f"{i}: other integers"]
        elif not np.allclose(actual, wanted, 1e-4, tolerance, equal_nan=True):
            faults.append(f"{i}: off by {np.abs(actual - wanted).max()}")
    assert not faults, "; ".join(faults)


@pytest.mark.parametrize(("form", "name"), [*CASES, *((f, n) for f in FORMATS for n in NETWORKS)])
@pytest.mark.parametrize("runner", ["reference", "cpu", "onnxruntime"])
def test_a_program_gives_what_paddle_gives(tenon, ort, saved, form, name, runner):
    folder = saved(form, name)
    inputs = dict(np.load(folder / "inputs.npz"))
    if runner == "onnxruntime":
        tenon("opt", folder, "-o", "out.onnx")
        onnx.checker.check_model(tenon.folder / "out.onnx", full_check=True)
        outputs = ort(tenon.folder / "out.onnx", inputs)
    else:
        outputs = tenon.run(folder, inputs, "--target", runner, "--threads", 1)
    assert_agree(outputs, np.load(folder / "expected.npz"))


@pytest.mark.parametrize("form", FORMATS)
def test_every_translated_operator_is_in_a_case_and_in_the_manual(saved, form):
    sources = "".join(path.read_text() for path in ROOT.glob("formats/paddle/operators/*.cc"))
    lists = "".join(re.findall(r"^Translations \w+\(\) \{(.*?)^\}", sources, re.S | re.M))
    entries = re.findall(
        r'^      (?:\{|\w+\()"([^"]*)",\s+"([^"]*)"', re.sub(r'"\s+"', "", lists), re.M
    )
    translated = {name for entry in entries for name in entry[FORMATS.index(form)].split()}
    assert len(translated) > 150
    programs = b"".join(path.read_bytes() for path in saved(form, "").glob(f"*/model.{form}"))

    def occurs(name):
        if form == "pdmodel":
            return field(3, name) in programs
        return re.search(rf'"#":"[01]\.{name.removeprefix("builtin.")}_?"'.encode(), programs)

    assert sorted(name for name in translated if not occurs(name)) == []
    manual = set(re.findall(r"[\w.]*\w", (ROOT / "docs/paddle-models.md").read_text()))
    assert translated - manual == set()


def kernels(tenon, model, data):
    report = tenon.json("bench", model, "--data", data, "--runs", 1, "--threads", 1)
    assert [kernel for kernel in report["kernels"] if kernel["backend"] == "reference"] == []
    return Counter(kernel["op"].removeprefix("tenon.") for kernel in report["kernels"])


@pytest.mark.parametrize("form", FORMATS)
def test_quantised_layers_run_in_integers(tenon, saved, form):
    folder = saved(form, "quantized_layers")
    counts = kernels(tenon, folder, folder / "inputs.npz")
    assert (counts["QuantizedConv"], counts["QuantizedMatMul"]) == (2, 2)


@pytest.mark.parametrize("form", FORMATS)
def test_the_passes_fuse_what_the_importer_writes(tenon, saved, form):
    cnn = kernels(tenon, saved(form, "cnn"), saved(form, "cnn") / "inputs.npz")
    assert (cnn["FusedConv"], cnn["FullyConnected"]) == (3, 1)
    assert not cnn.keys() & {"BatchNormalization", "HardSwish", "Clip", "Relu", "Add"}
    encoder = kernels(tenon, saved(form, "encoder"), saved(form, "encoder") / "inputs.npz")
    assert (encoder["MultiHeadAttention"], encoder["EmbeddingLayerNorm"]) == (2, 1)
    assert not encoder.keys() & {"MatMul", "Softmax", "Transpose", "Gelu", "Add"}


@pytest.mark.parametrize("name", ["ppocr_v2_cls", "ppocr_v3_det", "ppocr_v2_rec_en_lstm"])
def test_a_published_model_gives_its_expected_outputs(tenon, ort, shared, name):
    folder = shared / "models/paddle" / name
    inputs, expected = dict(np.load(folder / "inputs.npz")), np.load(folder / "expected.npz")
    # The classifier declares sizes that nobody feeds it.
    flags = ["--shape", "x=n,3,48,192"] if name == "ppocr_v2_cls" else []
    outputs = tenon.run(folder, inputs, *flags)
    assert_agree(outputs, expected, 1e-4)
    tenon("opt", folder, "-o", "out.onnx", *flags)
    onnx.checker.check_model(tenon.folder / "out.onnx", full_check=True)
    assert_agree(ort(tenon.folder / "out.onnx", inputs), expected, 1e-4)
    assert "BatchNormalization" not in kernels(tenon, folder, folder / "inputs.npz")


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("gesture", "gesture_rec_fluid"),
        ("rnet", "mtcnn_rnet_per_variable/__model__"),
        ("pnet", "mtcnn_pnet/PNet.pdmodel"),
        ("large_pnet", "mtcnn_pnet"),
    ],
)
def test_a_published_model_agrees_with_paddle(tenon, ort, shared, exported, name, path):
    models = shared / "models/paddle"
    folder = exported(make, "pdmodel", str(models)) / name
    inputs, expected = dict(np.load(folder / "inputs.npz")), np.load(folder / "expected.npz")
    assert_agree(tenon.run(models / path, inputs), expected, 1e-4)
    tenon("opt", models / path, "-o", "out.onnx")
    assert_agree(ort(tenon.folder / "out.onnx", inputs), expected, 1e-4)


@pytest.mark.parametrize("form", FORMATS)
def test_declared_sizes_are_a_default_and_open_ones_are_unrelated(tenon, saved, form):
    text = tenon("print", saved(form, "cnn"), "--shape", "x=n,3,40,24").stdout
    assert "[n, 8, 20, 12]" in text
    tenon("opt", saved(form, "resampling"), "-o", "out.onnx")
    inputs = onnx.load(tenon.folder / "out.onnx").graph.input
    names = [size.dim_param for port in inputs for size in port.type.tensor_type.shape.dim]
    assert all(count == 1 for name, count in Counter(names).items() if name)
