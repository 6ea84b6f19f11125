# Read-only queries of a graph.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "interval",
    srcs = [
        "interval.cc",
        "magnitudes.cc",
    ],
    hdrs = [
        "interval.h",
        "magnitudes.h",
    ],
    flavour = "hot",
    deps = ["//ir"],
)

tenon_library(
    name = "facts",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "interval.cc",
            "magnitudes.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "interval.h",
            "magnitudes.h",
        ],
    ),
    visibility = ["//bazel:above_facts"],
    deps = [
        ":interval",
        "//eval",
        "//ops",
        "//ops/math",
    ],
)
