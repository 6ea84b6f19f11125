# The CPU backend, and the passes that depend on it.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "cpu",
    srcs = glob(["*.cc"]) + [
        "cpu_passes.h",
        "level_table.h",
    ],
    hdrs = [
        "cpu_backend.h",
        "cpu_peaks.h",
    ],
    implementation_deps = [
        "//backends/cpu/kernels",
        "//ops/fused",
        "//pass_manager",
        "//runtime",
    ],
    visibility = ["//bazel:above_backends"],
)
