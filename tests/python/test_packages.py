"""The wheel and the C++ package, made and used by the commands of docs/install.md.

The quick tests pack the build that is under test. The large ones build from source, as users do.
"""

import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.python.conftest import ENVIRONMENT
from tests.python.paddle_files import operator, program, record, variable

ROOT = Path(__file__).resolve().parents[2]
GUIDE = (ROOT / "docs/install.md").read_text()
WHEEL, GIT, SDIST, DIST, CMAKE, BAZEL = re.findall(r"```sh\n(.*?)```", GUIDE, re.S)
MODEL = ROOT / "examples/model.onnxtxt"
CACHE = os.environ["TENON_CACHE"]
SYSTEM_PATH = "/usr/bin:/bin"
SYSTEM_LIBRARY = re.compile(r"(/usr)?/lib.*/(ld-linux.*|lib(c|dl|gcc_s|m|pthread|resolv|rt))\.so.*")
PEERS = ("onnx", "onnxruntime", "torch")


def run(*command, folder=None, **environment):
    """With nothing of the tests' own environment, unless that is given."""
    result = subprocess.run(
        command, cwd=folder, env={"PATH": SYSTEM_PATH} | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def follow(commands, folder, **environment):
    return run("bash", "-ec", commands, folder=folder, **environment).stdout


def developer(venv=None, built=True):
    """The environment of one who runs ./dev: conda's and pip's settings, and none of pytest's."""
    own = re.compile("TENON_(?!CACHE)|PYTHON")
    environment = {name: value for name, value in os.environ.items() if not own.match(name)}
    if venv:
        environment["PATH"] = f"{venv}/bin:{environment['PATH']}"
    if built:
        environment["TENON_BIN"] = os.environ["TENON_BIN"]
        environment["TENON_SITE"] = os.environ["PYTHONPATH"].split(":")[-1]
    return environment


def copy_of_checkout(folder):
    def made(parent, names):
        top = re.compile(r"bazel-.*|dist|out|\.git|\..*_cache")
        return [name for name in names if Path(parent) == ROOT and top.fullmatch(name)]

    return shutil.copytree(ROOT, folder, symlinks=True, ignore=made)


def prefix(name):
    """One of the folders that ./dev installs."""
    return Path(
        follow(f'root=.; source tools/env/setup.sh; echo "${name}"', ROOT, **developer()).strip()
    )


def need(*names):
    for name in names:
        if not shutil.which(name, path=SYSTEM_PATH):
            pytest.skip(f"the system has no {name}")


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """A folder with dist/tenon and examples/, moved out of a checkout that is now gone."""
    checkout = copy_of_checkout(tmp_path_factory.mktemp("dist") / "check out")
    follow(DIST, checkout, **developer())
    folder = tmp_path_factory.mktemp("moved") / "else where"
    folder.mkdir()
    for name in ("dist", "examples"):
        shutil.move(checkout / name, folder)
    shutil.rmtree(checkout)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """It has the wheel, and sees the packages of the tests' Python."""
    folder = tmp_path_factory.mktemp("wheel")
    venv = folder / "an env"
    run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", venv)
    follow(WHEEL, copy_of_checkout(folder / "check out"), **developer(venv))
    shutil.rmtree(folder / "check out")
    yield venv
    shutil.rmtree(venv)


def installed(venv):
    [folder] = venv.glob("lib/python3.*/site-packages/tenon")
    return folder


@pytest.fixture(params=["dist", "wheel"])
def package(request):
    if request.param == "dist":
        return request.getfixturevalue("elsewhere") / "dist/tenon"
    return installed(request.getfixturevalue("venv"))


@pytest.fixture(scope="module")
def consumers(elsewhere):
    need("g++", "cmake", "make")
    assert "  - fc_gru_fuse_pass\n  - graph_viz_pass\n" in follow(CMAKE, elsewhere)
    return elsewhere / "out/cmake"


@pytest.fixture
def model(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL.read_text()), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def binaries(package):
    return [package / "bin/tenon", *package.rglob("*.so*")]


def test_the_guide_quotes_the_examples():
    for language, file in [("cmake", "cmake/CMakeLists.txt"), ("starlark", "bazel/WORKSPACE")]:
        [snippet] = re.findall(rf"```{language}\n(.*?)```", GUIDE, re.S)
        assert snippet in (ROOT / "examples" / file).read_text()


def test_nothing_names_the_machine_that_made_it(package):
    for path in package.rglob("*"):
        if path.is_file():
            data = path.read_bytes()
            assert os.fsencode(CACHE) not in data and os.fsencode(ROOT) not in data, path


@pytest.mark.parametrize(
    ("kind", "mark"), [("svg", b">Conv<"), ("png", b"\x89PNG"), ("html", b"<svg")]
)
def test_it_draws_with_its_own_libraries(package, tmp_path, kind, mark):
    picture = tmp_path / f"picture.{kind}"
    log = run(package / "bin/tenon", "viz", MODEL, "-o", picture, LD_DEBUG="libs").stderr
    assert mark in picture.read_bytes()
    loaded = re.findall("calling init: (.+)", log)
    assert any("libgvplugin_pango" in path for path in loaded)
    outside = [path for path in loaded if not path.startswith(str(package))]
    assert [path for path in outside if not SYSTEM_LIBRARY.fullmatch(path)] == []


def test_it_loads_an_opencl_driver_that_has_its_own_llvm(package, model, ort, tmp_path):
    inputs = {"image": np.arange(4, dtype=np.float32).reshape(1, 1, 2, 2)}
    np.savez(tmp_path / "in.npz", **inputs)
    command = [package / "bin/tenon", "run", model, "--data", "in.npz", "-o", "out.npz"]
    environment = ENVIRONMENT | {"LD_LIBRARY_PATH": prefix("devices") / "lib"}
    run(*command, "--target", "opencl", folder=tmp_path, **environment)
    scores = np.load(tmp_path / "out.npz")["scores"]
    np.testing.assert_allclose(scores, ort(model, inputs)["scores"], atol=1e-5)


def test_each_library_has_its_licence(package):
    licences = package / "licenses"
    listed = re.findall(r"^\| (\S+) \| \d", (licences / "README.md").read_text(), re.M)
    assert {path.name for path in licences.iterdir()} == {*listed, "tenon", "README.md"}
    for name, words in {
        "tenon": "Apache License",
        "libprotobuf": "Google",
        "graphviz": "Eclipse Public License",
        "libfreetype6": "FreeType",
        "libstdcxx": "GCC RUNTIME LIBRARY EXCEPTION",
        "llvmdev": "LLVM Exceptions",
        "nlohmann_json": "Niels Lohmann",
        **({"nanobind": "Thibaut"} if (package / "_core.so").exists() else {}),
    }.items():
        texts = [path.read_bytes() for path in (licences / name).rglob("*") if path.is_file()]
        assert any(words.encode() in text for text in texts), name


def test_a_plugin_of_the_systems_compiler_loads(package, consumers, tmp_path):
    pipeline = plugin_job(consumers, tmp_path)
    flags = ["-o", "small.onnx", "--pipeline", pipeline]
    printed = run(package / "bin/tenon", "opt", "relu.onnxtxt", *flags, folder=tmp_path).stdout
    assert "squared Relus: 1" in printed


def test_a_chips_plugin_builds_and_runs_elsewhere(elsewhere):
    need("g++", "cmake", "make")
    (commands,) = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs/write-a-target.md").read_text(), re.S
    )
    printed = follow(commands, elsewhere)
    assert re.search(r" npu +npu\.ConvAct ", printed)
    assert "Verified 1 output" in printed


