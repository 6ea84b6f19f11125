# The layers that everything stands on share one program. The other folders have their own.
load("//tools/bazel:defs.bzl", "tenon_test")

tenon_test(
    name = "core_test",
    srcs = glob([
        "api/*.cc",
        "eval/*.cc",
        "ir/*.cc",
        "ops/*.cc",
        "pass_builder/*.cc",
        "pass_manager/*.cc",
        "rewrite/*.cc",
        "support/*.cc",
    ]),
    linkopts = ["-pthread"],
    uses = ["//api"],
)
