# The interfaces of built-in operators, where many share one algebra or one answer.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "properties",
    deps = [
        "//ops",
        "//ops/math",
    ],
)
