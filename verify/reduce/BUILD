# Shrinks a model for as long as it keeps failing in the same way.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "reduce",
    private = [
        "node_edits.h",
        "tensor_edits.h",
    ],
    deps = ["//verify"],
)
