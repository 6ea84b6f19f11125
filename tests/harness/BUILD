# What the tests share.
load("//tools/bazel:defs.bzl", "headers_of", "tenon_test_library")

package(default_visibility = ["//tests:__subpackages__"])

headers_of(
    name = "onnx_headers",
    visibility = ["//visibility:private"],
    deps = ["//formats/onnx"],
)

tenon_test_library(
    name = "main",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    data = ["//tests/goldens"],
    implementation_deps = [":onnx_headers"],
)
