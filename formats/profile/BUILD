# Accelerators' profiles: the format, and those that come with tenon.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "profile",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_formats"],
    deps = ["//ops"],
)
