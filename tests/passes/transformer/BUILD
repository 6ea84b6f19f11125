load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "transformer_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = ["//tests/backends:cpu_run"],
)
