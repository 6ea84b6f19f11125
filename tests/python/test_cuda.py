"""`--target cuda` without a device: on the mocks of tests/backends/cuda/mock, which run the
generated CUDA C on the host, and on as much of NVIDIA's real libraries as works without one."""

import ctypes.util
import json
import os
import re
from pathlib import Path

import pytest

from benchmarks.gpu_cases import CASES, write_case
from benchmarks.gpu_check import TOLERANCES, relative_error
from benchmarks.zoo import NAMES, zoo_model

MOCKS = Path(
    os.environ.get("TENON_CUDA_MOCKS")
    or Path(os.environ["TENON_BIN"]).parents[1] / "tests/backends/cuda/mock"
)
DRIVER, NVRTC, CUBLAS, CUDNN = (
    "libcuda.so.1",
    "libnvrtc.so.12",
    "libcublasLt.so.12",
    "libcudnn.so.9",
)
BY_LIBRARY = {
    "products": ["cublasLtMatmul"] * 2,
    "gelu": ["activation", "cublasLtMatmul", "cublasLtMatmul"],
    "transposed_products": ["cublasLtMatmul"] * 3,
    "product_epilogue": ["cublasLtMatmul", "epilogue"],
    "residual_block": ["cublasLtMatmul", "cudnnBackendExecute", "cudnnBackendExecute"],
    "grouped_convolutions": ["activation", "cudnnBackendExecute"],
    "other_convolutions": ["cudnnBackendExecute"] * 2,
}


class Cuda:
    """Runs tenon on a folder of libraries: a mock for each name, or None for one that is absent."""

    def __init__(self, tenon, cases):
        self.tenon, self.cases, self.folder = tenon, cases, tenon.folder
        self.libraries = {name: name for name in (DRIVER, NVRTC, CUBLAS, CUDNN)}
        self.cache = self.folder / "cache"

    def __call__(self, case, *flags, command="run", status=0, **settings):
        """The keywords are the mock's settings. Returns what the command printed."""
        self.case = self.cases / case
        libraries, log = self.folder / "lib", self.folder / "calls.log"
        libraries.mkdir(exist_ok=True)
        for name, mock in self.libraries.items():
            (libraries / name).unlink(missing_ok=True)
            # An empty file hides any real one.
            (libraries / name).symlink_to(MOCKS / mock) if mock else (libraries / name).touch()
        log.write_text("")
        result = self.tenon(
            *(command, self.case / "model.onnx", "--data", self.case / "inputs.npz"),
            *("-o", "out.npz", "--target", "cuda", *flags),
            status=status,
            LD_LIBRARY_PATH=str(libraries),
            PATH=f"{Path(os.environ['TENON_CXX']).parent}:{os.defpath}",
            TENON_CXX=os.environ["TENON_CXX"],
            TENON_KERNEL_CACHE=str(self.cache),
            MOCK_CUDA_LOG=str(log),
            **{f"MOCK_CUDA_{key.upper()}": str(value) for key, value in settings.items()},
        )
        self.log = log.read_text().splitlines()
        return result

    def calls(self, verb):
        return [line.partition(" ")[2] for line in self.log if line.split(" ")[0] == verb]

    def library_work(self):
        """The libraries' calls that ran, and the kernels that finished them."""
        names = [re.sub("_[0-9a-f]{16}$", "", name) for name in self.calls("run")]
        return sorted(name for name in names if re.match("cu|activation$|epilogue$", name))

    def check(self, precision="fp32"):
        error = relative_error(self.folder / "out.npz", self.case / "expected.npz")
        assert error < (1e-5 if precision == "fp32" else TOLERANCES[precision])
        assert self.log[-1] == "release with 0 buffers and 0 streams"


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for name in CASES:
        write_case(name, folder / name)
    return folder


@pytest.fixture
def cuda(tenon, cases):
    return Cuda(tenon, cases)


def large(values):
    return [pytest.param(*value, marks=pytest.mark.large) for value in values]


@pytest.mark.parametrize(
    ("case", "precision"),
    [(case, "fp32") for case in CASES]
    + [("masked_attention", "fp16"), ("residual_block", "fp16")]
    + large((case, "fp16") for case in CASES if case not in ("masked_attention", "residual_block")),
)
def test_each_kind_of_kernel_gives_the_right_outputs(cuda, case, precision):
    # A library that differed from the generated kernel would be warned of.
    assert cuda(case, "--precision", precision).stderr == ""
    cuda.check(precision)
    assert cuda(case, "--precision", precision).stderr == ""
    cuda.check(precision)
    assert cuda.calls("compile") == []
    if precision == "fp32" and case in BY_LIBRARY:
        assert cuda.library_work() == BY_LIBRARY[case]


