# Reference kernels of the tensor operators.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "tensor",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_eval"],
    deps = [
        "//eval",
        "//ops/tensor",
    ],
)
