"""NVIDIA's libraries are found where pip and the toolkit put them, with no LD_LIBRARY_PATH."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.gpu_cases import write_case
from tests.python.conftest import ENVIRONMENT
from tests.python.test_cuda import CUBLAS, CUDNN, DRIVER, MOCKS, NVRTC

SITE = "env/lib/python3.12/site-packages"
CUDA_12 = {NVRTC: "cuda_nvrtc", CUBLAS: "cublas", CUDNN: "cudnn"}


class Machine:
    """Its driver lies in the toolkit's folder, and runs nothing."""

    def __init__(self, tenon):
        self.tenon, self.folder = tenon, tenon.folder
        write_case("residual_block", self.folder)
        self.install("toolkit/lib64", MOCKS / DRIVER)
        self.environment = {
            "CUDA_HOME": str(self.folder / "toolkit"),
            "MOCK_CUDA_DRY": "1",
            "LD_DEBUG": "files",
            "LD_DEBUG_OUTPUT": str(self.folder / "loader"),
        }

    def install(self, folder, file, name=None):
        (self.folder / folder).mkdir(parents=True, exist_ok=True)
        (self.folder / folder / (name or Path(file).name)).symlink_to(file)

    def shim(self, folder, name, source, *needed):
        """A library that has the functions of those it needs, and does not say where they are."""
        (self.folder / folder).mkdir(parents=True, exist_ok=True)
        command = [os.environ["TENON_CXX"], "-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{name}"]
        command += ["-o", self.folder / folder / name, "-Wl,--no-as-needed", *needed, "-xc++", "-"]
        subprocess.run(command, input=source, text=True, check=True)

    def run(self, **environment):
        job = ("run", "model.onnx", "--data", "inputs.npz", "--target", "cuda")
        virtual = {"VIRTUAL_ENV": str(self.folder / "env")}
        return self.tenon(*job, **self.environment, **virtual, **environment).stderr

    def loaded(self):
        text = "".join(log.read_text() for log in self.folder.glob("loader.*"))
        return re.findall(r"calling init: (\S+)", text)

    def loaded_from(self, folder):
        return {Path(path).name for path in self.loaded() if str(self.folder / folder) in path}


@pytest.fixture
def machine(tenon):
    if shutil.which("nvidia-smi"):
        pytest.skip("the machine's own driver would be found first")
    return Machine(tenon)


def install_cuda_12(machine):
    for name, package in CUDA_12.items():
        machine.install(f"{SITE}/nvidia/{package}/lib", MOCKS / name)


def test_the_command_finds_cuda_12s_wheels(machine):
    install_cuda_12(machine)
    assert machine.run() == ""
    assert machine.loaded_from(SITE) == set(CUDA_12)


def test_the_package_finds_them_on_its_interpreters_path(machine):
    install_cuda_12(machine)
    script = """import numpy, tenon
tenon.create_predictor("model.onnx", target="cuda").run(numpy.load("inputs.npz"))"""
    path = f"{os.environ['PYTHONPATH']}:{machine.folder / SITE}"
    environment = ENVIRONMENT | machine.environment | {"PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", script], cwd=machine.folder, env=environment, check=True)
    assert machine.loaded_from(SITE) == set(CUDA_12)


def test_cuda_13s_wheels_are_found_with_their_dependencies(machine):
    """NVRTC is the real one, which asks the loader for its built-in functions by name."""
    nvrtc = next(Path(os.environ["TENON_CACHE"]).glob("devices-*/lib/libnvrtc.so.13"))
    [builtins] = nvrtc.parent.glob("libnvrtc-builtins.so.13.?")
    shared = f"{SITE}/nvidia/cu13/lib"
    for file in (nvrtc, builtins, MOCKS / CUBLAS):
        machine.install(shared, file)
    machine.shim(shared, "libpart.so", "")
    part = machine.folder / shared / "libpart.so"
    machine.shim(shared, "libcublasLt.so.13", "", MOCKS / CUBLAS, part)
    machine.install(f"{SITE}/nvidia/cudnn/lib", MOCKS / CUDNN)
    assert machine.run(MOCK_CUDA_VERSION="13000") == ""
    names = {nvrtc.name, builtins.name, "libcublasLt.so.13", part.name, CUDNN}
    assert machine.loaded_from(SITE) >= names


def test_cudnn_8_stands_in_for_9(machine):
    for name in (NVRTC, CUBLAS):
        machine.install("toolkit/lib64", MOCKS / name)
    machine.install("env/lib", os.devnull, CUDNN)
    machine.install("toolkit/lib64", MOCKS / CUDNN, "libcudnn.so.8")
    assert machine.run() == ""
    assert "libcudnn.so.8" in machine.loaded_from("toolkit")


def test_a_cudnn_that_is_too_new_for_the_driver_is_named(machine):
    for name in (NVRTC, CUBLAS):
        machine.install("toolkit/lib64", MOCKS / name)
    source = 'extern "C" unsigned long cudnnGetCudartVersion() { return 13000; }'
    machine.shim(f"{SITE}/nvidia/cudnn/lib", CUDNN, source)
    assert "is for CUDA 13, but the driver for CUDA 12" in machine.run()
