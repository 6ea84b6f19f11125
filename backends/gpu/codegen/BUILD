# Writes kernels: the writer, and the generator for all but the tiled operators.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "codegen",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_backends"],
    deps = [
        "//backends/gpu/device",
        "//ops/fused",
        "//ops/math",
        "//ops/nn",
        "//ops/tensor",
        "//ops/transformer",
        "//runtime",
    ],
)
