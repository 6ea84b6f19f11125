"""Gathers programs and the libraries that they need into bin/ and lib/ of a folder that can move.

    python -m tools.bundle OUT PROGRAM... [--graphviz core,dot_layout]

The C library is left to the other machine, and so is all that tenon loads at run time: the GPU
makers' libraries. TENON_PATCHELF and TENON_STRIP name those two tools.
"""

import argparse
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

GLIBC = re.compile(r"(ld-linux.*|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so\.\d+")
# Enough for DOT, SVG and HTML. PNG also needs "pango", with a few dozen libraries of its own.
GRAPHVIZ_PLUGINS = ("core", "dot_layout")


def needed_libraries(binary: Path) -> dict[str, Path]:
    """All that the loader finds for `binary`, directly or not, by the name that it is asked for."""
    listing = subprocess.run(["ldd", binary], check=True, capture_output=True, text=True).stdout
    found = dict(re.findall(r"^\s*(\S+) => (.+?)(?: \(0x\w+\))?$", listing, re.MULTILINE))
    if missing := [name for name, path in found.items() if path == "not found"]:
        raise FileNotFoundError(f"{binary} needs {', '.join(missing)}, which cannot be found")
    return {name: Path(path) for name, path in found.items() if not GLIBC.fullmatch(name)}


def place(source: Path, target: Path, libraries: Path) -> None:
    """Copies a binary without its debugging data, and points it at the folder `libraries`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([os.environ["TENON_STRIP"], "--strip-debug", source, "-o", target], check=True)
    target.chmod(0o755)
    # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH, which may hold an older libstdc++.
    rpath = f"$ORIGIN/{os.path.relpath(libraries, target.parent)}"
    patchelf = [os.environ["TENON_PATCHELF"], "--force-rpath", "--set-rpath", rpath]
    subprocess.run([*patchelf, target], check=True)


def place_graphviz_plugins(source: Path, names: Iterable[str], libraries: Path) -> list[Path]:
    """Graphviz looks for them beside itself, in graphviz/. Returns the originals."""
    [index] = source.glob("config[0-9]*")
    plugins, entries = [], []
    for name in names:
        pattern = rf"^(libgvplugin_{name}\.so\S*) .*?^}}\n"
        entry = re.search(pattern, index.read_text(), re.MULTILINE | re.DOTALL)
        if not entry:
            raise FileNotFoundError(f"{index} lists no plugin {name}")
        plugins.append(source / entry[1])
        entries.append(entry[0])
        place(plugins[-1], libraries / "graphviz" / entry[1], libraries)
    if entries:
        (libraries / "graphviz" / index.name).write_text("".join(entries))
    return plugins


def bundle(
    out: Path, programs: Iterable[Path], graphviz_plugins: Iterable[str] = GRAPHVIZ_PLUGINS
) -> None:
    """Replaces `out`/bin and `out`/lib."""
    libraries = out / "lib"
    for folder in (out / "bin", libraries):
        shutil.rmtree(folder, ignore_errors=True)
    needed: dict[str, Path] = {}
    for program in programs:
        place(program, out / "bin" / program.name, libraries)
        needed |= needed_libraries(program.resolve())
    for graphviz in [path for name, path in needed.items() if name.startswith("libgvc.so")]:
        for plugin in place_graphviz_plugins(
            graphviz.parent / "graphviz", graphviz_plugins, libraries
        ):
            needed = needed_libraries(plugin) | needed
    for name, path in needed.items():
        place(path, libraries / name, libraries)


def main() -> None:
    parser = argparse.ArgumentParser(description="Gather programs and their libraries.")
    parser.add_argument("out", type=Path)
    parser.add_argument("programs", type=Path, nargs="+")
    parser.add_argument("--graphviz", default=",".join(GRAPHVIZ_PLUGINS), help="its plugins")
    args = parser.parse_args()
    bundle(args.out, args.programs, filter(None, args.graphviz.split(",")))


if __name__ == "__main__":
    main()
