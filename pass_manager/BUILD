# What a pass is, the registry, and the run loop with its observers.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "pass_manager",
    deps = ["//rewrite"],
)
