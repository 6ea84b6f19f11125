# Read-only queries of a graph.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "facts",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_facts"],
    deps = ["//ops"],
)
