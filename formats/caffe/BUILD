# Caffe's models, translated into the IR.
load("//bazel:defs.bzl", "LLVM", "tenon_library")
load("//bazel:proto.bzl", "tenon_proto_library")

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
    visibility = ["//bazel:above_formats"],
    deps = [
        "//formats:import_options",
        "//ops",
    ],
)
