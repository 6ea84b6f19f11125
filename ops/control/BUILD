# Definitions of the control operators.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "control",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_ops"],
    deps = [
        "//ops",
        "//ops/tensor",
    ],
)
