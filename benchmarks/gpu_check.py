"""Checks a GPU target on small models and on the zoo, and times the zoo beside PyTorch.

It needs numpy, and for the zoo PyTorch. The exit status is 1 if an output is wrong, a run or an
export fails, a part runs out of time, or a library disagrees with a generated kernel.
"""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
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
# These begin with a Gather, whose faults must not make a run wait.
CAPTURED = ("bert-base", "gpt2")
SANITIZED = (("memcheck", "fp32"), ("memcheck", "fp16"), ("racecheck", "fp32"))
STATUS_ON_ERROR = ("--error-exitcode", 9)
SMALL_PARTS = ("kernels", "decoder", "stream", "sanitizer")
DISAGREEMENT = "differs from the generated kernel"


@dataclass
class Outcome:
    name: str
    status: str
    detail: str
    warnings: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)


def caller() -> Path:
    """The program of gpu_caller.cc: beside the command, or where Bazel builds it."""
    folder = Path(os.environ["TENON_BIN"]).parent
    beside = folder / "gpu_caller"
    return beside if beside.exists() else folder.parent / "benchmarks/gpu_caller"


def toolkit() -> Path:
    return Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


def nvidia_folders() -> list[str]:
    """Where this Python, which tenon cannot know of, has NVRTC, cuBLASLt and cuDNN."""
    folders = [
        folder
        for packages in map(Path, sys.path)
        for pattern in ("nvidia/*/lib", "torch/lib")
        for folder in sorted(packages.glob(pattern))
    ]
    folders.append(Path(sys.prefix, "lib"))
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


