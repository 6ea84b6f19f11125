load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "movement_test",
    srcs = glob(["*.cc"]),
)
