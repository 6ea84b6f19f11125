load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "tensor_test",
    srcs = glob(["*.cc"]),
)
