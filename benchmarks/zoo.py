"""The seven architectures that tenon is measured on, exported once and kept in the cache folder."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

NAMES = ("resnet50", "mobilenet_v2", "efficientnet_b0", "vit_b_16", "bert-base", "gpt2", "crnn")

_EXPORTER = Path(__file__).with_name("make_zoo.py")


def zoo_model(name: str) -> Path:
    """The folder that holds the model's model.onnx, inputs.npz and expected.npz."""
    key = hashlib.sha256(_EXPORTER.read_bytes()).hexdigest()[:12]
    zoo = Path(os.environ["TENON_CACHE"]) / f"zoo-{key}"
    if not (zoo / name / "expected.npz").exists():
        subprocess.run([sys.executable, _EXPORTER, zoo, name], check=True, stdout=sys.stderr)
    return zoo / name
