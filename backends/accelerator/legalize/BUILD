# The passes that make a model fit a profile.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "legalize",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["legalizing_passes.h"],
    ),
    hdrs = ["legalizing_passes.h"],
    implementation_deps = [
        "//facts",
        "//ops/math",
        "//ops/nn",
        "//ops/tensor",
    ],
    visibility = ["//tools/bazel:above_backends"],
    deps = ["//backends/accelerator"],
)
