# Whether a model still does what it did: made-up inputs, comparisons, bisection and diffs.
load("//tools/bazel:defs.bzl", "tenon_library")

_PRIVATE = [
    "graph_match.h",
    "input_roles.h",
    "input_sizes.h",
    "input_values.h",
]

tenon_library(
    name = "verify",
    srcs = glob(["*.cc"]) + _PRIVATE,
    hdrs = glob(
        ["*.h"],
        exclude = _PRIVATE,
    ),
    visibility = ["//tools/bazel:above_verify"],
    deps = ["//pass_manager"],
)
