# The bridges to ONNX Runtime's and OpenVINO's C APIs, which are loaded at run time.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "engine",
    hdrs = [
        "library_search.h",
        "onnx_runtime.h",
        "openvino.h",
        "provider.h",
        "session.h",
    ],
    implementation_deps = [
        "//runtime",
        "@device_headers",
    ],
    deps = ["//eval"],
)
