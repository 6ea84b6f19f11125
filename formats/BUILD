load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "import_options",
    hdrs = ["import_options.h"],
    visibility = ["//bazel:above_formats"],
    deps = ["//ir"],
)
