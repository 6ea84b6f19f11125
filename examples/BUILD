# Each is built and run by tests/python/test_examples.py.
load("//tools/bazel:defs.bzl", "headers_of", "tenon_binary")

# <tenon/tenon.h> needs only C++17, and these keep that true.
[
    tenon_binary(
        name = name,
        srcs = [name + ".cc"],
        copts = ["-std=c++17"],
        deps = ["//api:public_headers"],
    )
    for name in [
        "pass_builder",
        "pipeline_file",
        "predict",
    ]
]

tenon_binary(
    name = "own_pass",
    srcs = ["own_pass.cc"],
    deps = ["//api:public_headers"],
)

headers_of(
    name = "onnx_headers",
    deps = ["//formats/onnx"],
)

tenon_binary(
    name = "demo",
    srcs = ["demo.cc"],
    deps = [
        ":onnx_headers",
        "//api:public_headers",
    ],
)
