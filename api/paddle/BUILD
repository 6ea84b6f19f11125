# Paddle Inference's C++ API, as a thin layer over tenon's.
load("//tools/bazel:defs.bzl", "headers_of", "tenon_library")

package(default_visibility = ["//tools/bazel:above_api"])

tenon_library(
    name = "paddle",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    hdrs = glob(["include/*.h"]),
    implementation_deps = [
        "//analysis:table",
        "//backends/engine",
        "//runtime",
    ],
    includes = ["include"],
    deps = ["//api"],
)

headers_of(
    name = "public_headers",
    deps = [":paddle"],
)
