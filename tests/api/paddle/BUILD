load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "paddle_api_test",
    srcs = glob(["*.cc"]),
    linkopts = ["-pthread"],
    uses = [
        "//api/paddle",
        "//formats/npz",
    ],
)
