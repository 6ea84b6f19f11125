# Tests a rule on graphs that are built from its own pattern.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "rules",
    hdrs = ["rule_tester.h"],
    implementation_deps = [
        "//formats/onnx",
        "//verify",
    ],
    deps = ["//pass_manager"],
)
