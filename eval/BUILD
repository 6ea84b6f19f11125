# The reference evaluator. Its kernels are in the packages below, by family.
load("//tools/bazel:defs.bzl", "tenon_library")

_HOT = ["indexing.cc"]

tenon_library(
    name = "indexing",
    srcs = _HOT,
    hdrs = ["indexing.h"],
    flavour = "hot",
    deps = ["//ir"],
)

tenon_library(
    name = "eval",
    srcs = glob(
        ["*.cc"],
        exclude = _HOT,
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["indexing.h"],
    ),
    visibility = ["//tools/bazel:above_eval"],
    deps = [
        ":indexing",
        "//ops",
    ],
)