def test_later_runs_replay_one_graph(cuda):
    cuda("residual_block", speed=10)
    launches = len(
        json.loads(cuda("residual_block", "--runs=3", "--json", command="bench").stdout)["kernels"]
    )
    cuda.check()
    assert cuda.calls("replay")[:3] == [str(launches)] * 3


@pytest.mark.parametrize(
    ("state", "warning"),
    [
        ("slow", None),
        ("wrong", "differs from the generated kernel: element"),
        ("refuses", "runs on the generated kernel: .* cuDNN has no engine"),
        ("fails", "runs on the generated kernel: .* cuDNN cannot run its plan"),
        ("waits", "runs on the generated kernel: .* cuDNN cannot run its plan"),
    ],
)
def test_a_library_that_is_no_good_is_passed_over(cuda, state, warning):
    printed = cuda("grouped_convolutions", library=state).stderr
    cuda.check()
    assert re.search(warning, printed) if warning else printed == ""
    cuda("grouped_convolutions", library=state)
    assert cuda.library_work() == []


def test_without_cudnn_a_relu_that_loses_nan_is_left_to_a_generated_kernel(cuda):
    cuda.libraries[CUDNN] = None
    cuda("products", library="loses_nan")
    cuda("products", library="loses_nan")
    cuda.check()
    assert cuda.library_work() == ["activation", "cublasLtMatmul", "cublasLtMatmul"]


def test_a_library_that_stops_the_device_is_not_tried_again(cuda):
    printed = cuda("product_epilogue", library="crashes", status=1).stderr
    assert re.search(r"\(Unavailable\) .*cuBLASLt .* stopped the device", printed)
    cuda("product_epilogue", library="crashes")
    cuda.check()


def test_generated_kernels_stand_in_for_missing_libraries(cuda):
    cuda.libraries |= {CUBLAS: None, CUDNN: None}
    warnings = sorted(cuda("residual_block").stderr.splitlines())
    cuda.check()
    assert [line.split(";")[0] for line in warnings] == [
        "warning: cannot load cuBLASLt (libcublasLt.so.12)",
        "warning: cannot load cuDNN (libcudnn.so.9 or libcudnn.so.8)",
    ]


@pytest.mark.parametrize(
    ("use", "state", "work"),
    [
        ("always", "slow", BY_LIBRARY["product_epilogue"]),
        ("always", "wrong", []),
        ("never", "", []),
    ],
)
def test_a_pass_overrules_the_times_but_not_the_check(cuda, use, state, work):
    edit = {"append": {"name": "gpu_library_pass", "options": {"use": use}}}
    (cuda.folder / "p.json").write_text(json.dumps({"edits": [edit]}))
    for _ in range(2):
        cuda("product_epilogue", "--pipeline=p.json", library=state)
    cuda.check()
    assert cuda.library_work() == work


@pytest.mark.parametrize(
    ("absent", "settings", "message"),
    [
        (DRIVER, {}, r"\(Unavailable\) .*NVIDIA's driver \(libcuda.so.1\)"),
        (NVRTC, {}, r"\(Unavailable\) .*CUDA 12 driver: cannot load NVRTC \(libnvrtc.so.12\)"),
        (None, {"devices": 0}, r"\(Unavailable\) .*CUDA_ERROR_NO_DEVICE"),
        (None, {"version": 11080}, r"\(Unavailable\) .*for CUDA 11.8, but 12 or later"),
        (None, {"arch": 52}, r"\(Unavailable\) .*too new for sm_52"),
        (None, {"memory": 2000}, r"\(ResourceExhausted\) .*Mock GPU 0 has no room"),
    ],
)
def test_what_is_missing_is_named(cuda, absent, settings, message):
    if absent:
        cuda.libraries[absent] = None
    assert re.search(message, cuda("products", status=1, dry=1, **settings).stderr)
    assert not (cuda.folder / "out.npz").exists()


@pytest.mark.parametrize(
    ("device", "settings", "target"),
    [
        (86, {}, "sm_86"),
        # Newer than NVRTC.
        (120, {}, "compute_90"),
        # Older than NVRTC 13, which the driver could run.
        (70, {"version": 13000}, "sm_70"),
    ],
)
def test_the_code_suits_the_device(cuda, device, settings, target):
    cuda("rows", arch=device, dry=1, **settings)
    assert set(cuda.calls("compile")) == {f"--gpu-architecture={target}"}


