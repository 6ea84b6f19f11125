# Fusions of recurrent layers.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "recurrent",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["passes.h"],
    ),
    hdrs = ["passes.h"],
    implementation_deps = [
        "//ops/control",
        "//ops/tensor",
    ],
    visibility = ["//tools/bazel:above_passes"],
    deps = ["//pass_manager"],
)
