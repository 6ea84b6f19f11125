load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "verify_test",
    srcs = glob(["*.cc"]),
    uses = ["//verify"],
)
