# Passes that find one operator where an exporter spelt it out.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "recognition",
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
