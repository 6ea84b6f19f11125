load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "partition_test",
    srcs = ["partition_test.cc"],
    uses = ["//runtime"],
)
