"""Checks a GPU target on small models and on the zoo, and times the zoo beside PyTorch.

It needs numpy, and for the zoo PyTorch. What cannot be had is skipped, and listed. The exit status
is 1 if an output is wrong, a run fails, or a library disagrees with a generated kernel.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.zoo import NAMES

# Of the largest error, as a share of the largest expected value.
TOLERANCES = {"fp32": 1e-3, "fp16": 3e-2}
# These have a goal: twice eager PyTorch's speed, and no less than torch.compile's.
WITH_GOAL = ("resnet50", "bert-base")
# The third run is a replay of the CUDA graph.
RUNS_TO_CHECK = 3
LIBRARY_USES = {"generated": "never", "libraries": "always"}
DISAGREEMENT = "differs from the generated kernel"


@dataclass
class Outcome:
    name: str
    status: str
    detail: str
    warnings: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)


def nvidia_folders() -> list[str]:
    """Where PyTorch's wheels, conda and the toolkit keep NVRTC, cuBLASLt and cuDNN."""
    folders = [
        folder
        for packages in map(Path, sys.path)
        for pattern in ("nvidia/*/lib", "torch/lib")
        for folder in sorted(packages.glob(pattern))
    ]
    folders += [
        Path(sys.prefix, "lib"),
        Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64"),
    ]
    wanted = ("libnvrtc.so.*", "libcublasLt.so.*", "libcudnn.so.*")
    return [str(path) for path in folders if any(any(path.glob(name)) for name in wanted)]


def relative_error(got: Path, expected: Path) -> float:
    """Infinite if an output is missing, misshapen or NaN."""
    outputs, worst = np.load(got), 0.0
    for name, wanted in np.load(expected).items():
        if name not in outputs or outputs[name].shape != wanted.shape:
            return float("inf")
        error = np.abs(outputs[name].astype(np.float64) - wanted).max() / np.abs(wanted).max()
        worst = max(worst, float(np.nan_to_num(error, nan=np.inf)))
    return worst


