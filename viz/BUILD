# Pictures of graphs.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "viz",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = [
        "-lgvc",
        "-lcgraph",
    ],
    visibility = ["//tools/bazel:above_viz"],
    deps = ["//ir"],
)
