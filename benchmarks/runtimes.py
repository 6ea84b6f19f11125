"""tenon and its peers behind one interface, each with all its optimisations.

Each is imported only when it is opened, so that a process can hold one alone.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
Runner = Callable[[Arrays], Arrays]
# Takes a number of runs, and returns their median in milliseconds.
Timer = Callable[[int], float]

ROUND_SECONDS = 0.6
# Of a round: long enough for the peers' idle threads to stop spinning.
PAUSE_SHARE = 1 / 3


def import_runtime(name: str) -> Any:
    # Without this package, OpenVINO reports nothing to its makers.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return __import__(name)


def open_tenon(model: Path, threads: int, _: Arrays | None, **settings: Any) -> Runner:
    runner: Runner = (
        import_runtime("tenon").create_predictor(model, threads=threads, **settings).run
    )
    return runner


def open_onnxruntime(model: Path, threads: int, _: Arrays | None) -> Runner:
    onnxruntime = import_runtime("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(model), options)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def open_openvino(model: Path, threads: int, inputs: Arrays | None) -> Runner:
    """It is faster on fixed sizes, so it is given those of `inputs`."""
    core = import_runtime("openvino").Core()
    graph = core.read_model(model)
    if inputs:
        graph.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()

    def run(feeds: Arrays) -> Arrays:
        results = request.infer(feeds, share_inputs=True, share_outputs=True)
        return {name: array for port, array in results.items() for name in port.get_names()}

    return run


OPENERS: dict[str, Callable[..., Runner]] = {
    "onnxruntime": open_onnxruntime,
    "openvino": open_openvino,
    "tenon": open_tenon,
}


def check(outputs: Arrays, expected: Arrays, tolerance: float = 1e-3) -> None:
    """Each output must be within `tolerance` of its largest expected value."""
    for name, array in expected.items():
        atol = tolerance * float(np.abs(array).max())
        np.testing.assert_allclose(outputs[name], array, rtol=0, atol=atol, err_msg=name)


def timer(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> Timer:
    def once() -> float:
        start = clock()
        work()
        return (clock() - start) * 1e3

    return lambda runs: statistics.median(once() for _ in range(runs))


def interleave(
    timers: list[Timer], rounds: int, least_runs: int = 3, seconds: float = ROUND_SECONDS
) -> list[float]:
    """Rounds alternate, so that a change in the machine's speed falls on all."""
    runs = max(least_runs, round(seconds * 1e3 / timers[0](least_runs)))
    medians: list[list[float]] = [[] for _ in timers]
    for _ in range(rounds):
        for time_runs, results in zip(timers, medians, strict=True):
            time.sleep(seconds * PAUSE_SHARE)
            results.append(time_runs(runs))
    return [statistics.median(results) for results in medians]


def print_speeds(rows: Iterable[tuple[str, dict[str, float]]], unit: str = "ms") -> None:
    """A row's last time is measured against the least of the others."""
    ratios: list[float] = []
    for name, times in rows:
        if not ratios:
            print("| Model | " + " | ".join(f"{key}, {unit}" for key in times) + " | Speed |")
            print("|---|" + "--:|" * (len(times) + 1))
        *others, measured = times.values()
        ratios.append(min(others) / measured)
        cells = " | ".join(f"{value:.4g}" for value in times.values())
        print(f"| {name} | {cells} | {ratios[-1]:.2f} |", flush=True)
    if len(ratios) > 1:
        print(f"| geometric mean |{' |' * len(times)} {statistics.geometric_mean(ratios):.2f} |")