def plugin_job(consumers, folder):
    shutil.copy(consumers / "libmy_passes.so", folder)
    (folder / "relu.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y)'
        "{ r = Relu(x) y = Mul(r, r) }"
    )
    return shutil.copy(ROOT / "examples/plugin/pipeline.json", folder)


def test_the_module_loads_a_plugin_too(venv, consumers, tmp_path):
    script = f"""
import numpy, tenon
predictor = tenon.create_predictor("relu.onnxtxt", pipeline={plugin_job(consumers, tmp_path)!r})
print(predictor.report.passes[0], predictor.run({{"x": numpy.float32([-2, 3])}})["y"])
"""
    printed = run(venv / "bin/python", "-c", script, folder=tmp_path).stdout
    assert "squared_relu_fuse_pass: 1 rewrites [0. 9.]" in printed


def paddle_example(consumers, *arguments):
    lines = run(consumers / "paddle_program", *arguments).stdout.splitlines()
    return np.array([line for line in lines if "_pass" not in line], np.float32)


def test_the_paddle_example_runs_a_model(consumers, tmp_path):
    product = variable("w", (2, 3), True) + operator("mul", {"X": "x", "Y": "w"}, {"Out": "y"})
    files = (tmp_path / "net.pdmodel", tmp_path / "net.pdiparams")
    files[0].write_bytes(program(product))
    files[1].write_bytes(record([[1, 2, 3], [4, 5, 6]]))
    assert paddle_example(consumers, *files, "1", "2").tolist() == [5, 7, 9]


