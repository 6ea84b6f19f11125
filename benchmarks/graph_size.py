"""Compares `tenon opt` with other ONNX optimizers: nodes left, seconds and peak memory.

A model is a folder with model.onnx, inputs.npz and expected.npz. Every tool runs as a whole
process, and its result counts only if onnxruntime gets the expected outputs from it.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks.peers import PEERS
from benchmarks.zoo import NAMES, zoo_model

ROOT = Path(__file__).resolve().parent.parent
STEP = [sys.executable, "-m", "benchmarks.peers"]
REPEATS = 2


@dataclass(frozen=True)
class Result:
    seconds: float
    peak_mb: float
    nodes: int = 0
    # Why the result does not count; empty if it does.
    fault: str = ""


@dataclass(frozen=True)
class Row:
    model: str
    tenon: Result
    peers: dict[str, Result]


def measure(command: Sequence[str], result: Path, folder: Path) -> Result:
    """Runs a command that writes `result`.

    A child's peak starts from its parent's size, which is why this process loads no model.
    """
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    seconds, peak_mb = time.perf_counter() - start, usage.ru_maxrss / 1024
    if status != 0:
        return Result(seconds, peak_mb, fault="fails")
    check = subprocess.run(
        [*STEP, "inspect", str(result), str(folder)], cwd=ROOT, capture_output=True, check=False
    )
    if check.returncode != 0:
        return Result(seconds, peak_mb, fault="does not load")
    return Result(seconds, peak_mb, **json.loads(check.stdout))


def measure_peer(peer: str, folder: Path, result: Path, saved: Path | None) -> Result:
    record = saved / f"{folder.name}.{peer}.json" if saved else None
    if record and record.exists():
        return Result(**json.loads(record.read_text()))
    command = [*STEP, "optimize", peer, str(folder / "model.onnx"), str(result)]
    measured = measure(command, result, folder)
    if record:
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(asdict(measured)))
    return measured


def measure_model(folder: Path, tenon: str, saved: Path | None) -> Row:
    print(f"measuring {folder.name}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        peers = {p: measure_peer(p, folder, Path(scratch, f"{p}.onnx"), saved) for p in PEERS}
        result = Path(scratch, "tenon.onnx")
        command = [tenon, "opt", str(folder / "model.onnx"), "-o", str(result)]
        own = measure(command, result, folder)
        # Fresh memory is slow to come by on a virtual machine, so the two that are compared take
        # turns again, and each keeps its best time.
        correct = [peer for peer in peers if not peers[peer].fault]
        for _ in range(REPEATS if correct else 0):
            rival = min(correct, key=lambda peer: peers[peer].seconds)
            again = measure_peer(rival, folder, Path(scratch, "again.onnx"), saved=None)
            peers[rival] = min(peers[rival], again, key=lambda run: run.seconds)
            result.unlink(missing_ok=True)
            own = min(own, measure(command, result, folder), key=lambda run: run.seconds)
            Path(scratch, "again.onnx").unlink(missing_ok=True)
        return Row(folder.name, own, peers)


def table(rows: Sequence[Row], title: str, figure: Callable[[Result], float], digits: int) -> str:
    """A Markdown table of one figure, of which less is better."""
    header = ["Model", *PEERS, "tenon", "tenon / best peer"]
    lines = [header, ["---"] * len(header)]
    ratios = []
    for row in rows:
        best = min((figure(r) for r in row.peers.values() if not r.fault), default=0)
        comparable = best > 0 and not row.tenon.fault
        if comparable:
            ratios.append(figure(row.tenon) / best)
        cells = [r.fault or f"{figure(r):.{digits}f}" for r in (*row.peers.values(), row.tenon)]
        lines.append([row.model, *cells, f"{ratios[-1]:.3f}" if comparable else ""])
    text = f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
    if not ratios:
        return text
    return text + (
        f"\nGeometric mean over {len(ratios)} models: {geometric_mean(ratios):.3f} of the best "
        f"peer's. Above the best peer on {sum(ratio > 1 for ratio in ratios)}.\n"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, help="a folder of models, beside the zoo")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="measure these models alone")
    parser.add_argument(
        "--peer-results", type=Path, metavar="DIR", help="save the peers' figures, and reuse them"
    )
    args = parser.parse_args()
    tenon = Path(os.environ["TENON_BIN"]).resolve()
    if not tenon.is_file():
        parser.error(f"there is no {tenon}: build //cli:tenon, or set TENON_BIN")
    folders = [zoo_model(name) for name in NAMES if not args.only or name in args.only]
    folders += [
        model.parent.resolve()
        for model in sorted(args.models.glob("*/model.onnx") if args.models else ())
        if not args.only or model.parent.name in args.only
    ]
    if not folders:
        parser.error("no model was found")

    rows = [measure_model(folder, str(tenon), args.peer_results) for folder in folders]
    print(table(rows, "Nodes", lambda result: result.nodes, 0))
    print(table(rows, "Seconds", lambda result: result.seconds, 2))
    print(table(rows, "Peak MB", lambda result: result.peak_mb, 0))
    return int(any(row.tenon.fault for row in rows))


if __name__ == "__main__":
    sys.exit(main())
