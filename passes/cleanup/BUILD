# Passes that fold constants and remove what does nothing.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "cleanup",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["passes.h"],
    ),
    hdrs = ["passes.h"],
    implementation_deps = [
        "//facts",
        "//ops/tensor",
    ],
    visibility = ["//tools/bazel:above_passes"],
    deps = ["//pass_manager"],
)
