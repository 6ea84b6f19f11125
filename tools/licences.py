"""Gathers the licences of all that a package holds: a folder for each library, and an index."""

import fnmatch
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from tools.conda import Package, owner_of, packages_in

ROOT = Path(__file__).resolve().parents[1]

# Static libraries and headers, which leave no file of their own, by the variable for their prefix.
COMPILED_IN = {
    "TENON_LIBS": ("cli11", "libgcc", "llvm*dev", "nlohmann_json"),
    "TENON_DEVICE_HEADERS": ("clblast", "opencl-headers"),
}
# For a package that comes without its text: another in the compiler's prefix, and the files there.
BORROWED = {
    "libfreetype6": ("freetype", "**/*"),
    **dict.fromkeys(("libgcc", "libstdcxx"), ("ld_impl_*", "COPYING3")),
}
INDEX = """# Licences

tenon's own is in `tenon/`. It holds builds of these libraries, most of them conda-forge's, whose
sources are at the addresses below. Their code is unchanged, but their paths, and the names of their
files and symbols, are edited. To use another build of one, make the package again from tenon's
source.

| Folder | Version | Licence | Source |
|---|---|---|---|
"""


def find_package(variable: str, pattern: str) -> Package:
    """The one whose name fits `pattern`, in the prefix that the variable names."""
    packages = packages_in(Path(os.environ[variable]))
    [name] = fnmatch.filter(packages, pattern)
    return packages[name]


def copy_texts(package: Package, folder: Path) -> None:
    lender, pattern = package, "**/*"
    if package.name in BORROWED:
        name, pattern = BORROWED[package.name]
        lender = find_package("TENON_LIBS", name)
    source = lender.info / "licenses"
    texts = {path.relative_to(source): path for path in source.glob(pattern) if path.is_file()}
    if not texts:
        raise FileNotFoundError(f"the package {package.name} comes without its licence")
    for file in package.files:
        if file.startswith("share/licenses/"):
            texts[Path(Path(file).name)] = package.prefix / file
    for relative, path in texts.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / relative)


def home_of(package: Package) -> str:
    about = json.loads((package.info / "about.json").read_text())
    return str(about.get("home") or f"https://anaconda.org/conda-forge/{package.name}")


def write_licences(out: Path, libraries: Iterable[Path]) -> None:
    """`libraries` are the originals, in their prefixes."""
    packages = {package.name: package for package in map(owner_of, libraries)}
    for variable, names in COMPILED_IN.items():
        found = [find_package(variable, name) for name in names]
        packages |= {package.name: package for package in found}
    (out / "tenon").mkdir(parents=True)
    shutil.copy(ROOT / "LICENSE", out / "tenon")
    rows = []
    for name, package in sorted(packages.items()):
        copy_texts(package, out / name)
        rows.append(f"| {name} | {package.version} | {package.licence} | {home_of(package)} |\n")
    (out / "README.md").write_text(INDEX + "".join(rows))


def add_nanobind_licences(out: Path, binding: Path) -> None:
    """nanobind comes from PyPI, with robin-map, whose licence is the comment atop its header."""
    [info] = binding.glob("lib/python3.??/site-packages/nanobind-*.dist-info")
    shutil.copytree(info / "licenses", out / "nanobind")
    header = (info.parent / "nanobind/ext/robin_map/include/tsl/robin_map.h").read_text()
    (out / "nanobind/LICENSE.robin-map").write_text(header[: header.index("*/")] + "*/\n")
    version = info.stem.removeprefix("nanobind-")
    with (out / "README.md").open("a") as index:
        home = "https://pypi.org/project/nanobind"
        index.write(f"| nanobind | {version} | BSD-3-Clause AND MIT | {home} |\n")
