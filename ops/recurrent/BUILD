# Definitions of the fused operators of recurrent decoders.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "recurrent",
    deps = ["//ops"],
)
