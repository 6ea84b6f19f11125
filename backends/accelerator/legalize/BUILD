# The passes that make a model fit a profile.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "legalize",
    hdrs = ["legalizing_passes.h"],
    implementation_deps = [
        "//facts",
        "//ops/fused",
        "//ops/math",
        "//ops/nn",
        "//ops/tensor",
        "//passes/weights",
    ],
    deps = ["//backends/accelerator"],
)
