# Passes that show the graph and leave it as it is.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "debug",
    srcs = ["graph_viz_pass.cc"],
    hdrs = ["graph_viz_pass.h"],
    implementation_deps = ["//viz"],
    visibility = ["//tools/bazel:above_passes"],
    deps = ["//pass_manager"],
)
