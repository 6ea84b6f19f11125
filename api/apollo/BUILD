# Apollo's MINet and Blob over the API, with their headers at Apollo's paths.
load("//tools/bazel:defs.bzl", "headers_of", "tenon_library")

package(default_visibility = ["//tools/bazel:above_api"])

tenon_library(
    name = "apollo",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    hdrs = glob(["include/**/*.h"]),
    implementation_deps = [
        "//api",
        "//backends/engine",
        "//formats/caffe",
        "//runtime",
    ],
    includes = ["include"],
)

headers_of(
    name = "headers",
    deps = [":apollo"],
)
