"""Holds a profile to what TensorRT-RTX builds. It needs no GPU.

./dev python -m benchmarks.tensorrt_parts operators [PATTERN]  ONNX's operator tests, by the profile
./dev python -m benchmarks.tensorrt_parts models [FOLDER ...]  whole models, with --compiler
"""

import argparse
import shlex
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tenon

from benchmarks.zoo import NAMES, QUANTIZED, zoo_model
from examples.tensorrt import build_engine

TARGET = "tensorrt_rtx"
OPERATOR_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"


def small_integers(case: Path, folder: Path, earlier: list[dict[str, Any]]) -> dict[str, list[int]]:
    """What the test's data and the earlier parts give a part to read as shapes."""
    values = {}
    for index, port in enumerate(onnx.load(case / "model.onnx").graph.input):
        tensor = onnx.load_tensor(str(case / f"test_data_set_0/input_{index}.pb"))
        values[port.name] = onnx.numpy_helper.to_array(tensor)
    for part in earlier:
        predictor = tenon.create_predictor(folder / part["file"], target="reference")
        values |= predictor.run({name: values[name] for name in part["inputs"]})
    return {name: x.ravel().tolist() for name, x in values.items() if x.dtype.kind in "ib"}


def refusals(compiler: build_engine.Compiler, case: Path) -> list[str]:
    """For each device part of an operator test: why it is refused, or "" if it is built."""
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        parts = tenon.partition(case / "model.onnx", folder, target=TARGET)["parts"]
        for index, part in enumerate(parts):
            if part["device"] == "host":
                continue
            try:
                try:
                    compiler.build(folder / part["file"])
                except build_engine.UnknownShapeError:
                    shapes = small_integers(case, folder, parts[:index])
                    compiler.build(folder / part["file"], shapes)
                found.append("")
            except build_engine.RefusedError as error:
                found.append(" ".join(str(error).split()))
    return found


def operators(pattern: str = "*") -> None:
    compiler = build_engine.Compiler()
    cases = sorted(OPERATOR_TESTS.glob(f"test_{pattern}"))
    built = total = 0
    for case in cases:
        try:
            found = refusals(compiler, case)
        except tenon.Error as error:
            print(f"{case.name}: not partitioned: {error}", flush=True)
            continue
        for words in filter(None, found):
            print(f"{case.name}: {words}", flush=True)
        built += found.count("")
        total += len(found)
    print(f"{len(cases)} tests give {total} device parts, of which TensorRT-RTX builds {built}.")


def models(folders: Iterable[Path]) -> None:
    command = shlex.join([sys.executable, build_engine.__file__]) + " {} {out}"
    print("| Model | Engines | Nodes on the device | On the host | Refused | Runs |")
    print("|---|---|---|---|---|---|")
    for folder in folders:
        shapes = {name: x.shape for name, x in np.load(folder / "inputs.npz").items() if x.ndim}
        with tempfile.TemporaryDirectory() as scratch:
            manifest = tenon.partition(
                folder / "model.onnx", scratch, target=TARGET, shape=shapes, compiler=command
            )
            device = [part for part in manifest["parts"] if part["device"] != "host"]
            engines = sum(Path(scratch, part["compiled"]).stat().st_size > 0 for part in device)
        on_device = sum(part["nodes"] for part in device)
        on_host = sum(part["nodes"] for part in manifest["parts"]) - on_device
        record = manifest.get("compiler", {"refusals": [], "runs": 0})
        cells = [folder.name, f"{engines} of {len(device)}", on_device, on_host]
        cells += [len(record["refusals"]), record["runs"]]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["operators", "models"])
    parser.add_argument("which", nargs="*", help="a pattern, or folders; by default the zoo")
    arguments = parser.parse_args()
    if arguments.what == "operators":
        operators(*arguments.which[:1])
    else:
        models(map(Path, arguments.which) if arguments.which else map(zoo_model, NAMES + QUANTIZED))


if __name__ == "__main__":
    main()
