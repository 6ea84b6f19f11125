# The reference evaluator. Its kernels are in the packages below, by family.
load("//tools/bazel:defs.bzl", "tenon_folder", "tenon_library")

tenon_library(
    name = "indexing",
    srcs = ["indexing.cc"],
    hdrs = ["indexing.h"],
    flavour = "hot",
    deps = ["//ir"],
)

tenon_folder(
    name = "eval",
    exclude = ["indexing.*"],
    deps = [
        ":indexing",
        "//ops",
    ],
)
