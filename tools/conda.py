"""What conda has recorded about the packages in a prefix."""

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    prefix: Path
    files: frozenset[str]
    unpacked: Path

    @property
    def info(self) -> Path:
        """The folder of its licences and recipe, which stays in conda's package cache."""
        if not (self.unpacked / "info").is_dir():
            raise FileNotFoundError(
                f"{self.name}'s licence is gone from conda's package cache. "
                f"Remove {self.prefix}, and ./dev will install both again."
            )
        return self.unpacked / "info"


def prefix_of(file: Path) -> Path | None:
    """The prefix that a file lies in, spelled as in `file`."""
    folders = Path(os.path.normpath(file)).parents
    return next((folder for folder in folders if (folder / "conda-meta").is_dir()), None)


@cache
def packages_in(prefix: Path) -> dict[str, Package]:
    records = [json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")]
    return {
        record["name"]: Package(
            name=record["name"],
            version=record["version"],
            licence=record["license"],
            prefix=prefix,
            files=frozenset(record["files"]),
            unpacked=Path(record["link"]["source"]),
        )
        for record in records
    }


def owner_of(file: Path) -> Package:
    if prefix := prefix_of(file):
        name = str(file.resolve().relative_to(prefix.resolve()))
        for package in packages_in(prefix).values():
            if name in package.files:
                return package
    raise LookupError(f"{file} comes from no conda package, so its licence is not known")
