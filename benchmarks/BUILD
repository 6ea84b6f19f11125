load("//tools/bazel:defs.bzl", "FMT", "headers_of", "tenon_binary")

headers_of(
    name = "library_headers",
    deps = [
        "//api",
        "//backends/gpu/cuda",
        "//formats/npz",
        "//runtime",
    ],
)

# The application that gpu_check.py runs.
tenon_binary(
    name = "gpu_caller",
    srcs = ["gpu_caller.cc"],
    linkopts = FMT,
    deps = [
        ":library_headers",
        "@device_headers",
    ],
)
