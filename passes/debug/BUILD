# Passes that show the graph and leave it as it is.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "debug",
    implementation_deps = ["//viz"],
    deps = ["//pass_manager"],
)
