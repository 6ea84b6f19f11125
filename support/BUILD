# The error type, logging, files.
load("//tools/bazel:defs.bzl", "FMT", "LLVM", "tenon_library")

tenon_library(
    name = "support",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = FMT + LLVM,
    visibility = ["//tools/bazel:above_support"],
)
