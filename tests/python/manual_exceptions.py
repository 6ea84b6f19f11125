"""What test_manual.py does not run as it is written, and why. An entry that nothing needs fails."""

# Commands, as patterns of their start, that another test runs.
RUN_ELSEWHERE = {
    r"\$CXX .* my_passes\.cc": (
        "test_plugins.py::test_a_plain_compiler_builds_it_from_standard_headers_alone"
    ),
}

# Commands that no test runs.
NOT_RUN = {
    r"pip install ": "It needs a wheel, or builds one.",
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
