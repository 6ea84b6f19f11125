"""Prints how the zoo fits an accelerator, and how far its simulated device is from float32.

./dev python -m benchmarks.accelerator_error [--target tensorturbo] [MODEL ...]
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.zoo import NAMES, zoo_model


def shape_flags(inputs: Path) -> list[str]:
    """The flags that fix a model's inputs to the sizes of these arrays."""
    arrays = np.load(inputs).items()
    return [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in arrays if x.ndim > 0]


def row(name: str, target: str, scratch: Path) -> str:
    folder = zoo_model(name)
    inputs = folder / "inputs.npz"

    def tenon(command: str, *flags: str | Path) -> bytes:
        job = [folder / "model.onnx", "--target", target, "--calibration", inputs]
        line = [os.environ["TENON_BIN"], command, *job, *shape_flags(inputs), *flags, "--json"]
        return subprocess.check_output([str(word) for word in line])

    parts = json.loads(tenon("partition", "-o", scratch / "parts"))["parts"]
    tenon("run", "--data", inputs, "-o", scratch / "out.npz")
    actual = np.load(scratch / "out.npz")
    expected = np.load(folder / "expected.npz").items()
    error = max(np.abs(actual[key] - value).max() / np.abs(value).max() for key, value in expected)
    nodes = sum(part["nodes"] for part in parts)
    assumed = sum(len(part["assumes"]) for part in parts)
    return f"| {name} | {len(parts)} | {nodes} | {assumed} | {error:.1e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="tensorturbo")
    parser.add_argument("models", nargs="*", default=NAMES)
    arguments = parser.parse_args()
    print("| Model | Parts | Nodes | Assumed ranges | Error |\n|---|---|---|---|---|")
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            print(row(name, arguments.target, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
