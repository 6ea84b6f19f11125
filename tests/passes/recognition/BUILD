load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "recognition_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
)
