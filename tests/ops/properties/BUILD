load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "interfaces_test",
    srcs = ["interfaces_test.cc"],
    uses = [
        "//backends/gpu/codegen",
        "//facts",
    ],
)
