# Reference kernels of the nn operators.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "nn",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_eval"],
    deps = [
        "//eval",
        "//ops/nn",
    ],
)
