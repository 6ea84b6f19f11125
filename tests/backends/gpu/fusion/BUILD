load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "fusion_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    uses = ["//backends/gpu/fusion"],
    deps = ["//tests/backends/gpu:gpu_run"],
)
