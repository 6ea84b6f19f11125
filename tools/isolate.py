"""Gives bundled libraries, and each of their symbols, a name that nothing else in a process has.

A new file name alone, which is what auditwheel gives, is not enough. The loader binds a symbol to
the first global library that has it, such as PyTorch's OpenMP, and merges C++'s "unique" symbols
even between private libraries, which breaks the locales of a second libstdc++.
"""

import tempfile
from collections.abc import Collection
from pathlib import Path

from tools.binaries import exported_symbols, patchelf


def private_name(library: str) -> str:
    # Graphviz finds its own folder by looking for a loaded "libgvc.".
    return library.replace(".so", ".tenon.so", 1)


def isolate(binaries: Collection[Path], private: Collection[Path]) -> None:
    """Renames the `private` ones among `binaries`, and every reference to them."""
    symbols = {symbol for library in private for symbol in exported_symbols(library)}
    # Templates are instantiated in many libraries. Those of a shared one must keep their names.
    for library in set(binaries) - set(private):
        if library.name.startswith("lib"):
            symbols -= exported_symbols(library)
    replacements = [
        argument
        for library in private
        for argument in ("--replace-needed", library.name, private_name(library.name))
    ]
    with tempfile.NamedTemporaryFile("w") as table:
        table.writelines(f"{symbol} {symbol}.tenon\n" for symbol in symbols)
        table.flush()
        for binary in binaries:
            patchelf(*replacements, binary)
            patchelf("--rename-dynamic-symbols", table.name, binary)
    for library in private:
        patchelf("--set-soname", private_name(library.name), library)
        library.rename(library.with_name(private_name(library.name)))
