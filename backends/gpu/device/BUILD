# What a GPU must offer, and what the generator hands it.
load("//tools/bazel:defs.bzl", "tenon_folder")

tenon_folder(
    name = "device",
    deps = ["//runtime"],
)
