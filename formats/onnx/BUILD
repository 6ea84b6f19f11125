# ONNX in and out. libonnx and protobuf are seen in this package alone.
load("//tools/bazel:defs.bzl", "LLVM", "tenon_library")

_PUBLIC = [
    "cut_file.h",
    "export.h",
    "function_text.h",
    "import.h",
    "opsets.h",
    "producer.h",
    "value_file.h",
]

tenon_library(
    name = "onnx",
    srcs = glob(
        [
            "*.cc",
            "*.h",
            "*.inc",
        ],
        exclude = _PUBLIC,
    ),
    hdrs = _PUBLIC,
    flavour = "onnx",
    linkopts = LLVM + [
        "-lonnx",
        "-lonnx_proto",
        "-lprotobuf",
        "-labsl_log_internal_check_op",
        "-labsl_log_internal_message",
        "-labsl_log_internal_nullguard",
    ],
    visibility = ["//tools/bazel:above_formats"],
    deps = [
        "//eval",
        "//ir",
        "//ops",
        "//ops/nn",
        "//ops/tensor",
        "//support",
    ],
)
