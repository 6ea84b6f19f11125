# The passes that gather nodes into one kernel.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "fusion",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_backends"],
    deps = [
        "//analysis:job",
        "//backends/gpu/codegen",
        "//backends/gpu/tiled",
        "//pass_manager",
        "//runtime",
    ],
)
