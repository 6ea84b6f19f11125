load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "precision_test",
    srcs = glob(["*.cc"]),
    uses = ["//formats/npz"],
)
