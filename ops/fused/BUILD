# Definitions of the fused operators.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "fused",
    implementation_deps = ["//ops/contrib"],
    deps = [
        "//ops",
        "//ops/math",
        "//ops/nn",
    ],
)
