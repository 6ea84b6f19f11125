# The passes that gather nodes into one kernel, and the operator that they make.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "fusion",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_backends"],
    deps = [
        "//pass_manager",
        "//runtime",
    ],
)
