# Graph, node, value, type, symbolic size and tensor; the text printer.
load("//tools/bazel:defs.bzl", "tenon_library")

_HOT = ["tensor_convert.cc"]

_MUTATION = ["mutation.h"]

tenon_library(
    name = "headers",
    hdrs = glob(
        ["*.h"],
        exclude = _MUTATION,
    ),
    deps = ["//support"],
)

tenon_library(
    name = "tensor_convert",
    srcs = _HOT,
    flavour = "hot",
    deps = [":headers"],
)

tenon_library(
    name = "mutation",
    hdrs = _MUTATION,
    visibility = [
        "//ops:__pkg__",
        "//rewrite:__pkg__",
    ],
    deps = [":headers"],
)

tenon_library(
    name = "ir",
    srcs = glob(
        ["*.cc"],
        exclude = _HOT,
    ),
    implementation_deps = [":mutation"],
    visibility = ["//tools/bazel:above_ir"],
    deps = [
        ":headers",
        ":tensor_convert",
    ],
)
