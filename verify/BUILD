# Whether a model still does what it did: made-up inputs, comparisons, bisection and diffs.
load("//tools/bazel:defs.bzl", "tenon_folder", "tenon_library")

tenon_folder(
    name = "verify",
    exclude = [
        "verified.cc",
        "verified.h",
    ],
    private = [
        "dice.h",
        "graph_match.h",
        "input_roles.h",
        "input_sizes.h",
        "input_values.h",
        "rounding_probe.h",
        "source_runs.h",
        "variations.h",
    ],
    deps = [
        ":verified",
        "//pass_manager",
    ],
)

# What users of the API see of it.
tenon_library(
    name = "verified",
    srcs = ["verified.cc"],
    hdrs = ["verified.h"],
    visibility = ["//tools/bazel:above_verify"],
    deps = ["//support"],
)
