"""What test_manual.py does not run as it is written, and why. An entry that nothing needs fails."""

# Blocks, by their start, that another test takes from the page and runs.
RUN_ELSEWHERE = {
    "cmake -S examples/target": "test_packages.py::test_a_chips_plugin_builds_and_runs_elsewhere",
    "$CXX ": "test_plugins.py::test_a_plain_compiler_builds_it_from_standard_headers_alone",
    "./dev wheel\n": "test_packages.py::test_the_wheel_optimizes_and_runs",
    "cmake -S ": "test_packages.py::test_the_paddle_example_runs_a_model",
    'load("//:tenon.bzl"': "test_packages.py::test_the_guide_quotes_the_examples",
    # These tests run only with `-m large`.
    "python3 -m pip ": "test_packages.py::test_an_install_from_source_optimizes_and_runs",
    'pip install "ray': "test_ray.py::test_ray_data_scores_each_row_once",
    "python examples/ray/serve_model.py": "test_ray.py::test_ray_serve_answers_each_request",
    "cd examples/bazel": "test_packages.py::test_bazel_builds_a_program_with_the_systems_compiler",
}

# Commands, as patterns of their start, that no test runs.
NOT_RUN = {
    r"pip install ": "It is short for a command of docs/install.md, which test_packages.py runs.",
    r"curl -L -o model.onnx": "Only test_the_first_pages_work_on_their_own_model downloads it.",
    r"curl http://127.0.0.1:8000": "It needs the server, to which test_ray.py sends such requests.",
    r"python examples/ray/.* --address": "It needs a cluster.",
    r"tar xf tenon-gpu-check": "The archive is of use only on a machine with a GPU.",
}

# These must get as far as opening the device. test_cuda.py takes them further, on a mock driver.
NEEDS_CUDA = r"tenon (run|bench) .*--target cuda"

# Blocks that hold neither code nor output, by their start.
DRAWINGS = ["file ─ ir_graph_build_pass", "cases/\n"]

# C++ blocks that define functions inside tenon, by their start. Each is compiled after these lines.
DEFINITIONS = {
    "Kernel MakeDouble": """
        #include "backends/cpu/kernels/kernel_table.h"
        #include "backends/cpu/kernels/parallel.h"
        using namespace tenon;
        using namespace tenon::cpu;
    """,
}
