"""Times tenon beside Paddle Inference with oneDNN, in float32, at equal threads.

Rounds alternate and outputs are checked first, as in cpu_speed. Run it on a quiet machine:

    ./dev build && ./dev python -m benchmarks.paddle_speed FOLDER ...

A FOLDER has inference.pdmodel, inference.pdiparams, inputs.npz and expected.npz.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from paddle import inference

from benchmarks.runtimes import Arrays, Runner, check, interleave, open_tenon, print_speeds, timer


def open_paddle(folder: Path, threads: int) -> Runner:
    files = [str(folder / f"inference.{kind}") for kind in ("pdmodel", "pdiparams")]
    config = inference.Config(*files)
    config.disable_glog_info()
    config.enable_mkldnn()
    config.set_cpu_math_library_num_threads(threads)
    predictor = inference.create_predictor(config)
    names = predictor.get_output_names()

    def run(inputs: Arrays) -> Arrays:
        for name, array in inputs.items():
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        return {name: predictor.get_output_handle(name).copy_to_cpu() for name in names}

    return run


def measure(folder: Path, threads: int, rounds: int) -> dict[str, float]:
    inputs, expected = (dict(np.load(folder / name)) for name in ("inputs.npz", "expected.npz"))
    runners = {
        "Paddle Inference": open_paddle(folder, threads),
        "tenon": open_tenon(folder / "inference.pdmodel", threads, inputs),
    }
    for run in runners.values():
        check(run(inputs), expected)
    timers = [timer(partial(run, inputs)) for run in runners.values()]
    return dict(zip(runners, interleave(timers, rounds), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    print_speeds(
        (folder.name, measure(folder, args.threads, args.rounds)) for folder in args.folders
    )


if __name__ == "__main__":
    main()
