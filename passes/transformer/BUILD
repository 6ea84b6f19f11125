# Fusions of transformer layers.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "transformer",
    hdrs = ["passes.h"],
    implementation_deps = [
        "//ops/tensor",
        "//ops/transformer",
    ],
    deps = ["//pass_manager"],
)
