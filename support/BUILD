# The error type, logging, files.
load("//tools/bazel:defs.bzl", "FMT", "LLVM", "tenon_folder")

tenon_folder(
    name = "support",
    linkopts = FMT + LLVM,
)
