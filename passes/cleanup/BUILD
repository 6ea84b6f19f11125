# Passes that fold constants and remove what does nothing.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "cleanup",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["cleanup_passes.h"],
    ),
    hdrs = ["cleanup_passes.h"],
    implementation_deps = [
        "//facts",
        "//ops/tensor",
    ],
    visibility = ["//tools/bazel:above_passes"],
    deps = ["//pass_manager"],
)
