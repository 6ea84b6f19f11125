# Read-only queries of a graph.
load("//tools/bazel:defs.bzl", "tenon_folder", "tenon_library")

tenon_library(
    name = "magnitudes",
    srcs = ["magnitudes.cc"],
    hdrs = ["magnitudes.h"],
    flavour = "hot",
    deps = ["//ir"],
)

tenon_folder(
    name = "facts",
    exclude = ["magnitudes.*"],
    deps = [
        ":magnitudes",
        "//eval",
        "//ops",
        "//ops/math",
    ],
)
