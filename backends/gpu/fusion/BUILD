# The passes that gather nodes into one kernel.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "fusion",
    deps = [
        "//analysis:job",
        "//backends/gpu/codegen",
        "//backends/gpu/tiled",
        "//pass_manager",
        "//runtime",
    ],
)
