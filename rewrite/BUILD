# The one way to edit a graph, the rule language and its driver.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "rewrite",
    implementation_deps = ["//ir:mutation"],
    private = [
        "footprint.h",
        "matcher.h",
        "rule_definition.h",
    ],
    deps = [
        "//eval",
        "//facts",
        "//ops",
    ],
)
