"""Has ./dev build what the wheel holds. Hatchling calls it, for `./dev wheel` and `pip install`."""

import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The binaries need glibc 2.34, and the libgcc_s of GCC 12, which manylinux promises from 2.35 on.
PLATFORM = f"manylinux_2_35_{platform.machine()}"


class WheelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        major, minor = sys.version_info[:2]
        abi = sysconfig.get_config_var("SOABI")
        if abi not in [f"cpython-{major}{minor}-{cpu}-linux-gnu" for cpu in ("x86_64", "aarch64")]:
            sys.exit(f"tenon needs ordinary CPython, glibc and x86-64 or aarch64, not {abi}")
        self.scratch = tempfile.TemporaryDirectory()
        folder = Path(self.scratch.name, "tenon")
        # pip's PYTHONPATH would hide their own packages from the Pythons that ./dev runs.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = ["./dev", "stage-wheel", f"{major}.{minor}", str(folder)]
        if subprocess.run(command, cwd=self.root, env=environment).returncode != 0:
            sys.exit("./dev could not build tenon, for the reason above")
        build_data["force_include"] = {str(folder): "tenon"}
        build_data["pure_python"] = False
        build_data["tag"] = f"cp{major}{minor}-cp{major}{minor}-{PLATFORM}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
