"""Reads and edits ELF files.

TENON_PATCHELF names that tool, TENON_BINUTILS begins the names of the rest, and TENON_LDD may name
the `ldd` for another processor.
"""

import os
import re
import subprocess
from pathlib import Path

# Left to the other machine: the C library, and the unwinder, of which a process may have but one.
SYSTEM = re.compile(r"(.*ld-linux.*|lib(c|dl|gcc_s|m|mvec|pthread|resolv|rt|util))\.so\.\d+")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def patchelf(*arguments: str | Path) -> str:
    return output_of(os.environ["TENON_PATCHELF"], *arguments)


def binutil(name: str, *arguments: str | Path) -> str:
    return output_of(os.environ["TENON_BINUTILS"] + name, *arguments)


def needed_libraries(binary: Path) -> dict[str, Path]:
    """What the loader finds for `binary`, directly or not, by the name that it is asked for."""
    ldd = os.environ.get("TENON_LDD", "ldd")
    listing = output_of("env", "-u", "LD_LIBRARY_PATH", "-u", "LD_PRELOAD", ldd, binary.resolve())
    found = dict(re.findall(r"^\s*(\S+) => (.+?)(?: \(0x\w+\))?$", listing, re.MULTILINE))
    if missing := [name for name, path in found.items() if path == "not found"]:
        raise FileNotFoundError(f"{binary} needs {', '.join(missing)}, which cannot be found")
    return {name: Path(path) for name, path in found.items() if not SYSTEM.fullmatch(name)}


def exported_symbols(library: Path) -> set[str]:
    listing = binutil("nm", "--dynamic", "--defined-only", "--without-symbol-versions", library)
    # Those of kind A are the names of versions.
    return set(re.findall(r"^\w+ [^A] (\S+)$", listing, re.MULTILINE))
