# Definitions of the fused operators of recurrent decoders.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "recurrent",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_ops"],
    deps = ["//ops"],
)
