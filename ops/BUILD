# What an operator is, type inference, the verifier and the GraphBuilder. The definitions
# themselves are in the packages below, by family.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "interval",
    srcs = ["interval.cc"],
    hdrs = ["interval.h"],
    flavour = "hot",
    deps = ["//ir"],
)

tenon_library(
    name = "ops",
    srcs = glob(
        ["*.cc"],
        exclude = ["interval.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["interval.h"],
    ),
    implementation_deps = ["//ir:mutation"],
    visibility = ["//tools/bazel:above_ops"],
    deps = [
        ":interval",
        "//ir",
    ],
)
