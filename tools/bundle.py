"""Gathers programs and the libraries that they need into bin/ and lib/ of a folder that can move.

All that tenon loads at run time is left to the other machine: the GPU makers' libraries.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tools.binaries import binutil, needed_libraries, patchelf
from tools.conda import prefix_of

# Writers of text formats, the layout, and the writer of PNG, which also measures labels.
GRAPHVIZ_PLUGINS = ("core", "dot_layout", "pango")


def place(source: Path, target: Path, libraries: Path, prefixes: Iterable[Path]) -> None:
    """Copies a binary without its debugging data, and points it at the folder `libraries`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    binutil("strip", "--strip-unneeded", source, "-o", target)
    target.chmod(0o755)
    # conda writes a prefix's path into its libraries. As many slashes in its place move no other
    # byte, and turn PREFIX/etc/fonts into the system's /etc/fonts.
    data = target.read_bytes()
    for prefix in map(os.fsencode, prefixes):
        data = data.replace(prefix, b"/" * len(prefix))
    target.write_bytes(data)
    # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH, which may hold an older libstdc++.
    rpath = f"$ORIGIN/{os.path.relpath(libraries, target.parent)}"
    patchelf("--force-rpath", "--set-rpath", rpath, target)


def select_graphviz_plugins(source: Path, names: Iterable[str], target: Path) -> dict[Path, Path]:
    """Writes their index in the folder `target`. Returns each one's original, by its new place."""
    [index] = source.glob("config[0-9]*")
    entries = {}
    for name in names:
        pattern = rf"^(libgvplugin_{name}\.so\S*) .*?^}}\n"
        entry = re.search(pattern, index.read_text(), re.MULTILINE | re.DOTALL)
        if not entry:
            raise FileNotFoundError(f"{index} lists no plugin {name}")
        entries[entry[1]] = entry[0]
    target.mkdir(parents=True)
    (target / index.name).write_text("".join(entries.values()))
    return {target / file: source / file for file in entries}


def bundle(
    out: Path,
    programs: Iterable[Path],
    graphviz_plugins: Iterable[str] = GRAPHVIZ_PLUGINS,
    modules: Iterable[Path] = (),
) -> dict[Path, Path]:
    """Python's `modules` go in `out` itself. Returns each binary's original, by its new place."""
    libraries = out / "lib"

    def with_libraries(binaries: dict[Path, Path]) -> dict[Path, Path]:
        needed = [item for path in binaries.values() for item in needed_libraries(path).items()]
        return binaries | {libraries / name: path for name, path in needed}

    originals = with_libraries(
        {out / "bin" / program.name: program for program in programs}
        | {out / module.name: module for module in modules}
    )
    # Graphviz looks for its plugins beside itself, in graphviz/.
    [graphviz] = [path for path in originals.values() if path.name.startswith("libgvc.so")]
    plugins = select_graphviz_plugins(
        graphviz.parent / "graphviz", graphviz_plugins, libraries / "graphviz"
    )
    originals = with_libraries(plugins) | originals
    # A cross-compiler has a prefix of its own, which it names in each binary that it links.
    paths = [*originals.values(), Path(os.environ["TENON_BINUTILS"])]
    prefixes = {prefix for path in paths if (prefix := prefix_of(path))}
    for target, source in originals.items():
        place(source, target, libraries, prefixes)
    return originals


def others_libraries(out: Path, originals: dict[Path, Path]) -> dict[Path, Path]:
    """The entries of what `bundle` returned for the libraries that are not tenon's own."""
    return {
        path: original
        for path, original in originals.items()
        if path.parent == out / "lib" and path.name != "libtenon.so"
    }
