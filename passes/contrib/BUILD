# Passes that lower ONNX Runtime's own operators.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "contrib",
    deps = ["//pass_manager"],
)
