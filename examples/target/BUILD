# tests/python/test_targets.py loads it, and tests/python/test_packages.py builds it with CMake.
load("//tools/bazel:defs.bzl", "tenon_binary")

tenon_binary(
    name = "libnpu.so",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    linkshared = True,
)
