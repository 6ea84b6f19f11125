load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "tiled_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    uses = ["//backends/gpu/tiled"],
    deps = ["//tests/backends/gpu:gpu_run"],
)
