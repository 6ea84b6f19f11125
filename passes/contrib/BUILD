# Passes that lower ONNX Runtime's own operators, and that write what it runs fast.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "contrib",
    implementation_deps = ["//ops/transformer"],
    deps = ["//pass_manager"],
)
