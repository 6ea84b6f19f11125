# Read-only queries of a graph.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "magnitudes",
    srcs = ["magnitudes.cc"],
    hdrs = ["magnitudes.h"],
    flavour = "hot",
    deps = ["//ir"],
)

tenon_library(
    name = "facts",
    srcs = glob(
        ["*.cc"],
        exclude = ["magnitudes.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["magnitudes.h"],
    ),
    visibility = ["//tools/bazel:above_facts"],
    deps = [
        ":magnitudes",
        "//eval",
        "//ops",
        "//ops/math",
    ],
)
