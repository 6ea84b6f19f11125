# Passes that shorten shape arithmetic and chains of data movement.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "movement",
    hdrs = ["passes.h"],
    implementation_deps = [
        "//ops/math",
        "//ops/tensor",
        "//ops/transformer",
    ],
    deps = ["//pass_manager"],
)
