# The interfaces of built-in operators, where many share one algebra or one answer.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "properties",
    srcs = glob(["*.cc"]),
    hdrs = ["properties.h"],
    visibility = ["//tools/bazel:above_ops"],
    deps = [
        "//ops",
        "//ops/math",
    ],
)
