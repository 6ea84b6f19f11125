# The two lists, the default lists, and pipeline files.
load("//bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "pass_builder",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//bazel:above_pass_builder"],
    deps = ["//pass_manager"],
)
