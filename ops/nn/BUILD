# Definitions of the operators of network layers: convolution, pooling, normalisation, recurrence,
# resampling and attention.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "nn",
    deps = ["//ops"],
)
