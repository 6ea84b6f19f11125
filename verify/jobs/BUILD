# Verifying, bisecting and testing whole jobs.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "jobs",
    implementation_deps = [
        "//formats/npz",
        "//formats/onnx",
        "//formats/paddle",
        "//verify/reduce",
        "//viz",
    ],
    visibility = [
        "//api:__pkg__",
        "//tools/bazel:above_verify/jobs",
    ],
    deps = [
        "//api",
        "//api:verification",
        "//verify",
    ],
)
