# Passes that shorten shape arithmetic and chains of data movement.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "movement",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["passes.h"],
    ),
    hdrs = ["passes.h"],
    implementation_deps = [
        "//ops/math",
        "//ops/tensor",
    ],
    visibility = ["//tools/bazel:above_passes"],
    deps = ["//pass_manager"],
)
