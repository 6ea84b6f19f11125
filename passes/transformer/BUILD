# Fusions of transformer layers.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "transformer",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["passes.h"],
    ),
    hdrs = ["passes.h"],
    implementation_deps = [
        "//ops/tensor",
        "//ops/transformer",
    ],
    visibility = ["//tools/bazel:above_passes"],
    deps = ["//pass_manager"],
)
