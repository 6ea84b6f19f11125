load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "docs_test",
    srcs = glob(["*.cc"]),
    data = ["//docs:generated"],
    uses = ["//pass_builder"],
)
