# The target that writes a smaller standard model.
load("//tools/bazel:defs.bzl", "tenon_library")

tenon_library(
    name = "onnx",
    srcs = ["onnx_target.cc"],
    hdrs = ["onnx_target.h"],
    implementation_deps = ["//analysis:job"],
    visibility = ["//tools/bazel:above_backends"],
)
