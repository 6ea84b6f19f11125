# Passes that fold constants and remove what does nothing.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "cleanup",
    hdrs = ["passes.h"],
    implementation_deps = [
        "//facts",
        "//ops/tensor",
    ],
    deps = ["//pass_manager"],
)
