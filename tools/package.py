"""Lays out the C++ package, or the folder that a wheel installs. ./dev runs it.

python -m tools.package dist OUT PROGRAM
python -m tools.package wheel OUT PROGRAM MODULE_FOLDER BINDING_PREFIX
"""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tools.bundle import bundle, others_libraries
from tools.isolate import isolate
from tools.licences import add_nanobind_licences, write_licences

ROOT = Path(__file__).resolve().parents[1]
INCLUDE_FOLDERS = ("api/include", "api/paddle/include", "api/apollo/include")
CMAKE_FOLDER = "lib/cmake/tenon"


def add_binaries(out: Path, program: Path, modules: Iterable[Path], shared: Iterable[str]) -> None:
    """Of the libraries, only libtenon.so and those in `shared` can be seen by other code."""
    originals = bundle(out, [program], modules=modules)
    others = others_libraries(out, originals)
    write_licences(out / "licenses", others.values())
    isolate(originals, private=[path for path in others if path.name not in shared])


def add_headers(out: Path) -> None:
    """What the public ones include goes under tenon/, away from a user's own api/ or support/."""
    pending = {
        str(path.relative_to(ROOT / folder)): path
        for folder in INCLUDE_FOLDERS
        for path in (ROOT / folder).rglob("*.h")
    }
    seen = set(pending)

    def relocated(include: re.Match[str]) -> str:
        if not (ROOT / include[1]).exists():
            return include[0]
        name = f"tenon/{include[1]}"
        if name not in seen:
            seen.add(name)
            pending[name] = ROOT / include[1]
        return f'#include "{name}"'

    while pending:
        name, source = pending.popitem()
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(re.sub(r'#include "(.+?)"', relocated, source.read_text()))


def add_cmake_package(out: Path) -> None:
    [version] = re.findall(r'TENON_VERSION "(.+)"', (ROOT / "api/version.h").read_text())
    out.mkdir(parents=True)
    for file in (ROOT / "tools/cmake").iterdir():
        (out / file.name).write_text(file.read_text().replace("@VERSION@", version))


def make_dist(out: Path, program: Path) -> None:
    if out.exists() and any(out.iterdir()) and not (out / CMAKE_FOLDER).is_dir():
        raise FileExistsError(f"{out} is not an earlier package, so it will not be replaced")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        fresh = Path(scratch, "tenon")
        # A program trades strings and exceptions with tenon, so the two use one C++ library.
        add_binaries(fresh, program, modules=[], shared=["libstdc++.so.6"])
        add_headers(fresh / "include")
        add_cmake_package(fresh / CMAKE_FOLDER)
        if out.exists():
            out.rename(Path(scratch, "earlier"))
        fresh.rename(out)
    print(f"{out} is the package")


def stage_wheel(out: Path, program: Path, module: Path, binding: Path) -> None:
    shutil.copytree(ROOT / "python/tenon", out, ignore=shutil.ignore_patterns("__pycache__"))
    # Python may have loaded the system's C++ library already, which can be too old for tenon.
    add_binaries(out, program, modules=[module / "_core.so"], shared=[])
    add_nanobind_licences(out / "licenses", binding)


def main() -> None:
    kind, *arguments = sys.argv[1:]
    paths = [Path(argument).absolute() for argument in arguments]
    try:
        if kind == "dist":
            make_dist(*paths)
        else:
            stage_wheel(*paths)
    except OSError as error:
        sys.exit(f"dev: {error}")


if __name__ == "__main__":
    main()
