# The two lists, the stretches that targets share, and pipeline files with their rules.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "pass_builder",
    implementation_deps = [
        "//formats/onnx",
    ],
    private = ["setting_kinds.h"],
    deps = ["//pass_manager"],
)
