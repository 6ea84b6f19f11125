# The target "cpu": its backend, its passes and its list.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "cpu",
    hdrs = [
        "cpu_backend.h",
        "cpu_peaks.h",
        "cpu_target.h",
    ],
    implementation_deps = [
        "//analysis:job",
        "//backends/cpu/kernels",
        "//ops/contrib",
        "//ops/fused",
        "//pass_manager",
        "//passes/lowering",
        "//passes/quantize",
        "//runtime",
    ],
)
