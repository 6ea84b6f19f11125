"""Runs a Ray example, and kills one of its workers mid-way. test_ray.py starts it, in Ray's Python.

It is the first process of new namespaces for processes and the network. So it sees only the Ray
that it starts, that Ray sees only loopback, and every process ends with this one.
"""

import contextlib
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/ray"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def enter_namespace():
    assert os.getpid() == 1 and [name for _, name in socket.if_nameindex()] == ["lo"]
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def attempts_to_leave():
    """The kernel counts each connection or packet for which it has no route."""
    names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(counts[names.index("OutNoRoutes")])


def processes(title):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "cmdline").read_bytes().startswith(title.encode()):
                found.append(int(folder.name))
    return found


def until(function, example):
    while not (result := function()):
        assert example.poll() is None, "the example has ended"
        time.sleep(0.1)
    return result


def start(script, *arguments, **options):
    return subprocess.Popen([sys.executable, EXAMPLES / script, *arguments], **options)


def has_open(pid, path):
    with contextlib.suppress(OSError):
        return any(os.readlink(link) == str(path) for link in Path(f"/proc/{pid}/fd").iterdir())
    return False


def score_folder(model, stalled):
    """The input `stalled` is at first a pipe, on which a worker waits until it is killed."""
    stalled = Path(stalled).absolute()
    kept = stalled.rename("kept")
    os.mkfifo(stalled)
    pipe = os.open(stalled, os.O_RDWR)
    example = start("score_folder.py", model, stalled.parent, "scores", "--batch-size", "4")

    workers = set()

    def stalled_mid_way():
        running = processes("ray::MapWorker")
        workers.update(running)
        has_begun = len(workers) > 1 and any(Path().glob("scores/*.parquet"))
        return has_begun and [pid for pid in running if has_open(pid, stalled)]

    [victim] = until(stalled_mid_way, example)
    os.remove(model)
    kept.replace(stalled)
    os.kill(victim, signal.SIGKILL)
    assert example.wait() == 0
    os.close(pipe)

    import pyarrow.parquet
    import ray.data  # noqa: F401  It registers the type of the columns of tensors.

    table = pyarrow.parquet.read_table("scores")
    rows = {
        name: [np.asarray(v).tolist() for v in table[name].to_pylist()]
        for name in table.column_names
    }
    return {"workers": len(workers), "rows": rows}


def post(body):
    request = urllib.request.Request("http://127.0.0.1:8000", json.dumps(body).encode())
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        batch = int(reply.headers.get("X-Batch-Size", 0))
        return {"status": reply.status, "batch": batch, "body": reply.read().decode()}


def serve_model(model, requests):
    """Sends each request once. The workers are stopped for a while, so that both have some."""
    requests = json.loads(Path(requests).read_text())
    example = start("serve_model.py", model, stdout=subprocess.PIPE, text=True)
    assert any(line.startswith("Serving on") for line in example.stdout)
    os.remove(model)
    title = "ray::ServeReplica:default:Worker"
    victim, *others = processes(title)
    with ThreadPoolExecutor(24) as clients:
        half = len(requests) // 2
        replies = list(clients.map(post, requests[:half]))
        for pid in (victim, *others):
            os.kill(pid, signal.SIGSTOP)
        later = clients.map(post, requests[half:])
        time.sleep(0.5)
        os.kill(victim, signal.SIGKILL)
        for pid in others:
            os.kill(pid, signal.SIGCONT)
        replies += later
    until(lambda: set(processes(title)) - {victim, *others}, example)
    example.send_signal(signal.SIGINT)
    example.communicate()
    assert example.returncode == 0
    return {"workers": 1 + len(others), "replies": replies}


if __name__ == "__main__":
    enter_namespace()
    findings = {"score_folder": score_folder, "serve_model": serve_model}[sys.argv[1]](
        *sys.argv[2:]
    )
    Path("findings.json").write_text(json.dumps(findings | {"escapes": attempts_to_leave()}))
