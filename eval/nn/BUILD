# Reference kernels of the operators in //ops/nn.
load("//tools/bazel:defs.bzl", "tenon_library")

_HOT = ["sweep.cc"]

tenon_library(
    name = "sweep",
    srcs = _HOT,
    hdrs = ["sweep.h"],
    flavour = "hot",
    deps = ["//ops/nn"],
)

tenon_library(
    name = "nn",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = _HOT + [
            "nn_kernels.h",
            "sweep.h",
        ],
    ),
    hdrs = ["nn_kernels.h"],
    visibility = ["//tools/bazel:above_eval"],
    deps = [
        ":sweep",
        "//eval",
        "//ops/nn",
    ],
)
