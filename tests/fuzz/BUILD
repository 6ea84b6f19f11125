# libFuzzer targets, for ./dev fuzz. The linters see the libraries; `bazel test` skips their tag.
load("//tools/bazel:defs.bzl", "FMT", "headers_of")

headers_of(
    name = "library_headers",
    deps = [
        "//api",
        "//facts",
        "//formats/caffe",
        "//formats/npz",
        "//formats/onnx",
        "//formats/paddle",
        "//formats/profile",
    ],
)

cc_library(
    name = "harness",
    srcs = ["harness.cc"],
    hdrs = ["harness.h"],
    linkopts = FMT,
    tags = ["fuzzer"],
    deps = [
        ":library_headers",
        "//api:tenon",
    ],
)

[
    (
        cc_library(
            name = name + "_target",
            srcs = [name + "_fuzzer.cc"],
            tags = ["fuzzer"],
            deps = [":harness"],
            alwayslink = True,
        ),
        cc_binary(
            name = name,
            linkopts = ["-fsanitize=fuzzer"],
            tags = ["manual"],
            deps = [name + "_target"],
        ),
    )
    for name in [file.removesuffix("_fuzzer.cc") for file in glob(["*_fuzzer.cc"])]
]
