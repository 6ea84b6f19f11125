load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "math_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
)
