# What a pass is, the registry, and the run loop with its observers.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "pass_manager",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_pass_manager"],
    deps = ["//rewrite"],
)
