"""gpu-check itself, on the mocks of NVIDIA's libraries."""

import json
import os
import subprocess
import sys
import tarfile

import pytest

from benchmarks.gpu_cases import DECODERS, write_all, write_case
from tests.python.conftest import ENVIRONMENT, ROOT
from tests.python.test_cuda import CUBLAS, CUDNN, DRIVER, MOCKS, NVRTC


@pytest.fixture
def check(tmp_path):
    """Returns the exit status, the outcomes by name, and the archive's files by name."""
    (tmp_path / "lib").mkdir()
    for name in (DRIVER, NVRTC, CUBLAS, CUDNN):
        (tmp_path / "lib" / name).symlink_to(MOCKS / name)

    def run(*arguments, **environment):
        archive = tmp_path / "results.tar.gz"
        command = [sys.executable, "-m", "benchmarks.gpu_check", "--out", archive, *arguments]
        mocked = {
            "LD_LIBRARY_PATH": str(tmp_path / "lib"),
            "TENON_KERNEL_CACHE": str(tmp_path / "cache"),
            "PATH": f"{tmp_path}:{ENVIRONMENT['PATH']}",
        }
        done = subprocess.run(
            [*command, "--cases", tmp_path / "cases"],
            cwd=ROOT,
            env=os.environ | ENVIRONMENT | mocked | environment,
        )
        with tarfile.open(archive) as tar:
            files = {os.path.basename(m.name): tar.extractfile(m).read() for m in tar if m.isfile()}
        outcomes = {outcome["name"]: outcome for outcome in json.loads(files["results.json"])}
        return done.returncode, outcomes, files

    return run


def statuses(outcomes):
    return {name: outcome["status"] for name, outcome in outcomes.items()}


def install_sanitizer(folder, script):
    write_case("product_epilogue", folder / "cases/kernels/product_epilogue")
    (folder / "compute-sanitizer").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "compute-sanitizer").chmod(0o755)


def test_what_the_sanitizer_finds_fails_the_check(check, tmp_path):
    script = '[ "$2" = racecheck ] && echo Race reported && exit "$4"; shift 4; exec "$@"'
    install_sanitizer(tmp_path, script)
    status, outcomes, files = check("sanitizer")
    assert status == 1
    assert list(statuses(outcomes).values()) == ["ok", "ok", "FAILED"]
    assert b"Race reported" in files["product_epilogue_fp32_racecheck.log"]


def test_a_part_that_runs_out_of_time_is_stopped_and_fails(check, tmp_path):
    install_sanitizer(tmp_path, "sleep 1000")
    status, outcomes, _ = check("sanitizer", "--timeout=0.2")
    assert status == 1
    assert ["0.2 s ran out" in outcome["detail"] for outcome in outcomes.values()] == [True] * 3


def test_a_failed_export_fails_the_check(check, tmp_path):
    install_sanitizer(tmp_path, 'shift 4; exec "$@"')
    (tmp_path / "torch.py").write_text("raise ImportError('no torch here')")
    status, outcomes, _ = check("sanitizer", "crnn", PYTHONPATH=str(tmp_path))
    assert (status, list(statuses(outcomes).values())) == (1, ["ok", "ok", "ok", "FAILED"])
    assert "no torch here" in outcomes["crnn export"]["detail"]


@pytest.mark.large
def test_the_decoders_and_the_captured_graphs_pass(check, tmp_path):
    write_all(tmp_path / "cases")
    status, outcomes, _ = check("decoder", "stream")
    assert set(statuses(outcomes).values()) == {"ok"} and status == 0
    assert {f"{name} fp16 decode" for name in DECODERS} | {"encoder fp16 capture"} <= set(outcomes)


@pytest.mark.large
def test_the_kernels_pass(check, tmp_path):
    write_all(tmp_path / "cases")
    status, outcomes, _ = check("kernels")
    assert set(statuses(outcomes).values()) == {"ok"} and status == 0