def stop(process: subprocess.Popen[str]) -> None:
    """With whatever it has started, as torch.compile does its compilers."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Check:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch, self.logs = args, scratch, scratch / "gpu-check-results"
        self.outcomes: list[Outcome] = []
        self.deadline = 0.0
        self.running: set[subprocess.Popen[str]] = set()
        folders = [os.environ.get("LD_LIBRARY_PATH", ""), *nvidia_folders()]
        self.environment = os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}
        self.logs.mkdir()
        for use in LIBRARY_USES.values():
            edit = {"append": {"name": "gpu_library_pass", "options": {"use": use}}}
            (self.logs / f"{use}.json").write_text(json.dumps({"edits": [edit]}))

    def part(self, name: str) -> None:
        """The archive is written after each, so that a check that is cut short leaves one."""
        self.deadline = time.monotonic() + self.args.timeout
        try:
            getattr(self, name)() if name in SMALL_PARTS else self.model(name)
        finally:
            text = json.dumps([asdict(outcome) for outcome in self.outcomes], indent=1)
            (self.logs / "results.json").write_text(text)
            with tarfile.open(self.args.out, "w:gz") as archive:
                archive.add(self.logs, self.logs.name)

    def report(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        print(f"{outcome.status:8}{outcome.name:44}{outcome.detail}", flush=True)
        for warning in outcome.warnings[:3]:
            print(f"{'':8}{warning}", flush=True)

    def report_all(self, jobs: Iterable[Callable[[], Outcome]]) -> None:
        """The first runs alone, in case there is no device to go on with."""
        first, *rest = jobs
        self.report(first())
        if self.has_no_device():
            return
        with ThreadPoolExecutor(self.args.jobs) as pool:
            try:
                for outcome in pool.map(lambda job: job(), rest):
                    self.report(outcome)
            except BaseException:
                self.deadline = 0
                for process in list(self.running):
                    stop(process)
                raise

    def has_no_device(self) -> bool:
        return len(self.outcomes) == 1 and "(Unavailable)" in self.outcomes[0].detail

    def call(self, name: str, command: list[Any], **environment: str) -> tuple[str, list[str]]:
        """Returns its output and its warnings, or raises RuntimeError. Its log is kept."""
        words = list(map(str, command))
        log = self.logs / f"{name.replace(' ', '_')}.log"
        late = f"the part's {self.args.timeout:g} s ran out"
        if time.monotonic() >= self.deadline:
            raise RuntimeError(f"{late} before it began")
        with log.open("w") as errors, tempfile.TemporaryFile("w+") as output:
            print(*(f"{key}={value}" for key, value in environment.items()), file=errors, end=" ")
            print(shlex.join(words), file=errors, flush=True)
            process = subprocess.Popen(
                words,
                stdout=output,
                stderr=errors,
                text=True,
                env=self.environment | environment,
                start_new_session=True,
            )
            self.running.add(process)
            try:
                status = process.wait(self.deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                raise RuntimeError(f"{late}; see {log.name}") from None
            finally:
                stop(process)
                self.running.remove(process)
                output.seek(0)
                text = output.read()
                errors.write(text if process.returncode != 0 else "")
        lines = log.read_text(errors="replace").splitlines()[1:]
        if status != 0:
            last = [line for line in lines if line.startswith("(")] or lines or [""]
            raise RuntimeError(f"exit status {status}: {last[-1][:300]}; see {log.name}")
        return text, [line for line in lines if line.lower().startswith("warning")]

    def judge(
        self, name: str, command: list[Any], data: Path, precision: str, **environment: str
    ) -> Outcome:
        """`command` takes a file for its outputs last. `data` is the folder of expected.npz."""
        got = self.scratch / f"{name}.npz"
        try:
            text, warnings = self.call(name, [*command, got], **environment)
        except RuntimeError as error:
            return Outcome(name, "FAILED", str(error))
        figures = json.loads(text) if "--json" in command else {}
        figures["error"] = relative_error(got, data / "expected.npz")
        good = figures["error"] <= TOLERANCES[precision] and DISAGREEMENT not in "".join(warnings)
        detail = f"error {figures['error']:.1e}"
        if backends := [kernel["backend"] for kernel in figures.get("kernels", [])]:
            launches = backends.count(self.args.target)
            detail += f", {launches} launches"
            if launches < len(backends):
                detail += f", {len(backends) - launches} others"
        return Outcome(name, "ok" if good else "FAILED", detail, warnings, figures)

    def tenon(self, verb: str, model: Path, data: Path, precision: str, *flags: Any) -> list[Any]:
        command = [os.environ["TENON_BIN"], verb, model, "--target", self.args.target, *flags]
        return [
            *command,
            "--precision",
            precision,
            "--data",
            data / "inputs.npz",
            "--verbose",
            "-o",
        ]

    def bench(self, name: str, model: Path, data: Path, precision: str, runs: int) -> Outcome:
        """Checks the last of the runs."""
        command = self.tenon("bench", model, data, precision, "--json", "--runs", runs)
        return self.judge(name, command, data, precision)

    def as_caller(self, way: str, name: str, case: Path, precision: str) -> Outcome:
        files = case / "model.onnx", case / "inputs.npz"
        command = [caller(), way, files[0], self.args.target, precision, files[1]]
        return self.judge(f"{name} {precision} {way}", command, case, precision)

    def small(self, name: str, case: Path, precision: str, use: str, *tool: Any) -> Outcome:
        """`tool` is a command to run it under."""
        flags = ["--pipeline", self.logs / f"{use}.json"]
        flags += [] if tool else ["--json", "--runs", RUNS_TO_CHECK]
        command = self.tenon(
            "run" if tool else "bench", case / "model.onnx", case, precision, *flags
        )
        # These runs overlap, so the choices that they make by timing are not kept.
        cache = str(self.scratch / "kernels")
        title = f"{case.name} {precision} {name}"
        return self.judge(title, [*tool, *command], case, precision, TENON_KERNEL_CACHE=cache)

    def cases(self, kind: str) -> list[Path]:
        return sorted((self.args.cases / kind).iterdir())

    def kernels(self) -> None:
        self.report_all(
            partial(self.small, way, case, precision, LIBRARY_USES[way])
            for case, precision, way in product(self.cases("kernels"), TOLERANCES, LIBRARY_USES)
        )

    def decoder(self) -> None:
        for case, precision in product(self.cases("decoders"), TOLERANCES):
            self.report(self.as_caller("decode", case.name, case, precision))

    def stream(self) -> None:
        if self.args.target != "cuda":
            return self.report(Outcome("stream", "skipped", "only CUDA takes a caller's stream"))
        for name, precision in product(("encoder", "residual_block"), TOLERANCES):
            case = self.args.cases / "kernels" / name
            self.report(self.as_caller("capture", name, case, precision))

    def sanitizer(self) -> None:
        folders = [*os.get_exec_path(), toolkit() / "bin", Path(sys.prefix, "bin")]
        tool = shutil.which("compute-sanitizer", path=os.pathsep.join(map(str, folders)))
        if not tool or self.args.target != "cuda":
            return self.report(Outcome("sanitizer", "skipped", "it needs CUDA's compute-sanitizer"))
        self.report_all(
            partial(
                self.small, kind, case, precision, "never", tool, "--tool", kind, *STATUS_ON_ERROR
            )
            for case, (kind, precision) in product(self.cases("kernels"), SANITIZED)
        )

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
            return self.report(Outcome(f"{name} export", "FAILED", str(error)))
        if note:
            self.report(Outcome(name, "note", note))
        model = folder / "model.onnx"
        for precision in TOLERANCES:
            self.report(self.bench(f"{name} {precision}", model, folder, precision, RUNS_TO_CHECK))
        if name in CAPTURED and self.args.target == "cuda":
            self.report(self.as_caller("capture", name, folder, "fp16"))
        timed = self.bench(f"{name} fp16 batch 1", model, folder / "one", "fp16", self.args.runs)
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
    in_order = [*SMALL_PARTS, *sorted(NAMES, key=lambda name: name not in WITH_GOAL)]
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(in_order)}")
    parser.add_argument("--target", default="cuda", help="with another, PyTorch runs on the CPU")
    parser.add_argument("--out", type=Path, default="gpu-check-results.tar.gz", help="the archive")
    parser.add_argument("--runs", type=int, default=200, help="of each timed model")
    parser.add_argument("--jobs", type=int, default=4, help="small models checked at once")
    parser.add_argument("--timeout", type=float, default=450, help="seconds for one part")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--cases", type=Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.parts) - set(in_order):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with tempfile.TemporaryDirectory() as scratch:
        check = Check(args, Path(scratch))
        for part in args.parts or in_order:
            check.part(part)
            if check.has_no_device():
                break
    statuses = [outcome.status for outcome in check.outcomes]
    counts = [
        f"{statuses.count(status)} {status.lower()}" for status in ("ok", "FAILED", "skipped")
    ]
    print(f"{', '.join(counts)}. The logs and results.json are in {args.out}")
    sys.exit(1 if "FAILED" in statuses or "ok" not in statuses else 0)


if __name__ == "__main__":
    main()
