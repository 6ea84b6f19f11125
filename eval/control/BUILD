# Reference kernels of the control operators.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "control",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_eval"],
    deps = [
        "//eval",
        "//eval/tensor",
        "//ops/control",
    ],
)
