# The one way to edit a graph, the rule language and its driver.
load("//tools/bazel:defs.bzl", "tenon_library")

_PRIVATE = [
    "matcher.h",
    "rule_definition.h",
]

tenon_library(
    name = "rewrite",
    srcs = glob(["*.cc"]) + _PRIVATE,
    hdrs = glob(
        ["*.h"],
        exclude = _PRIVATE,
    ),
    implementation_deps = ["//ir:mutation"],
    visibility = ["//tools/bazel:above_rewrite"],
    deps = [
        "//eval",
        "//facts",
        "//ops",
    ],
)
