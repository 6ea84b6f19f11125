"""Times quantised models of the zoo: beside onnxruntime and OpenVINO, and beside tenon in float32.

    ./dev build && ./dev python -m benchmarks.quantized_speed [MODEL ...]

A MODEL is a name from the zoo, with "_qdq" or "_qoperator" for static quantisation, or "_int8"
for dynamic.
"""

import argparse
from functools import partial

import numpy as np

from benchmarks.runtimes import OPENERS, Arrays, interleave, open_tenon, print_speeds, timer
from benchmarks.zoo import QUANTIZED, is_quantized, zoo_model

FLOAT32 = "tenon in float32"


def distance(outputs: Arrays, expected: Arrays) -> float:
    """The largest of the outputs' root-mean-square errors, each relative to its output."""
    return max(
        float(np.linalg.norm(outputs[name] - array) / np.linalg.norm(array))
        for name, array in expected.items()
    )


def measure(name: str, threads: int, rounds: int) -> tuple[dict[str, float], dict[str, float]]:
    """Each runtime's milliseconds, and its distance from onnxruntime without optimisations."""
    folder, source = zoo_model(name), zoo_model(name.rpartition("_")[0])
    inputs, expected = (dict(np.load(folder / file)) for file in ("inputs.npz", "expected.npz"))
    runners = {FLOAT32: open_tenon(source / "model.onnx", threads, inputs)}
    for runtime, opener in OPENERS.items():
        runners[runtime] = opener(folder / "model.onnx", threads, inputs)
    errors = {runtime: distance(run(inputs), expected) for runtime, run in runners.items()}
    times = interleave([timer(partial(run, inputs)) for run in runners.values()], rounds)
    return dict(zip(runners, times, strict=True)), errors


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=QUANTIZED, metavar="MODEL")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if unknown := [name for name in args.models if not is_quantized(name)]:
        parser.error(f"not quantised models of the zoo: {', '.join(unknown)}")

    results = {name: measure(name, args.threads, args.rounds) for name in args.models}
    for columns in (list(OPENERS), [FLOAT32, "tenon"]):
        print_speeds(
            (name, {key: times[key] for key in columns}) for name, (times, _) in results.items()
        )
        print()
    columns = [*OPENERS, FLOAT32]
    print("| Error of | " + " | ".join(columns) + " |\n|---|" + "--:|" * len(columns))
    for name, (_, errors) in results.items():
        print(f"| {name} | " + " | ".join(f"{errors[key]:.3f}" for key in columns) + " |")


if __name__ == "__main__":
    main()
