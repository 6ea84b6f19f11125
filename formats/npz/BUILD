# NumPy's files, in which users hand over inputs and take results.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "npz",
    linkopts = ["-lzip"],
    deps = [
        "//eval",
        "//facts",
    ],
)
