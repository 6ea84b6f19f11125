# Caffe's models, translated into the IR.
load("//tools/bazel:defs.bzl", "LLVM", "tenon_library")
load("//tools/bazel:proto.bzl", "tenon_proto_library")

tenon_proto_library(
    name = "schema",
    src = "tenon_caffe.proto",
)

tenon_library(
    name = "caffe",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["import.h"],
    ),
    hdrs = ["import.h"],
    implementation_deps = [":schema"],
    linkopts = LLVM,
    visibility = ["//tools/bazel:above_formats"],
    deps = [
        "//formats:import_options",
        "//ops",
    ],
)
