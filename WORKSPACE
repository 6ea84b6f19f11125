workspace(name = "tenon")

load("//tools/bazel:device_headers.bzl", "device_headers")
load("//tools/bazel:nanobind.bzl", "nanobind")

nanobind(name = "nanobind")

device_headers(name = "device_headers")

# Bazel would download these three. tenon needs only the native rules, so a stub stands for them
# and the build needs no network. The libraries come from tools/env/libs.yml, through the compiler.
[
    local_repository(
        name = name,
        path = "tools/bazel/rules_stub",
    )
    for name in [
        "bazel_skylib",
        "rules_cc",
        "rules_python",
    ]
]
