# The bridge to ONNX Runtime's C API, which is loaded at run time.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "engine",
    hdrs = [
        "onnx_runtime.h",
        "provider.h",
        "session.h",
    ],
    implementation_deps = [
        "//runtime",
        "@device_headers",
    ],
    deps = ["//eval"],
)
