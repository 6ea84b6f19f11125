# The target "cpu": its backend, its passes and its list.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "cpu",
    srcs = glob(["*.cc"]) + [
        "cpu_passes.h",
        "level_table.h",
    ],
    hdrs = [
        "cpu_backend.h",
        "cpu_peaks.h",
        "cpu_target.h",
    ],
    implementation_deps = [
        "//analysis:job",
        "//backends/cpu/kernels",
        "//ops/fused",
        "//pass_manager",
        "//runtime",
    ],
    visibility = ["//tools/bazel:above_backends"],
)
