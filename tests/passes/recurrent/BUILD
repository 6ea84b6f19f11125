load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "recurrent_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
)
