load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "cleanup_test",
    srcs = glob(["*.cc"]),
)
