"""Times `--target onnxruntime` and `--target openvino` beside that engine used directly.

Both get the same model, inputs and threads, and tenon's outputs are checked first. Rounds
alternate, as in cpu_speed. On one thread the processor's time is measured; on more, the machine
must be quiet:

    ./dev build && ./dev python -m benchmarks.engine_speed [MODEL ...]

A MODEL is a name from the zoo, or a folder with inputs.npz, expected.npz and an ONNX, Paddle or
Caffe model. For the last two, the engine is given what `tenon opt --no-passes` writes.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.runtimes import OPENERS, check, import_runtime, interleave, open_tenon, timer
from benchmarks.zoo import NAMES, zoo_model

ENGINES = ("onnxruntime", "openvino")


def model_in(folder: Path) -> tuple[Path, dict[str, Any]]:
    """The model's file, and the settings that name its weights."""
    if (folder / "deploy.prototxt").exists():
        return folder / "deploy.prototxt", {"weights": folder / "weights.caffemodel"}
    paddle = folder / "inference.pdmodel"
    return paddle if paddle.exists() else folder / "model.onnx", {}


def measure(folder: Path, engine: str, args: argparse.Namespace) -> str:
    """The cells of the table: the engine's time, tenon's, and their ratio."""
    inputs, expected = (dict(np.load(folder / name)) for name in ("inputs.npz", "expected.npz"))
    model, settings = model_in(folder)
    if model.suffix != ".onnx":
        shapes = {name: list(array.shape) for name, array in inputs.items()}
        settings |= {"shape": shapes, "outputs": list(expected)}
    ours = open_tenon(model, args.threads, None, target=engine, **settings)
    check(ours(inputs), expected, args.tolerance)
    with tempfile.TemporaryDirectory() as scratch:
        if model.suffix != ".onnx":
            converted = import_runtime("tenon").optimize(model, passes=[], **settings)
            model = Path(scratch) / "model.onnx"
            model.write_bytes(converted.SerializeToString())
        try:
            theirs = OPENERS[engine](model, args.threads, None)
            theirs(inputs)
        except Exception:  # Each engine has exceptions of its own.
            return "refused | | "
    clock = time.process_time if args.threads == 1 else time.perf_counter
    timers = [timer(partial(run, inputs), clock) for run in (theirs, ours)]
    direct, through = interleave(timers, args.rounds, 1, args.seconds)
    return f"{direct:.4g} | {through:.4g} | {direct / through:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=NAMES, metavar="MODEL")
    parser.add_argument("--engines", default=",".join(ENGINES), metavar="A,B")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.6, help="of each round")
    parser.add_argument("--tolerance", type=float, default=1e-3, help="of the largest output")
    args = parser.parse_args()

    engines = args.engines.split(",")
    print("| Model |" + "".join(f" {name}, ms | through tenon | Speed |" for name in engines))
    print("|---|" + "--:|" * 3 * len(engines))
    for model in args.models:
        folder = Path(model) if Path(model).is_dir() else zoo_model(model)
        cells = " | ".join(measure(folder, engine, args) for engine in engines)
        print(f"| {folder.name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
