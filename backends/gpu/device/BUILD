# What a GPU must offer, and what the generator hands it.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "device",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools/bazel:above_backends"],
    deps = ["//runtime"],
)
