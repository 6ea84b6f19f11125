# What an operator is, type inference, the verifier and the GraphBuilder. The definitions
# themselves are in the packages below, by family.
load("//tools/bazel:defs.bzl", "tenon_folder", "tenon_library")

tenon_library(
    name = "interval",
    srcs = ["interval.cc"],
    hdrs = ["interval.h"],
    flavour = "hot",
    deps = ["//ir"],
)

tenon_folder(
    name = "ops",
    exclude = ["interval.*"],
    implementation_deps = ["//ir:mutation"],
    deps = [
        ":interval",
        "//ir",
    ],
)
