# Definitions of the math operators.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "math",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_ops"],
    deps = ["//ops"],
)
