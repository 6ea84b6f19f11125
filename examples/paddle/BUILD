load("//tools/bazel:defs.bzl", "tenon_binary")

tenon_binary(
    name = "paddle_program",
    srcs = ["paddle_program.cc"],
    copts = ["-std=c++17"],
    deps = ["//api/paddle:public_headers"],
)