class Check:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        self.outcomes: list[Outcome] = []
        folders = [os.environ.get("LD_LIBRARY_PATH", ""), *nvidia_folders()]
        self.environment = os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}

    def report(self, outcome: Outcome) -> None:
        """The file is written each time, so that a check that is cut short leaves its results."""
        self.outcomes.append(outcome)
        print(f"{outcome.status:8}{outcome.name:44}{outcome.detail}", flush=True)
        for warning in outcome.warnings[:3]:
            print(f"{'':8}{warning}", flush=True)
        text = json.dumps([asdict(outcome) for outcome in self.outcomes], indent=1)
        (self.args.out / "results.json").write_text(text)

    def call(self, name: str, command: list[Any], **environment: str) -> tuple[str, list[str]]:
        """Returns its output and its warnings, or raises RuntimeError. Its log is kept."""
        words = list(map(str, command))
        log = self.args.out / f"{name.replace(' ', '_')}.log"
        with log.open("w") as errors:
            print(*(f"{key}={value}" for key, value in environment.items()), file=errors, end=" ")
            print(shlex.join(words), file=errors, flush=True)
            try:
                done = subprocess.run(
                    words,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    text=True,
                    env=self.environment | environment,
                    timeout=self.args.timeout,
                )
            except subprocess.TimeoutExpired:
                raise RuntimeError(f"no end after {self.args.timeout} s; see {log}") from None
        lines = log.read_text(errors="replace").splitlines()[1:]
        if done.returncode != 0:
            last = [line for line in lines if line.startswith("(")] or lines or [""]
            raise RuntimeError(f"exit status {done.returncode}: {last[-1][:300]}; see {log}")
        return done.stdout, [line for line in lines if line.lower().startswith("warning")]

    def run(
        self, name: str, model: Path, data: Path, precision: str, *flags: object, **environment: str
    ) -> Outcome:
        """Checks the last of the runs. `data` is a folder with inputs.npz and expected.npz."""
        got = self.scratch / f"{name}.npz"
        command = [os.environ["TENON_BIN"], "bench", model, "--target", self.args.target]
        command += ["--precision", precision, "--data", data / "inputs.npz", "-o", got]
        try:
            text, warnings = self.call(
                name, [*command, *flags, "--json", "--verbose"], **environment
            )
        except RuntimeError as error:
            return Outcome(name, "FAILED", str(error))
        figures = json.loads(text)
        figures["error"] = relative_error(got, data / "expected.npz")
        good = figures["error"] <= TOLERANCES[precision] and DISAGREEMENT not in "".join(warnings)
        backends = [kernel["backend"] for kernel in figures["kernels"]]
        launches = backends.count(self.args.target)
        detail = f"error {figures['error']:.1e}, {launches} launches"
        if launches < len(backends):
            detail += f", {len(backends) - launches} others"
        return Outcome(name, "ok" if good else "FAILED", detail, warnings, figures)

    def kernels(self) -> bool:
        """False if there is no device to go on with."""
        for use in LIBRARY_USES.values():
            edit = {"append": {"name": "gpu_library_pass", "options": {"use": use}}}
            (self.args.out / f"{use}.json").write_text(json.dumps({"edits": [edit]}))
        jobs = list(product(sorted(self.args.cases.iterdir()), TOLERANCES, LIBRARY_USES))

        def one(job: tuple[Path, str, str]) -> Outcome:
            case, precision, way = job
            flags = [
                "--runs",
                RUNS_TO_CHECK,
                "--pipeline",
                self.args.out / f"{LIBRARY_USES[way]}.json",
            ]
            # These runs overlap, so the choices that they make by timing are not kept.
            cache = str(self.scratch / "kernels")
            name, model = f"{case.name} {precision} {way}", case / "model.onnx"
            return self.run(name, model, case, precision, *flags, TENON_KERNEL_CACHE=cache)

        self.report(one(jobs[0]))
        if "(Unavailable)" in self.outcomes[-1].detail:
            return False
        with ThreadPoolExecutor(self.args.jobs) as pool:
            for outcome in pool.map(one, jobs[1:]):
                self.report(outcome)
        return True

    def peer(self, name: str, action: str, model: str, folder: Path) -> Any:
        device = "cuda" if self.args.target == "cuda" else "cpu"
        command = [sys.executable, "-B", "-m", "benchmarks.gpu_peer", action, model, folder, device]
        # PyTorch finds its own libraries.
        text, _ = self.call(
            name, [*command, self.args.runs], LD_LIBRARY_PATH=os.environ.get("LD_LIBRARY_PATH", "")
        )
        return json.loads(text.splitlines()[-1])

    def model(self, name: str) -> None:
        folder = self.scratch / name
        try:
            note = self.peer(f"{name} export", "export", name, folder)["note"]
        except RuntimeError as error:
            return self.report(Outcome(name, "skipped", f"PyTorch cannot make it: {error}"))
        if note:
            self.report(Outcome(name, "note", note))
        model = folder / "model.onnx"
        for precision in TOLERANCES:
            self.report(
                self.run(f"{name} {precision}", model, folder, precision, "--runs", RUNS_TO_CHECK)
            )
        timed = self.run(
            f"{name} fp16 batch 1", model, folder / "one", "fp16", "--runs", self.args.runs
        )
        if timed.figures:
            timed.detail += f", {timed.figures['median_ms']:.3f} ms"
        self.report(timed)
        if timed.status == "ok":
            for peer, goal in (("eager", 2), ("compile", 1))[: 1 if self.args.no_compile else 2]:
                self.compare(name, folder, peer, timed.figures["median_ms"], goal)
        shutil.rmtree(folder)

    def compare(self, name: str, folder: Path, peer: str, tenon_ms: float, goal: float) -> None:
        title = f"{name} fp16 batch 1 torch {peer}"
        try:
            figures = self.peer(title, peer, name, folder)
        except RuntimeError as error:
            return self.report(Outcome(title, "skipped", str(error)))
        ratio = figures["median_ms"] / tenon_ms
        detail = f"{figures['median_ms']:.3f} ms ({figures['resident_ms']:.3f} without copies); "
        detail += f"tenon is {ratio:.2f} times as fast"
        if name in WITH_GOAL and self.args.target == "cuda":
            detail += f"; the goal of {goal} is {'met' if ratio >= goal else 'MISSED'}"
        self.report(Outcome(title, "timed", detail, figures=figures))


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    in_order = sorted(NAMES, key=lambda name: name not in WITH_GOAL)
    parser.add_argument("parts", nargs="*", help=f"default: kernels {' '.join(in_order)}")
    parser.add_argument("--target", default="cuda", help="with another, PyTorch runs on the CPU")
    parser.add_argument("--out", type=Path, default=Path("gpu-check-results"), help="for the logs")
    parser.add_argument("--runs", type=int, default=200, help="of each timed model")
    parser.add_argument("--jobs", type=int, default=4, help="small models checked at once")
    parser.add_argument("--timeout", type=int, default=900, help="seconds for one step")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--cases", type=Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.parts) - {"kernels", *NAMES}:
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    args.out.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch:
        check = Check(args, Path(scratch))
        for part in args.parts or ["kernels", *in_order]:
            if part != "kernels":
                check.model(part)
            elif not check.kernels():
                break
    statuses = [outcome.status for outcome in check.outcomes]
    counts = [
        f"{statuses.count(status)} {status.lower()}" for status in ("ok", "FAILED", "skipped")
    ]
    print(f"{', '.join(counts)}. The logs and results.json are in {args.out}")
    sys.exit(1 if "FAILED" in statuses or "ok" not in statuses else 0)


if __name__ == "__main__":
    main()
