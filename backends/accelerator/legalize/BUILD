# The passes that make a model fit a profile.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "legalize",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_backends"],
    deps = ["//backends/accelerator"],
)
