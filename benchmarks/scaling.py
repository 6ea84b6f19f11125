"""Times `tenon opt` on the graphs of make_stress.py, at 10,000 and at 100,000 nodes."""

import json
import tempfile
import time
from pathlib import Path

from benchmarks.cpu_speed import tenon
from benchmarks.make_stress import make

REPEATS = 3


def measure(kind: str, size: int, scratch: Path) -> tuple[float, int]:
    """The best time of the whole process, in seconds, and the nodes that are left."""
    (scratch / "in.onnx").write_bytes(make(kind, size).SerializeToString())
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        report = tenon("opt", scratch / "in.onnx", "-o", scratch / "out.onnx", "--json")
        times.append(time.perf_counter() - start)
    return min(times), json.loads(report)["nodes_after"]


def main() -> None:
    print("| Graph | 10,000 nodes, s | 100,000 nodes, s | Ratio | Nodes left |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for kind in ("chain", "noop", "fanout"):
            small, _ = measure(kind, 10_000, Path(scratch))
            large, nodes = measure(kind, 100_000, Path(scratch))
            print(f"| {kind} | {small:.2f} | {large:.2f} | {large / small:.1f} | {nodes} |")


if __name__ == "__main__":
    main()
