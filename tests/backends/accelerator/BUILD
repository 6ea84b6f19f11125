load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "accelerator_test",
    srcs = glob(["*.cc"]),
    uses = [
        "//api",
        "//backends/accelerator",
    ],
)
