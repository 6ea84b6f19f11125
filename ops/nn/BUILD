# Definitions of the operators of network layers: convolution, pooling, normalisation, recurrence,
# resampling and attention.
load("//tools/bazel:defs.bzl", "tenon_library")

_PRIVATE = ["definitions.h"]

tenon_library(
    name = "nn",
    srcs = glob(["*.cc"]) + _PRIVATE,
    hdrs = glob(
        ["*.h"],
        exclude = _PRIVATE,
    ),
    visibility = ["//tools/bazel:above_ops"],
    deps = ["//ops"],
)
