# Passes that prepare a graph for any of tenon's own backends.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "lowering",
    srcs = glob(["*.cc"]) + ["epilogue_rules.h"],
    hdrs = ["passes.h"],
    implementation_deps = [
        "//ops/fused",
        "//runtime",
    ],
    visibility = ["//tools/bazel:above_passes"],
    deps = ["//pass_manager"],
)