def test_the_paddle_example_runs_a_real_model(consumers, shared, ort):
    folder = shared / "models/paddle/ppocr_v2_cls"
    files = (folder / "inference.pdmodel", folder / "inference.pdiparams")
    converted = shared / "models/onnx/ppocr_cls_paddle2onnx/model.onnx"
    [expected] = ort(converted, {"x": np.ones((1, 3, 48, 192), np.float32)}).values()
    values = paddle_example(consumers, *files, "1", "3", "48", "192")
    np.testing.assert_allclose(values, expected.ravel(), atol=1e-4)


def test_a_program_catches_the_packages_errors(consumers):
    command = [consumers / "paddle_program", "no.pdmodel", "no.pdiparams", "1"]
    result = subprocess.run(command, env={}, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith("(NotFound)")


def test_dist_replaces_nothing_but_an_earlier_package(tmp_path):
    (tmp_path / "thesis.txt").touch()
    command = [ROOT / "dev", "dist", tmp_path]
    result = subprocess.run(command, env=developer(), capture_output=True, text=True)
    assert result.returncode == 1 and "will not be replaced" in result.stderr
    assert os.listdir(tmp_path) == ["thesis.txt"]


def test_the_wheels_tag_is_true(venv):
    machine = os.uname().machine
    [metadata] = venv.glob("lib/*/site-packages/tenon_ir-*.dist-info/WHEEL")
    assert f"Tag: cp312-cp312-manylinux_2_35_{machine}" in metadata.read_text()
    readelf = Path(os.environ["TENON_CXX"]).with_name(f"{machine}-conda-linux-gnu-readelf")
    listing = run(readelf, "--version-info", *binaries(installed(venv))).stdout
    for family, newest in [("GLIBC", (2, 35)), ("GCC", (12, 0))]:
        needed = re.findall(rf"Name: {family}_(\d+)\.(\d+)", listing)
        assert max((int(major), int(minor)) for major, minor in needed) <= newest


QUICK_ORDERS = [("tenon", *PEERS), (*PEERS, "tenon")]


@pytest.mark.parametrize(
    "order",
    [
        pytest.param(order, marks=[] if order in QUICK_ORDERS else [pytest.mark.large])
        for order in itertools.permutations(["tenon", *PEERS])
    ],
    ids="-".join,
)
def test_it_works_beside_others_and_shares_no_symbol(venv, model, order):
    script = Path(__file__).with_name("side_by_side.py")
    debug = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": model.with_name("bindings")}
    run(venv / "bin/python", "-I", script, model, *order, OMP_WAIT_POLICY="passive", **debug)
    log = "".join(path.read_text() for path in model.parent.glob("bindings.*"))
    bindings = re.findall(r"binding file (.+?) \[0\] to (.+?) \[0\]: \w+ symbol `(.+)", log)
    ours = str(installed(venv))
    crossing = {
        symbol
        for user, provider, symbol in bindings
        if user.startswith(ours) != provider.startswith(ours)
        and not SYSTEM_LIBRARY.fullmatch(provider)
    }
    assert "PyErr_SetObject'" in crossing
    of_the_system_or_python = re.compile(r"_?Py.*|.*\[(GLIBC|GCC)_[\d.]+\]")
    assert {symbol for symbol in crossing if not of_the_system_or_python.fullmatch(symbol)} == set()


def optimizes_and_runs(venv, source, inputs, expected, folder):
    """From Python and by the command."""
    np.savez(folder / "inputs.npz", **inputs)
    script = f"""
import numpy, tenon
small = tenon.optimize({str(source)!r})
numpy.savez("module.npz", **tenon.create_predictor(small).run(numpy.load("inputs.npz")))
"""
    run(venv / "bin/python", "-c", script, folder=folder)
    run(venv / "bin/tenon", "opt", source, "-o", "small.onnx", folder=folder)
    flags = ["--data", "inputs.npz", "-o", "command.npz"]
    run(venv / "bin/tenon", "run", "small.onnx", *flags, folder=folder)
    assert len(onnx.load(folder / "small.onnx").graph.node) < len(onnx.load(source).graph.node)
    for file, name in itertools.product(["module.npz", "command.npz"], expected):
        np.testing.assert_allclose(np.load(folder / file)[name], expected[name], atol=1e-4)


@pytest.fixture(params=["made", "real"])
def case(request, model, ort):
    """A model, its inputs, and its right outputs."""
    if request.param == "made":
        inputs = {"image": np.arange(8, dtype=np.float32).reshape(2, 1, 2, 2)}
    else:
        folder = request.getfixturevalue("shared") / "models/onnx/ppocr_cls_paddle2onnx"
        model, inputs = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
    return model, inputs, ort(model, inputs)


def test_the_wheel_optimizes_and_runs(venv, case, tmp_path):
    optimizes_and_runs(venv, *case, tmp_path)


def test_the_wheels_command_keeps_the_exit_status(venv):
    result = subprocess.run([venv / "bin/tenon", "opt"], env={}, capture_output=True)
    assert result.returncode == 2


@pytest.fixture(scope="module", params=[WHEEL, GIT, SDIST], ids=["wheel", "git", "sdist"])
def fresh_venv(request, tmp_path_factory):
    """Of the python3 on the path, with tenon built from source and what pip adds to it."""
    folder = tmp_path_factory.mktemp("fresh")
    checkout, venv = copy_of_checkout(folder / "checkout"), folder / "an env"
    # As after a build, an ignored link leads to the sources.
    (checkout / "bazel-checkout").symlink_to("cli")
    commit = "git init -q; git add .; git -c user.name=test -c user.email= commit -qm test"
    follow(f"{commit}; python3 -m venv '{venv}'", checkout, **developer(built=False))
    follow(request.param, checkout, **developer(venv, built=False))
    shutil.rmtree(checkout)
    yield venv
    shutil.rmtree(venv)


@pytest.mark.large
def test_an_install_from_source_optimizes_and_runs(fresh_venv, case, tmp_path):
    optimizes_and_runs(fresh_venv, *case, tmp_path)


@pytest.mark.large
def test_bazel_builds_a_program_with_the_systems_compiler(elsewhere, tmp_path):
    need("g++")
    tools = prefix("tools")
    base = tools / f"share/bazel/consumer.{os.getpid()}"
    stubs = [
        f"--override_repository={name}='{ROOT}/tools/bazel/rules_stub'"
        for name in ("bazel_skylib", "rules_cc", "rules_python")
    ]
    # The toolchain's Bazel, kept off the network and with no server to outlive the test.
    bazel = f"""bazel() {{
      '{tools}/bin/bazel-real' --batch --output_user_root='{base.parent}' --output_base='{base}' \\
        "$1" {" ".join(stubs)} "${{@:2}}"
    }}
    trap 'bazel clean --expunge' EXIT
    """
    printed = follow(bazel + BAZEL, elsewhere, JAVA_HOME=tools / "lib/jvm", HOME=tmp_path)
    small = onnx.load(elsewhere / "examples/bazel/small.onnx")
    assert printed == f"7 nodes became {len(small.graph.node)}\n"
    assert "BatchNormalization" not in [node.op_type for node in small.graph.node]
