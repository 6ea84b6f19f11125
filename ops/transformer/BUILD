# Definitions of the fused operators of transformers.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "transformer",
    deps = ["//ops"],
)
