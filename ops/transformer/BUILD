# Definitions of the fused operators of transformers.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "transformer",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_ops"],
    deps = ["//ops"],
)
