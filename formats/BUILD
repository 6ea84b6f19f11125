load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "import_options",
    hdrs = ["import_options.h"],
    visibility = ["//tools/bazel:above_formats"],
    deps = ["//ir"],
)
