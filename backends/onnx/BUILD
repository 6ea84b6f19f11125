# The target that writes a smaller standard model.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "onnx",
    implementation_deps = ["//analysis:job"],
)
