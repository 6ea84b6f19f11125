# Passes that move arithmetic into weights.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "scaling",
    srcs = ["scaling.cc"],
    hdrs = ["scaling.h"],
    flavour = "hot",
    deps = ["//ir"],
)

tenon_library(
    name = "weights",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "scaling.*",
            "passes.h",
        ],
    ),
    hdrs = ["passes.h"],
    implementation_deps = [
        ":scaling",
        "//ops/nn",
        "//ops/tensor",
    ],
    visibility = ["//tools/bazel:above_passes"],
    deps = ["//pass_manager"],
)
