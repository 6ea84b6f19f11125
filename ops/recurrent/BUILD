# Definitions of the fused operators of recurrent decoders.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "recurrent",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_ops"],
    deps = ["//ops"],
)
