# Definitions of the fused operators.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "fused",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_ops"],
    deps = [
        "//ops",
        "//ops/math",
        "//ops/nn",
    ],
)
