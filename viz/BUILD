# Pictures of graphs.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "viz",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = [
        "-lgvc",
        "-lcgraph",
    ],
    visibility = ["//bazel:above_viz"],
    deps = ["//ir"],
)
