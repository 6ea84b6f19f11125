# tests/python/test_plugins.py loads it, and also builds it with a plain compiler command.
load("//tools/bazel:defs.bzl", "tenon_binary")

tenon_binary(
    name = "libmy_passes.so",
    srcs = ["my_passes.cc"],
    linkshared = True,
    deps = ["//api:public_headers"],
)
