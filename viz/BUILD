# Pictures of graphs.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "viz",
    linkopts = [
        "-lgvc",
        "-lcgraph",
    ],
    deps = ["//ir"],
)
