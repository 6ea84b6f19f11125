"""The package for aarch64, under the emulator. It is cross-compiled first, so these are `large`."""

import os
import re
import shutil

import numpy as np
import pytest

from tests.python.test_models import TOLERANCES, assert_close
from tests.python.test_packages import CACHE, ROOT, binaries, developer, need, run

pytestmark = pytest.mark.large

# With dot-product instructions, and without.
PROCESSORS = ["cortex-a76", "cortex-a53"]
MODELS = {
    **{
        f"onnx/{name}/model.onnx": TOLERANCES[name]
        for name in ("ppocr_cls_paddle2onnx", "gtcrn_stream", "cinecla_qdq")
    },
    "paddle/ppocr_v3_det/inference.pdmodel": 1e-4,
}


def arm(*arguments, **environment):
    return run(ROOT / "dev", "arm", *arguments, **developer(built=False) | environment).stdout


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    made = tmp_path_factory.mktemp("made") / "tenon"
    arm("dist", made)
    return shutil.move(made, tmp_path_factory.mktemp("moved") / "tenon")


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", MODELS)
def test_a_public_model_runs_right(package, shared, tmp_path, name, processor):
    model, outputs = shared / "models" / name, tmp_path / "outputs.npz"
    flags = ["--data", model.with_name("inputs.npz"), "-o", outputs, "--threads", "2"]
    arm("run", package / "bin/tenon", "run", model, *flags, QEMU_CPU=processor)
    expected = np.load(model.with_name("expected.npz"))
    assert_close(dict(np.load(outputs)), dict(expected), MODELS[name])


def test_cmake_builds_the_paddle_example(package, shared, ort, tmp_path):
    need("cmake", "make")
    flags = [f"-DCMAKE_PREFIX_PATH={package}", f"-DCMAKE_CXX_COMPILER={ROOT}/dev;arm;c++"]
    run("cmake", "-S", ROOT / "examples/cmake", "-B", tmp_path, *flags, **developer())
    run("cmake", "--build", tmp_path, "--target", "paddle_program", **developer())
    folder = shared / "models/paddle/ppocr_v2_cls"
    files = (folder / "inference.pdmodel", folder / "inference.pdiparams")
    lines = arm("run", tmp_path / "paddle_program", *files, "1", "3", "48", "192").splitlines()
    values = np.array([line for line in lines if "_pass" not in line], np.float32)
    converted = shared / "models/onnx/ppocr_cls_paddle2onnx/model.onnx"
    [expected] = ort(converted, {"x": np.ones((1, 3, 48, 192), np.float32)}).values()
    np.testing.assert_allclose(values, expected.ravel(), atol=1e-4)


@pytest.mark.parametrize(("kind", "mark"), [("svg", b">Conv<"), ("png", b"\x89PNG")])
def test_it_draws(package, tmp_path, kind, mark):
    picture = tmp_path / f"picture.{kind}"
    arm("run", package / "bin/tenon", "viz", ROOT / "examples/model.onnxtxt", "-o", picture)
    assert mark in picture.read_bytes()


def test_it_needs_no_more_than_jetpack_6_has(package):
    need("readelf")
    listing = run("readelf", "--file-header", "--version-info", *binaries(package)).stdout
    assert set(re.findall(r"Machine: +(.+)", listing)) == {"AArch64"}
    for family, newest in [("GLIBC", (2, 35)), ("GCC", (12, 0))]:
        needed = re.findall(rf"Name: {family}_(\d+)\.(\d+)", listing)
        assert max((int(major), int(minor)) for major, minor in needed) <= newest
    for path in binaries(package):
        assert os.fsencode(CACHE) not in path.read_bytes(), path
