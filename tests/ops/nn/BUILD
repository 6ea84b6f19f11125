load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "nn_test",
    srcs = glob(["*.cc"]),
)
