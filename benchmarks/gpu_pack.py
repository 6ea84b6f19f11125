"""Packs the archive of `./dev gpu-check`: tenon, its libraries, small models, and gpu_check.py."""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks.gpu_cases import write_all
from benchmarks.gpu_check import caller
from tools.bundle import bundle, others_libraries
from tools.licences import write_licences

MAX_BYTES = 40_000_000
SCRIPTS = ("gpu_check.py", "gpu_peer.py", "gpu_plain_models.py", "make_zoo.py", "zoo.py")
LAUNCHER = """#!/bin/sh
# PYTHON names the Python that has PyTorch. For the options, run ./gpu-check --help.
here=$(cd "$(dirname "$0")" && pwd)
PYTHONPATH="$here${PYTHONPATH:+:$PYTHONPATH}" TENON_BIN="$here/bin/tenon" \\
  exec "${PYTHON:-python3}" -B -m benchmarks.gpu_check --cases "$here/cases" "$@"
"""


def fill(folder: Path) -> None:
    originals = bundle(folder, [Path(os.environ["TENON_BIN"]), caller()], graphviz_plugins=())
    write_licences(folder / "licenses", others_libraries(folder, originals).values())
    write_all(folder / "cases")
    here = Path(__file__).parent
    (folder / "benchmarks").mkdir()
    # Without this, any installed package called benchmarks would be found first.
    (folder / "benchmarks/__init__.py").touch()
    for script in SCRIPTS:
        shutil.copy(here / script, folder / "benchmarks")
    shutil.copy(here.parent / "docs/cuda.md", folder / "README.md")
    (folder / "gpu-check").write_text(LAUNCHER)
    (folder / "gpu-check").chmod(0o755)


def main() -> None:
    archive = Path(sys.argv[1])
    name = archive.name.removesuffix(".tar.xz")
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        folder, packed = Path(scratch, name), Path(scratch, archive.name)
        fill(folder)
        with tarfile.open(packed, "w:xz", preset=1) as tar:
            tar.add(folder, name)
        size = packed.stat().st_size
        if size > MAX_BYTES:
            sys.exit(f"the archive has {size} bytes, and may have {MAX_BYTES}")
        packed.replace(archive)
    print(f"{archive}: {size / 1e6:.1f} MB. On a machine with an NVIDIA GPU and PyTorch, run")
    print(f"    tar xf {archive.name} && {name}/gpu-check")


if __name__ == "__main__":
    main()
