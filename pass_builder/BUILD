# The two lists, the stretches that targets share, and pipeline files with their rules.
load("//tools/bazel:defs.bzl", "tenon_library")

_PRIVATE = ["setting_kinds.h"] + glob(["rules/*.h"])

tenon_library(
    name = "pass_builder",
    srcs = glob(["**/*.cc"]) + _PRIVATE,
    hdrs = glob(
        ["*.h"],
        exclude = _PRIVATE,
    ),
    implementation_deps = [
        "//formats/onnx",
    ],
    visibility = ["//tools/bazel:above_pass_builder"],
    deps = ["//pass_manager"],
)
