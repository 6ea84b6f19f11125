# Read-only queries of a graph.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "interval",
    srcs = ["interval.cc"],
    hdrs = ["interval.h"],
    flavour = "hot",
    deps = ["//ir"],
)

tenon_library(
    name = "facts",
    srcs = glob(
        ["*.cc"],
        exclude = ["interval.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["interval.h"],
    ),
    visibility = ["//bazel:above_facts"],
    deps = [
        ":interval",
        "//eval",
        "//ops",
        "//ops/math",
    ],
)
