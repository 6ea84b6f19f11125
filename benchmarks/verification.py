"""Counts the false alarms of `--verify`, and how many seeded faults it catches.

./dev python -m benchmarks.verification [--faults 100] [--seed 0] [--shared FOLDER] [MODEL ...]

The models are the zoo's and those with weights under FOLDER/models, and the faults are dealt out
among them in turn. `--verify` makes up its own inputs. A fault counts if onnxruntime, on the
model's sample inputs, sees an output move by more than 1e-5 of its largest element.
"""

import argparse
import itertools
import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tenon

from benchmarks.faults import Fault
from benchmarks.zoo import NAMES, QUANTIZED, zoo_model

VISIBLE = 1e-5
MAX_DRAWS = 20


def shared_models(shared: Path) -> dict[str, Path]:
    models = shared / "models"
    paths = [
        *models.glob("onnx/*/model.onnx"),
        *(path.with_name("deploy.prototxt") for path in models.glob("caffe/*/*.caffemodel")),
        *models.glob("paddle/*/*.pdmodel"),
        *models.glob("paddle/*/__model__"),
    ]
    return {path.parent.name: path for path in sorted(paths)}


def planted(model: Path, fault: Fault | None, **settings: Any) -> tenon.Config:
    config = tenon.Config(model, target="onnx", threads=1, **settings)
    if fault:
        config.add_pass("fault_pass", fault)
        config.pass_builder().insert_pass(0, "fault_pass")
    return config


def alarm(model: Path, fault: Fault | None = None) -> str | None:
    try:
        tenon.run_passes(planted(model, fault, verify=True))
    except tenon.OutputsChanged as failure:
        return failure.summary
    return None


def sample_inputs(model: Path, session: onnxruntime.InferenceSession) -> dict[str, Any]:
    """Those beside the model where they fit; otherwise bell-shaped ones."""
    stored = model.with_name("inputs.npz")
    inputs = dict(np.load(stored)) if stored.exists() else {}
    for port in session.get_inputs():
        given = inputs.get(port.name)
        sizes = zip(port.shape, () if given is None else given.shape, strict=False)
        if given is None or any(isinstance(size, int) and size != fed for size, fed in sizes):
            shape = [n if isinstance(n, int) else 64 if i else 1 for i, n in enumerate(port.shape)]
            inputs[port.name] = np.random.default_rng(0).standard_normal(shape, np.float32)
    return inputs


def outputs_of(model: Path, fault: Fault | None) -> list[Any]:
    """By onnxruntime, with no pass but the fault."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    written = tenon.optimize(planted(model, fault, passes=[])).SerializeToString()
    session = onnxruntime.InferenceSession(written, options)
    results = session.run(None, sample_inputs(model, session))
    return [result.astype(np.float64) for result in results if isinstance(result, np.ndarray)]


def moved(actual: Any, expected: Any) -> float:
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return float("inf")
    return float(np.abs(actual - expected).max(initial=0) / np.abs(expected).max(initial=1e-30))


def visible_faults(model: Path, seeds: Iterator[int]) -> Iterator[tuple[Fault, float]]:
    """Each with how far it moves the outputs. It ends if the model has no place for one."""
    sound, misses = outputs_of(model, None), 0
    while misses < MAX_DRAWS:
        fault = Fault(next(seeds))
        outputs = outputs_of(model, fault)
        if not fault.description:
            return
        size = max(map(moved, outputs, sound))
        misses = 0 if size > VISIBLE else misses + 1
        if misses == 0:
            yield fault, size


def missed_faults(models: dict[str, Path], count: int, seed: int) -> list[str]:
    seeds = itertools.count(seed * 1_000_000)
    turns = [(name, visible_faults(path, seeds)) for name, path in models.items()]
    missed: list[str] = []
    while count > 0:
        name, faults = turns.pop(0)
        for fault, size in itertools.islice(faults, 1):
            line = f"{name}: {fault.description} (moves the outputs by {size:.1e})"
            caught = alarm(models[name], fault)
            print("caught" if caught else "MISSED", line, flush=True)
            missed += [] if caught else [line]
            turns.append((name, faults))
            count -= 1
    return missed


def false_alarms(models: dict[str, Path]) -> list[str]:
    alarms = []
    for name, path in models.items():
        start = time.process_time()
        problem = alarm(path)
        print(f"{name}: {problem or 'no alarm'} ({time.process_time() - start:.1f} s)", flush=True)
        alarms += [f"{name}: {problem}"] if problem else []
    return alarms


def chosen_models(names: Sequence[str], shared: Path) -> dict[str, Path]:
    others = shared_models(shared)
    return {
        name: others.get(name) or zoo_model(name) / "model.onnx"
        for name in names or (*NAMES, *QUANTIZED, *others)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared")
    parser.add_argument("models", nargs="*")
    arguments = parser.parse_args()
    logging.getLogger("tenon").setLevel(logging.ERROR)
    models = chosen_models(arguments.models, arguments.shared)
    alarms = false_alarms(models)
    missed = missed_faults(models, arguments.faults, arguments.seed)
    print(f"\nFalse alarms: {len(alarms)} of {len(models)} models.")
    print(f"Caught: {arguments.faults - len(missed)} of {arguments.faults} faults.")


if __name__ == "__main__":
    main()
