# NumPy's files, in which users hand over inputs and take results.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "npz",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-lzip"],
    visibility = ["//tools/bazel:above_formats"],
    deps = ["//eval"],
)
