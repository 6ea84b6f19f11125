# Paddle's models, translated into the IR.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "paddle",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_formats"],
    deps = [
        "//formats:import_options",
        "//ops",
    ],
)
