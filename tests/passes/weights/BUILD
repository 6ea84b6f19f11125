load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "weights_test",
    srcs = glob(["*.cc"]),
)
