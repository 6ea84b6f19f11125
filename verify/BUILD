# Whether a model still does what it did: made-up inputs, comparisons, bisection and diffs.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "verify",
    private = [
        "graph_match.h",
        "input_roles.h",
        "input_sizes.h",
        "input_values.h",
    ],
    deps = ["//pass_manager"],
)