def test_tiles_suit_the_number_of_multiprocessors(cuda, monkeypatch):
    text = "(float[1024,64] x, float[64,1024] w) => (y) { y = MatMul(x, w) }"
    monkeypatch.setitem(CASES, "wide", text)
    write_case("wide", cuda.folder / "wide")
    cuda.libraries[CUBLAS] = None
    groups = {}
    for count in (8, 256):
        cuda(cuda.folder / "wide", dry=1, multiprocessors=count)
        [groups[count]] = map(int, cuda.calls("groups"))
    assert 8 <= groups[8] < 256 <= groups[256]


def test_a_damaged_cache_is_rebuilt(cuda):
    cuda("product_epilogue")
    compiled = cuda.calls("compile")
    for entry in cuda.cache.glob("llvmcache-*"):
        entry.write_bytes(entry.read_bytes()[:-3])
    cuda("product_epilogue")
    cuda.check()
    assert cuda.calls("compile") == compiled != []


@pytest.mark.skipif(not ctypes.util.find_library("cublasLt"), reason="cuBLASLt is not installed")
def test_the_real_cublaslt_takes_the_descriptors(cuda):
    for case in ("products", "transposed_products"):
        assert cuda(case, "--precision=fp16", real=1, dry=1).stderr == ""
    assert {
        f"cublasLt{kind}SetAttribute" for kind in ("MatrixLayout", "MatmulDesc", "MatmulPreference")
    } <= set(cuda.calls("real"))


@pytest.mark.skipif(not ctypes.util.find_library("cudnn_graph"), reason="cuDNN is not installed")
@pytest.mark.parametrize(
    ("case", "precision"),
    [("residual_block", "fp16"), ("residual_block", "fp32"), ("other_convolutions", "fp16")]
    + large([("masked_attention", "fp16"), ("resnet50", "fp16"), ("bert-base", "fp16")]),
)
def test_the_real_cudnn_has_engines_for_an_h100(cuda, case, precision):
    cuda.libraries[CUDNN] = "libcudnn_proxy.so"
    cuda(zoo_model(case) if case in NAMES else case, "--precision", precision, dry=1)
    assert cuda.calls("engines") and "0" not in cuda.calls("engines")
    assert [call for call in cuda.calls("refused") if "BAD_PARAM" in call] == []


def assert_no_spills(cuda, model, architecture, precision):
    """The driver is CUDA 13's, so the compiler is the real NVRTC of tools/env/devices.yml."""
    cuda.libraries["libcublasLt.so.13"] = CUBLAS
    flags = ("--precision", precision, "--debug", "debug")
    cuda(model, *flags, version=13000, arch=architecture, dry=1)
    reports = {path.stem: path.read_text() for path in cuda.folder.glob("debug/kernels/*.ptxas")}
    assert {path.stem for path in cuda.folder.glob("debug/kernels/*.cu")} <= set(reports) != set()
    assert all(f"for 'sm_{architecture}'" in report for report in reports.values())
    spills = {name: re.findall(r"(\d+) bytes spill", report) for name, report in reports.items()}
    assert {name: found for name, found in spills.items() if set(found) != {"0"}} == {}
    print(f"{len(reports)} kernels")


ALL_WAYS = [(architecture, precision) for architecture in (75, 90) for precision in TOLERANCES]


@pytest.mark.parametrize(
    ("case", "architecture", "precision"),
    [(case, *ALL_WAYS[i % len(ALL_WAYS)]) for i, case in enumerate(CASES)],
)
def test_each_kind_of_kernel_compiles_with_no_spills(cuda, case, architecture, precision):
    assert_no_spills(cuda, case, architecture, precision)


@pytest.mark.parametrize("case", ["rows", *large((case,) for case in CASES if case != "rows")])
def test_kernels_compile_for_jetson_orin(cuda, case):
    assert_no_spills(cuda, case, 87, "fp16")


@pytest.mark.large
@pytest.mark.parametrize(("architecture", "precision"), ALL_WAYS)
@pytest.mark.parametrize("name", NAMES)
def test_the_zoo_compiles_with_no_spills(cuda, name, architecture, precision):
    assert_no_spills(cuda, zoo_model(name), architecture, precision)
