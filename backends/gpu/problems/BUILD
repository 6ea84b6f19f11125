# Products, convolutions and attention at known sizes, for generated kernels and vendor libraries.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "problems",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_backends"],
    deps = [
        "//eval",
        "//ops/fused",
        "//ops/nn",
        "//ops/transformer",
        "//runtime",
    ],
)
