# Generators for products, convolutions, attention, pools and recurrent layers.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "tiled",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_backends"],
    deps = [
        "//backends/gpu/codegen",
        "//backends/gpu/problems",
    ],
)
