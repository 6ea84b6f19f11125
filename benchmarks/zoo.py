"""The models that tenon is measured on, made once and kept in the cache folder."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

NAMES = ("resnet50", "mobilenet_v2", "efficientnet_b0", "vit_b_16", "bert-base", "gpt2", "crnn")
# Any of those with "_qdq" or "_qoperator" is quantised statically, and with "_int8" dynamically.
SCHEMES = ("qdq", "qoperator", "int8")
QUANTIZED = (
    "resnet50_qdq",
    "mobilenet_v2_qdq",
    "efficientnet_b0_qdq",
    "bert-base_int8",
    "vit_b_16_int8",
)
# Real weights, in the forms in which they are downloaded.
PUBLISHED = (
    "minilm",
    "minilm_fused",
    "minilm_int8",
    "minilm_int8_fused",
    "minilm_q4",
    "minilm_q4_standard",
    "smollm2_q4",
)
DETECTOR = "mask_rcnn"

_ROOT = Path(__file__).resolve().parents[1]
_EXPORTER = Path(__file__).with_name("make_zoo.py")
_QUANTIZER = Path(__file__).with_name("make_quantized.py")


def is_quantized(name: str) -> bool:
    source, _, scheme = name.rpartition("_")
    return source in NAMES and scheme in SCHEMES


def zoo_model(name: str) -> Path:
    """The folder that holds the model's model.onnx, inputs.npz and expected.npz."""
    key = hashlib.sha256(_EXPORTER.read_bytes()).hexdigest()[:12]
    zoo = Path(os.environ["TENON_CACHE"]) / f"zoo-{key}"
    if not (zoo / name / "expected.npz").exists():
        command: list[Path | str] = [_EXPORTER, zoo, name]
        if is_quantized(name):
            source, _, scheme = name.rpartition("_")
            command = [_QUANTIZER, zoo_model(source), zoo / name, scheme]
        elif name in PUBLISHED:
            command = ["-m", "benchmarks.make_published", zoo / name, name]
        elif name == DETECTOR:
            command = ["-m", "benchmarks.make_detector", zoo / name]
        subprocess.run([sys.executable, *command], check=True, stdout=sys.stderr, cwd=_ROOT)
    return zoo / name
