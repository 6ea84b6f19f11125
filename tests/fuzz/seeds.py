"""Gathers first inputs for the fuzzers: `seeds.py CORPUS FOLDER...` fills CORPUS/<target>."""

import contextlib
import hashlib
import json
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

MAX_BYTES = 16384
SEPARATOR = b"--weights--"


def with_weights(path: Path, suffix: str) -> Iterator[bytes]:
    yield path.read_bytes()
    if (weights := path.with_suffix(suffix)).is_file():
        yield path.read_bytes() + SEPARATOR + weights.read_bytes()


def single_operators(program: bytes) -> Iterator[bytes]:
    """Each kind of operator in a Paddle 3 program, with only the operators that it depends on."""
    root = json.loads(program)
    block = root["program"]["regions"][0]["blocks"][0]
    operators = block["ops"]
    fetch = operators[-1]
    for last in {op["#"]: op for op in reversed(operators) if op.get("I") and op["O"]}.values():
        needed, kept = {last["O"][0]["%"]}, []
        for op in reversed(operators):
            results = op["O"] if isinstance(op["O"], list) else [op["O"]]
            if any(result["%"] in needed for result in results):
                needed |= set(map(int, re.findall(r'"%": (-?\d+)', json.dumps(op))))
                kept.append({key: op[key] for key in op if key not in ("OA", "QA", "DA")})
        block["ops"] = [*reversed(kept), fetch | {"I": [{"%": last["O"][0]["%"]}]}]
        yield json.dumps(root, separators=(",", ":")).encode()


def seeds_of(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each is the name of a target, and an input for it."""
    data = path.read_bytes()
    is_json = path.suffix == ".json"
    if path.suffix in (".onnx", ".onnxtxt"):
        yield "onnx", data
    elif path.suffix == ".prototxt":
        yield from (("caffe", seed) for seed in with_weights(path, ".caffemodel"))
    elif (
        path.suffix == ".pdmodel" or path.name == "__model__" or (is_json and b"base_code" in data)
    ):
        yield from (("paddle", seed) for seed in with_weights(path, ".pdiparams"))
        # Whole programs are slow to import. Those with inputs beside them are undamaged.
        if is_json and path.with_name("inputs.npz").exists():
            yield from (("paddle", seed) for seed in single_operators(data))
    elif is_json:
        yield "profile" if b'"operators"' in data else "pipeline", data
    elif path.suffix == ".npz" and len(data) <= MAX_BYTES:
        yield "npz", data
        # Some are damaged on purpose.
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            yield from (("npz", archive.read(name)) for name in archive.namelist())


def main(corpus: Path, *folders: Path) -> None:
    for path in (path for folder in folders for path in folder.rglob("*")):
        if path.is_file() and path.stat().st_size <= 20 * MAX_BYTES:
            for target, seed in seeds_of(path):
                if len(seed) <= MAX_BYTES:
                    (corpus / target).mkdir(parents=True, exist_ok=True)
                    (corpus / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
